"""Turning a job's settings into its config, through Hydra."""

import copy
import difflib
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any, cast

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.utils import setup_globals
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import Container, DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from rnnp.cli.arguments import is_hydra_key
from rnnp.errors import InputError, is_number, require_choice, require_flag

GROUPS = {
    "train": ("model", "backbone", "data", "experiment"),
    "test": ("model", "backbone", "data", "tester", "experiment"),
}

Settings = Mapping[str, str]
"""One job's overrides: each key's value, in Hydra's override syntax."""


class Composer:
    """Hydra composes each choice of config groups once; plain values are then set on a copy.

    That keeps planning a large sweep quick, and lets an unknown key be refused by name.
    """

    def __init__(self, command: str, config_dir: Path | None = None) -> None:
        setup_globals()
        self.command = command
        self.loader = _loader(config_dir)
        self._composed: dict[tuple[str, ...], DictConfig] = {}
        if config_dir:
            _require_new_names(config_dir)

    def options(self, group: str) -> list[str]:
        return self.loader.get_group_options(group)

    def file(self, group: str, choice: str) -> dict[str, Any]:
        """The defaults in one file, such as `data/glyphs.yaml`."""
        require_choice(group, choice, self.options(group))
        found = self.loader.repository.load_config(f"{group}/{choice}.yaml")
        return _plain(found.config)  # type: ignore[union-attr]

    def config(self, settings: Settings) -> dict[str, Any]:
        """The job's config, resolved to plain values."""
        composed = self._compose(settings)
        config = _plain(composed)
        del config["hydra"], config["grids"]
        for key, value in settings.items():
            if key not in GROUPS[self.command] and not is_hydra_key(key):
                set_value(config, key, parse_value(value))
        try:
            resolved = _plain(OmegaConf.create(config), resolve=True)
        except OmegaConfBaseException as error:
            raise InputError(f"Cannot resolve the config: {_first_line(error)}") from error
        return resolved | {"experiment": composed.hydra.runtime.choices.get("experiment")}

    def hydra_config(self, settings: Settings) -> DictConfig:
        """The whole config with its `hydra` node, which describes the launcher and the folders."""
        return copy.deepcopy(self._compose(settings))

    def _compose(self, settings: Settings) -> DictConfig:
        chosen = {k: v for k, v in settings.items() if k in GROUPS[self.command] or is_hydra_key(k)}
        overrides = tuple(f"{key}={value}" for key, value in chosen.items())
        if overrides not in self._composed:
            for key, value in chosen.items():
                if not is_hydra_key(key):
                    require_choice(key, parse_value(value), self.options(key))
            try:
                self._composed[overrides] = self.loader.load_configuration(
                    self.command, list(overrides), RunMode.RUN
                )
            except (HydraException, OmegaConfBaseException, YAMLError) as error:
                raise InputError(f"Cannot compose the config: {_first_line(error)}") from error
        return self._composed[overrides]


@cache
def parse_value(text: str) -> Any:
    return OverridesParser.create().parse_override(f"key={text}").value()


def set_value(config: dict[str, Any], key: str, value: Any) -> None:
    """Set a dotted key that exists. Only `trainer` takes new ones, which Lightning then checks."""
    *parents, last = key.split(".")
    node: Any = config
    for parent in parents:
        node = node.get(parent) if isinstance(node, dict) else None
    if not isinstance(node, dict) or (last not in node and parents != ["trainer"]):
        raise InputError(_unknown_key(config, key))
    if not isinstance(node.get(last), dict):
        _require_same_kind(key, node.get(last), value)
        node[last] = copy.deepcopy(value)
    elif isinstance(value, dict):
        for inner, inner_value in value.items():
            set_value(config, f"{key}.{inner}", inner_value)
    else:
        raise InputError(
            f"{key} holds several settings: set one, as in {key}.{min(node[last])}=..."
        )


def _require_same_kind(key: str, default: Any, value: Any) -> None:
    if isinstance(default, bool):
        require_flag(key, value)
    elif isinstance(default, list) and not isinstance(value, list):
        raise InputError(f"{key}={value} is invalid: use a list, as in '{key}=[a,b]'.")
    elif is_number(default) and isinstance(value, str) and value != "auto" and "${" not in value:
        raise InputError(f"{key}={value} is invalid: use a number.")


def _unknown_key(config: dict[str, Any], key: str) -> str:
    keys = [known for known in _dotted_keys(config) if not known.endswith("_target_")]
    if key.startswith("tester.") and "tester" in config:
        settings = [k for k in keys if k.startswith("tester.") and k != "tester.name"]
        offer = f"its settings are {', '.join(settings)}" if settings else "it has none"
        return (
            f"tester={config['tester']['name']} has no setting {key} ({offer}): "
            "choose a tester that has it, or sweep the testers in separate commands."
        )
    alike = [k for k in keys if k.endswith(f".{key}")] or difflib.get_close_matches(key, keys, 1)
    remedy = f"did you mean {alike[0]}?" if alike else "add --cfg to list the keys."
    return f"Unknown key '{key}': {remedy}"


def _dotted_keys(config: Mapping[str, Any]) -> Iterator[str]:
    for key, value in config.items():
        if isinstance(value, dict):
            yield from (f"{key}.{inner}" for inner in _dotted_keys(value))
        else:
            yield key


def _plain(config: Container, resolve: bool = False) -> dict[str, Any]:
    return cast(
        dict[str, Any], OmegaConf.to_container(config, resolve=resolve, throw_on_missing=resolve)
    )


def _loader(config_dir: Path | None) -> ConfigLoaderImpl:
    search_path = create_config_search_path("pkg://rnnp.conf")
    if config_dir:
        last = SearchPathQuery(provider="schema")
        search_path.prepend("command-line", f"file://{config_dir.absolute()}", anchor=last)
    return ConfigLoaderImpl(search_path)


def _require_new_names(config_dir: Path) -> None:
    """Hydra would silently prefer a built-in config to the user's of the same name."""
    if not config_dir.is_dir():
        raise InputError(f"There is no folder at {config_dir}: check --config-dir.")
    built_in = _loader(None)
    for path in sorted(config_dir.glob("*/*.yaml")):
        if path.stem in built_in.get_group_options(path.parent.name):
            raise InputError(f"{path} has the name of a built-in config: rename it.")


def _first_line(error: Exception) -> str:
    return " ".join(str(error).split("\n\n")[0].split())

"""Reading the command line of `train` and `test` into overrides that Hydra accepts."""

import argparse
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any, ClassVar

from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.plugins import Plugins
from hydra.plugins.search_path_plugin import SearchPathPlugin

from rnnp.errors import InputError
from rnnp.jobs.grid import PATHS, bare, split_paths
from rnnp.util.arguments import map_values
from rnnp.util.paths import path_exists

CONF = "rnnp.conf"
INPUT_PATHS = (*PATHS, "checkpoint", "init", "resume", "paths.cifar_fs", "paths.fc100", "paths.cub")
OUTPUT_PATHS = ("hydra.run.dir", "hydra.sweep.dir")


@dataclass
class Arguments:
    """Holds the command line's options, the settings of the `task`, and those of `hydra`."""

    config_name: str
    config_path: Path | None
    config_dir: Path | None
    multirun: bool
    cfg: bool  # Without a word after it, `--cfg` lists the jobs' configs.
    flags: list[str] = field(default_factory=list)  # These go to Hydra, as `--info` does.
    task: dict[str, str] = field(default_factory=dict)
    hydra: dict[str, str] = field(default_factory=dict)


class UserFolders(SearchPathPlugin):
    """Puts `--config-path` before the built-in configs, and `--config-dir` after them."""

    given: ClassVar[tuple[Path | None, Path | None]] = None, None

    @classmethod
    def use(cls, arguments: Arguments) -> None:
        """Check the user's folders, and from now on search them for configs and modules."""
        cls.given = first, last = arguments.config_path, arguments.config_dir
        for option, folder in ("--config-path", first), ("--config-dir", last):
            if folder and not folder.is_dir():
                raise InputError(f"There is no folder at {folder}: check {option}.")
        for path in sorted(last.glob("*/*.yaml")) if last else []:
            if (resources.files(CONF) / path.parent.name / path.name).is_file():
                raise InputError(f"{path} has the name of a built-in config: rename it.")
        # The folders come last, so that they shadow no installed module.
        sys.path += [str(folder.absolute()) for folder in (first, last, Path()) if folder]
        Plugins.instance().register(cls)

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        first, last = self.given
        if first:
            search_path.prepend("command-line", str(first.absolute()), SearchPathQuery("main"))
        if last:
            search_path.append("command-line", str(last.absolute()))


def parse_arguments(command: str, words: Sequence[str]) -> Arguments:
    parser = argparse.ArgumentParser(f"rnnp {command}", add_help=False)
    parser.add_argument("-cn", "--config-name", default=command)
    parser.add_argument("-cp", "--config-path", type=Path)
    parser.add_argument("-cd", "--config-dir", type=Path)
    parser.add_argument("-m", "--multirun", action="store_true")
    parser.add_argument("-r", "--run", action="store_false", dest="multirun", default=False)
    parser.add_argument("-c", "--cfg", action="store_true")
    parser.add_argument("--experimental-rerun")
    split = (word.split("=") if word.startswith("--cfg=") else [word] for word in words)
    known, rest = parser.parse_known_args([part for parts in split for part in parts])
    if vars(known).pop("experimental_rerun"):  # With that, Hydra would unpickle a file.
        raise InputError("--experimental-rerun is not offered: use resume=FOLDER.")
    arguments = Arguments(**vars(known))
    is_completion = "-sc" in rest or "--shell-completion" in rest
    for word in rest:
        key, _, value = word.partition("=")
        if arguments.cfg and word in ("job", "hydra", "all"):
            arguments.flags.append(f"--cfg={word}")
        elif word.startswith("-") or (arguments.flags and word == bare(key)) or is_completion:
            arguments.flags.append(word)
        elif not (bare(key) and (value or key.startswith("~"))):
            raise InputError(f"'{word}' is not a setting: write key=value, as in noise=0.2.")
        elif bare(key) in map(bare, arguments.task | arguments.hydra):
            raise InputError(f"{key} is given twice: to try both, write {key}=a,b and add -m.")
        elif bare(key).startswith(("hydra.", "hydra/")):
            is_path = key in OUTPUT_PATHS and not _is_quoted(value)
            arguments.hydra[key] = quote(value) if is_path else value
        else:
            arguments.task |= as_overrides({key: value})
    if arguments.cfg and arguments.flags == ["--resolve"]:  # A bare --cfg resolves anyway.
        arguments.flags.clear()
    return arguments


def as_overrides(typed: Mapping[str, Any]) -> dict[str, str]:
    """Quote paths, and drop a single `+`, so that `+tester=rnnp` works and a typo is refused."""
    return {
        key if key.startswith("++") else key.lstrip("+"): _quoted_if_path(bare(key), str(value))
        for key, value in typed.items()
    }


def placed_in(folder: Path) -> dict[str, str]:
    """Return the overrides that make Hydra run a sweep in `folder`."""
    return dict.fromkeys(OUTPUT_PATHS, quote(escape(str(folder)))) | {"hydra.mode": "MULTIRUN"}


def quote(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def escape(settings: Any) -> Any:
    """Keep OmegaConf from reading `${` as an interpolation."""
    return map_values(lambda v: v.replace("${", r"\${") if isinstance(v, str) else v, settings)


def _quoted_if_path(key: str, value: str) -> str:
    is_syntax = value in ("", "null") or (
        (_is_quoted(value) or value.startswith("${")) and not path_exists(value)
    )
    if key not in INPUT_PATHS or is_syntax:
        return value
    return ",".join(quote(escape(path)) for path in split_paths(value))


def _is_quoted(value: str) -> bool:
    return len(value) > 1 and value[0] == value[-1] and value[0] in "'\""

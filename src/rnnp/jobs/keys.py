"""Refusing a mistyped key or a value of the wrong kind, on the command line or in a YAML file."""

import difflib
from collections.abc import Collection, Iterator
from typing import Any

from rnnp.errors import InputError, is_number, require_flag
from rnnp.jobs import Config
from rnnp.jobs.grid import ABSENT, bare, lookup, name_key
from rnnp.results import SIZES, size_range

# These keys need not be in any YAML file. They are checked where they are used.
MAY_BE_NEW = ("trainer.", "tester.weights", "tester.evidence", "tester.display_name")
CHOSEN_BY_FILE = ("model.name", "data.name", "corruption.name", "backbone.family")


def check_override(typed_key: str, value: Any, defaults: Config) -> None:
    """Refuse an unknown key, unless it is typed as `++key`, and a value of the wrong kind."""
    key = bare(typed_key)
    default = lookup(defaults, key)
    if key in CHOSEN_BY_FILE:
        raise InputError(f"{key} follows from the choice of file: write {key.split('.')[0]}=...")
    if default is ABSENT and not typed_key.startswith(("++", *MAY_BE_NEW)):
        raise InputError(_unknown_key_message(key, defaults))
    if not typed_key.startswith("~") and not (isinstance(value, str) and "${" in value):
        _require_same_kind(key, value, default)
    if isinstance(value, dict) and isinstance(default, dict) and not typed_key.startswith("++"):
        for inner in value:
            check_override(f"{key}.{inner}", value[inner], defaults)


def _unknown_key_message(key: str, defaults: Config) -> str:
    keys = list(_dotted(defaults))
    if key.startswith("tester.") and "tester.name" in keys:
        settings = [k for k in keys if k.startswith("tester.") and k != "tester.name"]
        offer = f"its settings are {', '.join(settings)}" if settings else "it has none"
        name = defaults["tester"]["name"]
        return f"tester={name} has no setting {key} ({offer}): choose a tester that has it."
    group = key.partition(".")[0]
    if lookup(defaults, f"{group}.{name_key(group)}") is None:
        return f"Unknown key '{key}': add {group}=NAME, for the {group} that has this setting."
    if alike := _similar_key(key, defaults):
        return f"Unknown key '{key}': did you mean {alike}?"
    return f"Unknown key '{key}': add --cfg to list the keys, or write ++{key} to make a new one."


def _similar_key(key: str, config: Config) -> str | None:
    keys = [other for other in _dotted(config) if other != key]
    within = [other for other in keys if other.endswith(f".{key}")]
    return next(iter(within or difflib.get_close_matches(key, keys, 1, cutoff=0.7)), None)


def _require_same_kind(key: str, value: Any, default: Any) -> None:
    if isinstance(default, bool):
        require_flag(key, value)
    elif default and isinstance(default, dict) and not isinstance(value, dict):
        raise InputError(f"{key} holds several settings: set one, as in {key}.{min(default)}=...")
    elif isinstance(default, list) and not isinstance(value, list):
        raise InputError(f"{key}={value} is invalid: use a list, as in '{key}=[a,b]'.")
    elif key.removeprefix("validation.") in SIZES and isinstance(value, str):
        if (key, value) != ("validation.ways", "all"):
            size_range(key, value)
    elif is_number(default) and isinstance(value, str) and value != "auto":
        raise InputError(f"{key}={value} is invalid: use a number.")


def check_config(
    config: Config, built_in: Config, groups: Collection[str], typed: Collection[str]
) -> list[str]:
    """Refuse a key that a user's YAML files lack or misspell, outside the parts and the Trainer.

    Return those of the keys outside the `groups` whose values differ from the `built_in` ones.
    """
    for group in config.keys() & set(groups) - {"callbacks", "logger", "metrics"}:
        if not isinstance(config[group], dict):
            raise InputError(
                f"{group} must hold a file's settings: to choose one in a YAML file, write "
                f"`defaults: [override /{group}: NAME]`."
            )
    own = [key for key in _dotted(built_in) if key.partition(".")[0] not in groups]
    known = [key for key in own if not key.startswith("trainer.")]
    if missing := [key for key in known if lookup(config, key) is ABSENT]:
        raise InputError(
            f"The config has no {missing[0]}, which every job needs: don't delete it, and start a "
            "config of your own with `defaults: [test, _self_]`, or with train."
        )
    meant = {key: value for key, value in config.items() if key in built_in or key in groups}
    for key in _dotted(config):
        is_read = key in known or key.partition(".")[0] in (*groups, "trainer")
        is_wanted = f"++{key}" in typed or f"${{{key}" in str(config)
        if not (is_read or is_wanted) and (alike := _similar_key(key, meant)):
            raise InputError(f"Unknown key '{key}' in a YAML file: did you mean {alike}?")
    return [key for key in own if lookup(config, key) != lookup(built_in, key)]


def grids_of(config: Config) -> list[Config]:
    """Return an experiment's sweeps, and refuse a file that is laid out wrongly."""
    if "experiment" in config:
        raise InputError(
            "An experiment's file must start with the line `# @package _global_`, with nothing "
            "before it, not even a byte-order mark. To choose one, write experiment=NAME."
        )
    grids = config.get("grids", [])
    if not (isinstance(grids, list) and all(isinstance(grid, dict) for grid in grids)):
        raise InputError("grids must be a list, with entries such as `- noise: 0,0.2`.")
    return grids


def _dotted(config: Config) -> Iterator[str]:
    """Yield the dotted key of each setting."""
    for key, value in config.items():
        if isinstance(value, dict):
            yield from (f"{key}.{inner}" for inner in _dotted(value))
        elif key != "_target_":
            yield str(key)

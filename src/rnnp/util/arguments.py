"""Matching settings to a constructor's arguments, and picking those that a file can store."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, is_dataclass
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from rnnp.errors import InputError

StrPath = str | PathLike[str]


def as_paths(given: StrPath | Iterable[StrPath]) -> list[Path]:
    paths = [Path(path) for path in ([given] if isinstance(given, str | PathLike) else given)]
    if not paths:
        raise InputError("The list of paths is empty: give one or more.")
    return paths


def as_share(name: str, given: float | str) -> float:
    """Read a share strictly between 0 and 1, such as 0.02 or "2%"."""
    text = str(given).strip()
    with suppress(ValueError):
        if 0 < (share := float(text.removesuffix("%")) / (100 if "%" in text else 1)) < 1:
            return share
    raise InputError(f"{name}={given} is invalid: give a share, such as 2% or 0.02.")


def takes(constructor: Callable[..., Any], name: str) -> bool:
    """Whether the constructor has this argument, itself or through `**kwargs` to a base class."""
    for each in getattr(constructor, "__mro__", [constructor]):
        parameters = inspect.signature(each).parameters
        if name in parameters or all(p.kind is not p.VAR_KEYWORD for p in parameters.values()):
            return name in parameters
    return False


def accepted(constructor: Callable[..., Any], offered: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of the `offered` arguments that the constructor takes."""
    return {name: value for name, value in offered.items() if takes(constructor, name)}


def map_values(function: Callable[[Any], Any], settings: Any) -> Any:
    """Apply `function` to each value within `settings`, however deep in mappings and lists."""
    if isinstance(settings, Mapping):
        return {key: map_values(function, value) for key, value in settings.items()}
    if isinstance(settings, list | tuple):
        return type(settings)(map_values(function, value) for value in settings)
    return function(settings)


def storable(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Keep only the plain values among `settings`: no objects, and no `_target_` to import."""
    kept = {}
    for name, value in settings.items():
        if is_dataclass(value) and not isinstance(value, type):
            value = asdict(value)
        if isinstance(value, Mapping):
            kept[name] = storable(value)
        elif isinstance(value, PathLike):
            kept[name] = fspath(value)
        elif name != "_target_" and _is_plain(value):
            kept[name] = value
    return kept


def _is_plain(value: Any) -> bool:
    if type(value) is dict:
        return "_target_" not in value and all(map(_is_plain, value.values()))
    if type(value) in (list, tuple):
        return all(map(_is_plain, value))
    return value is None or type(value) in (bool, int, float, str)

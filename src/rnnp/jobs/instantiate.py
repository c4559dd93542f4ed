"""Building the tester that a config describes."""

import inspect
import pkgutil
from collections.abc import Mapping
from typing import Any

from rnnp.episode import Tester
from rnnp.errors import InputError
from rnnp.testers.assignment import Assignment
from rnnp.testers.hybrids import Hybrids


def build_tester(config: Mapping[str, Any]) -> Tester:
    settings = {key: value for key, value in config.items() if key != "name"}
    return _build(settings, (Tester,))


def _build(config: Mapping[str, Any], bases: tuple[type, ...]) -> Any:
    """Like Hydra's `instantiate`, but a stored config can't make it call just any function."""
    settings = dict(config)
    target = settings.pop("_target_", None)
    try:
        kind = pkgutil.resolve_name(str(target))
    except (ImportError, ValueError, AttributeError) as error:
        raise InputError(
            f"Cannot import the tester's _target_, {target} ({error.__cause__ or error}): "
            "put its file in the current folder or in the one given by --config-dir."
        ) from error
    if not (inspect.isclass(kind) and issubclass(kind, bases)):
        wanted = " or ".join(f"{base.__module__}.{base.__name__}" for base in bases)
        raise InputError(f"The tester's _target_, {target}, must be a subclass of {wanted}.")
    for key, value in settings.items():
        if isinstance(value, dict) and "_target_" in value:
            settings[key] = _build(value, (Tester, Hybrids, Assignment))
    try:
        inspect.signature(kind).bind(**settings)
    except TypeError as error:
        raise InputError(f"The tester's YAML file doesn't fit {target}: {error}.") from error
    return kind(**settings)

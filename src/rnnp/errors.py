"""The error for input that the user can mend, and the checks that raise it."""

import math
from collections.abc import Collection, Iterable
from numbers import Integral, Real


class InputError(ValueError):
    """Reports bad input. Its message names the cause and the remedy, and commands print just it."""


def require_count(name: str, value: object, minimum: int = 1, maximum: int | None = None) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise InputError(f"{name}={value} is invalid: use a whole number, {minimum} or more.")
    if maximum is not None and int(value) > maximum:
        raise InputError(f"{name}={value} is over the limit of {maximum:,}: lower it.")


def is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def require_positive(name: str, value: float) -> None:
    if not (is_number(value) and value > 0):
        raise InputError(f"{name}={value} is invalid: use a number above 0.")


def require_non_negative(name: str, value: float) -> None:
    if not (is_number(value) and value >= 0):
        raise InputError(f"{name}={value} is invalid: use a number, 0 or more.")


def require_share(name: str, value: float, *, zero: bool = False) -> None:
    """Require a number in (0, 1), or in [0, 1) with `zero`."""
    if not (is_number(value) and (0 < value < 1 or (zero and value == 0))):
        bounds = "from 0 to below 1" if zero else "strictly between 0 and 1"
        raise InputError(f"{name}={value} is invalid: use a share {bounds}, such as 0.2 for 20%.")


def require_flag(name: str, value: object) -> None:
    if not isinstance(value, bool):
        raise InputError(f"{name}={value} is invalid: use true or false.")


def require_choice(name: str, value: object, choices: Iterable[str]) -> None:
    choices = list(choices)
    if value not in choices:
        raise InputError(f"{name}={value} is unknown: choose from {', '.join(choices)}.")


def missing_checkpoint(path: object) -> InputError:
    return InputError(
        f"There is no checkpoint at {path}: give a checkpoint file or a training run's folder."
    )


def some(names: Collection[str], limit: int = 5) -> str:
    """List the first few names, for a message."""
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(sorted(names)[:limit]) + more


def describe(error: BaseException) -> str:
    """Tell a user what went wrong, in one line."""
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        place = f": {error.filename}" if error.filename else ""
        return f"{error.strerror}{place}. Mend that and run again; earlier files are unharmed."
    return f"{type(error).__name__}: {' '.join(str(error).split())}"

"""Testers that a user brings to the photo commands: a Sieve that they trained, or a class."""

import re
import sys
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from pathlib import Path

from rnnp.episode import Tester
from rnnp.errors import InputError, describe
from rnnp.testers import TESTERS
from rnnp.testers.sieve import Sieve

OWN_SIEVE = "own_sieve"  # The name that a fitted model stores for a Sieve with a user's weights.
CLASS_PATH = re.compile(r"\w+(\.\w+)+(?<!\.ckpt)")  # module.Class

TesterChoice = str | Path | type[Tester]
"""A built-in tester's name, a trained Sieve's run or checkpoint, a class, or `module.Class`."""


def choose_tester(choice: TesterChoice) -> tuple[str, str | Callable[..., Tester]]:
    """Return the name that a fitted model stores, and the `tester` for `FewShotClassifier`."""
    if isinstance(choice, str | Path):
        if choice in TESTERS:
            return str(choice), str(choice)
        is_source = Path(choice).suffix in (".py", ".yaml", ".yml")
        if Path(choice).exists() and not is_source:
            return OWN_SIEVE, partial(Sieve, weights=str(Path(choice).absolute()))
        if is_source or not CLASS_PATH.fullmatch(str(choice)):
            raise InputError(
                f"--tester {choice} is unknown: give the folder of a run of `train.py "
                f"model=sieve`, your own tester as module.Class, or one of {', '.join(TESTERS)}."
            )
        choice = import_tester(str(choice))
    if not (isinstance(choice, type) and issubclass(choice, Tester)):
        raise InputError(f"{choice!r} is not a tester's class: derive it from rnnp.episode.Tester.")
    return _name_of(choice), choice


def import_tester(name: str) -> type[Tester]:
    """Import `module.Class`, looking in the current folder too.

    This runs the module's code, so `name` must be what the user typed, and never come from a file.
    """
    module, _, attribute = name.rpartition(".")
    sys.path.append(folder := str(Path.cwd()))
    try:
        return getattr(import_module(module), attribute)
    except Exception as error:  # The module is the user's own, and may raise anything.
        raise InputError(
            f"--tester {name} can't be imported ({describe(error)}): give it as module.Class, "
            "from the folder that holds the module."
        ) from error
    finally:
        sys.path.remove(folder)


def stored_constructor(name: str) -> Callable[..., Tester]:
    """Find the tester that a model's file names.

    Opening a file never imports anything, so a user's own class must have been imported already.
    """
    if name in TESTERS:
        return TESTERS[name]
    if name == OWN_SIEVE:
        return Sieve
    if not (classes := [each for each in _descendants(Tester) if _name_of(each) == name]):
        raise InputError(
            f"The model's tester, {name}, is not part of rnnp, and a model's file never runs code. "
            f"If you trust that class, add --tester {name}, or in Python, import it first."
        )
    return classes[-1]


def _name_of(kind: type[Tester]) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def _descendants(kind: type[Tester]) -> Iterator[type[Tester]]:
    for child in kind.__subclasses__():
        yield child
        yield from _descendants(child)

"""The names of classes and of splits."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal

from rnnp.errors import InputError, some
from rnnp.spreadsheet import ASCII_DIGITS
from rnnp.util.console import say_once

NONE = "_none"  # The label of a photo that shows none of the classes.
GAP = -1  # Among numbers, scikit-learn and pandas write this for a row that has no label.
FRACTION = r"-?\d*[.,]\d+"
SPLITS = ("train", "val", "test")
SPELLINGS = {"train": ("train",), "val": ("val", "validation", "valid"), "test": ("test",)}


def is_split_name(name: str) -> bool:
    return any(name.lower().removesuffix("ing") in names for names in SPELLINGS.values())


def marks_gaps(labels: Iterable[object], as_a_class: str) -> bool:
    """Decide whether -1 means no label beside these labels, and tell the user which it is.

    It is a class if the labels form a scale: if they are only -1, 0 and 1, or if they include
    another signed number or a fraction. `as_a_class` tells the user how to write the class.
    """
    words = {whole_number(str(label)).translate(ASCII_DIGITS) for label in labels}
    others = words - {str(GAP), "0", "1", "", NONE}
    if others and not any(re.fullmatch(rf"[-+]\d+|{FRACTION}", label) for label in others):
        say_once(f"-1 is read as no label. If it is a class, {as_a_class}.")
        return True
    say_once("-1 is read as a class. It means no label only beside names, or classes past 1.")
    return False


def whole_number(label: str) -> str:
    """Spell a whole number plainly, as 7 for pandas' 7.0. Any other label stays as it is."""
    plain = label.strip().translate(ASCII_DIGITS)
    if re.fullmatch(r"-?(0|[1-9]\d*)(,0|\.0+)|-?\d(\.\d+)?[eE][+-]\d\d", plain):
        number = Decimal(plain.replace(",", "."))
        return str(int(number)) if number == int(number) else label
    return plain if plain != label.strip() and re.fullmatch(r"-?\d+", plain) else label


def parse_descriptions(options: Iterable[str] | None) -> dict[str, str]:
    """Read the values of `--describe`, each `NAME=WORDS`, into the words for each class."""
    words = {}
    for option in options or ():
        name, _, text = option.rpartition("=")
        if not (name.strip() and text.strip()):
            raise InputError(
                f'--describe "{option}" is invalid: give a class and its words, '
                'as in "akiec=actinic keratosis".'
            )
        words[unicodedata.normalize("NFC", name.strip())] = text.strip()
    return words


def name_key(name: str) -> str:
    """Return a key that is equal for two spellings of one class's name."""
    return whole_number(unicodedata.normalize("NFKC", name).strip().casefold())


def require_distinct(classes: Iterable[str]) -> None:
    """Refuse names that differ only in spelling, since they are probably one class."""
    spellings = defaultdict(list)
    for name in sorted(classes):
        spellings[name_key(name)].append(repr(name))
    if alike := [" and ".join(names) for names in spellings.values() if len(names) > 1]:
        raise InputError(
            f"Some class names differ only by case, outer spaces or a final .0 ({some(alike)}): "
            "spell them the same, or give them names of their own."
        )

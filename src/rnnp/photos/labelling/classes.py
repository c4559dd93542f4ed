"""Which names a class may have, and how many classes and labels the page takes."""

import unicodedata
from collections.abc import Iterable

from rnnp.errors import InputError
from rnnp.labels.cells import JSON_STARTS
from rnnp.labels.names import NONE, require_distinct

MOST_LABELS, MOST_CLASSES = 10_000, 250
LONGEST_NAME = 200


def as_class_names(typed: Iterable[str], others: Iterable[str] = ()) -> list[str]:
    """Spell new names as a table will give them back, and refuse any that `fit` would refuse."""
    names = [unicodedata.normalize("NFC", name.strip()) for name in typed]
    for name in names:
        is_plain = all(unicodedata.category(letter) not in ("Cc", "Cs") for letter in name)
        if not (is_plain and 0 < len(name) <= LONGEST_NAME) or name.startswith(JSON_STARTS):
            raise InputError(
                f"{name[:40]!r} can't name a class: use one line of plain text, "
                f"of up to {LONGEST_NAME} letters."
            )
        if name.casefold() == NONE:
            raise InputError(f'{NONE} stands for "none of these": give the class another name.')
    require_distinct(classes := {*others, *names})
    require_room(classes=len(classes))
    return names


def require_room(labels: int = 0, classes: int = 0) -> None:
    """Refuse more labels or classes than the page can fit again after every answer."""
    for count, limit, what in (labels, MOST_LABELS, "labels"), (classes, MOST_CLASSES, "classes"):
        if count > limit:
            raise InputError(
                f"That makes {count:,} {what}, over the live page's limit of {limit:,}: "
                "use `rnnp audit` and its review page."
            )

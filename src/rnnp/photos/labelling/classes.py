"""Which names a class may have, and how many classes and labels the page takes."""

import unicodedata
from collections.abc import Iterable

from rnnp.errors import InputError
from rnnp.labels.cells import JSON_STARTS
from rnnp.labels.names import NONE, require_distinct

MOST_LABELS, MOST_CLASSES = 10_000, 250
LONGEST_NAME = 200


def as_class_name(typed: str, others: Iterable[str] = ()) -> str:
    """The name as a table will give it back. One that `fit` would refuse is refused now."""
    name = unicodedata.normalize("NFC", typed.strip())
    is_plain = all(unicodedata.category(letter) not in ("Cc", "Cs") for letter in name)
    if not (is_plain and 0 < len(name) <= LONGEST_NAME) or name.startswith(JSON_STARTS):
        raise InputError(
            f"{typed[:40]!r} can't name a class: use one line of plain text, "
            f"of up to {LONGEST_NAME} letters."
        )
    if name.casefold() == NONE:
        raise InputError(f'{NONE} stands for "none of these": give the class another name.')
    require_distinct(classes := {*others, name})
    require_room(0, len(classes))
    return name


def require_room(labels: int, classes: int) -> None:
    """The page fits again after every answer, so it takes less than `rnnp fit` does."""
    for count, limit, what in (labels, MOST_LABELS, "labels"), (classes, MOST_CLASSES, "classes"):
        if count > limit:
            raise InputError(
                f"That makes {count:,} {what}, over the live page's limit of {limit:,}: "
                "use `rnnp audit` and its review page."
            )

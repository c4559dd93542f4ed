"""The classes that a person has named. A table has no row for one that has no photo yet."""

import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, Self

from rnnp.errors import InputError
from rnnp.labels.cells import JSON_STARTS
from rnnp.labels.names import NONE, require_distinct
from rnnp.util.files import read_versioned_json, write_json

FORMAT = 1
MOST_LABELS, MOST_CLASSES = 10_000, 250
LONGEST_NAME = 200


class NamedClasses(NamedTuple):
    """What the small file beside the table holds. No answer is lost if it is deleted."""

    current: tuple[str, ...] = ()
    # Every name that `--classes` has brought, so that the same command can't undo a renaming.
    from_options: tuple[str, ...] = ()

    @classmethod
    def beside(cls, table: Path) -> Self:
        if not (path := _file_of(table)).exists() or not table.exists():
            return cls()
        try:
            content = read_versioned_json(path, FORMAT)
            return cls(*(tuple(map(str, content[name])) for name in cls._fields))
        except (InputError, KeyError, TypeError) as error:
            raise InputError(
                f"{path} is damaged, or from a later rnnp: delete it. The answers are in {table}."
            ) from error

    def write_beside(self, table: Path) -> None:
        if any(self):
            write_json(_file_of(table), {"format": FORMAT, **self._asdict()})
        else:
            _file_of(table).unlink(missing_ok=True)

    def with_option(self, names: Iterable[str]) -> Self:
        new = [name for name in names if name not in self.from_options]
        return type(self)(*(tuple(dict.fromkeys([*each, *new])) for each in self))


def _file_of(table: Path) -> Path:
    return table.with_name(f"{table.stem}.classes.json")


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

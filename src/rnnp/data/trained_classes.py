"""The classes that weights were trained on, which no test may use."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from rnnp.data.features import Features
from rnnp.data.sources.benchmark import WORDNET_ID
from rnnp.data.sources.own_folder import OwnFolder
from rnnp.data.store import ImageStore, add_mark
from rnnp.errors import InputError
from rnnp.labels.names import name_key

TRAINED_CLASSES = "trained_classes"  # The key in a checkpoint's metadata.
# Unrelated data sets share names such as `7`, `class_07` or `classA`, so these are never matched.
MEANINGLESS_NAME = re.compile(
    r"[a-z]*[\W_]*\d[\d.]*|[a-z]{0,2}|([a-z]+[\W_]+|class|category|group|kind|label|type)[a-z]"
)
MARKS_TO_MATCH = 2  # A single shared image may be a stray copy, so it is not enough.


@dataclass(frozen=True)
class TrainedClasses:
    """The classes that some weights were trained on, known by their names and by their images."""

    names: frozenset[str] = frozenset()
    marks: frozenset[str] = frozenset()  # Hashes of some of their images: see `add_mark`.
    may_lack_some: bool = False  # True if some of the classes could not be worked out.
    assumption: str = ""  # What was assumed to work them out, and what to do if that is wrong.

    @classmethod
    def of(cls, split: ImageStore | Features, ids: Iterable[str] = ()) -> Self:
        """Record the classes of a training split. `ids` are further names for them."""
        marks = frozenset(mark for own in _marks(split).values() for mark in own)
        return cls(frozenset([*split.classes, *ids]), marks)

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        names, marks = frozenset(stored["names"]), frozenset(stored["marks"].split())
        return cls(names, marks, stored.get("may_lack_some", False))

    def stored(self) -> dict[str, Any]:
        """Return the plain values that a checkpoint keeps, and that `from_stored` reads."""
        names, marks = sorted(self.names), " ".join(sorted(self.marks))
        return {"names": names, "marks": marks, "may_lack_some": self.may_lack_some}

    def __or__(self, other: "TrainedClasses") -> "TrainedClasses":
        return TrainedClasses(
            self.names | other.names,
            self.marks | other.marks,
            self.may_lack_some or other.may_lack_some,
            self.assumption or other.assumption,
        )

    def __bool__(self) -> bool:
        return bool(self.names)

    def among(self, split: ImageStore | Features) -> list[str]:
        """Return those of the split's classes that match a trained one, by name or by images."""
        names = {name_key(name) for name in self.names if _is_meaningful(name_key(name))}
        by_images = self._by_images(split)
        return [name for name in split.classes if name_key(name) in names or name in by_images]

    def doubt(self, split: ImageStore | Features) -> str:
        """Say why the matches of `among` may be false, and what to do. Return "" if they can't."""
        if self.assumption:
            return self.assumption
        if not self._by_images(split):
            return (
                "Only the names match, not the images: if these are other classes, give all of "
                "this data's classes other names, such as with a prefix."
            )
        return ""

    def are_training_split_of(self, data: Mapping[str, Any]) -> bool:
        """Tell whether these include most training classes of the folder that `data` describes."""
        with suppress(InputError, TypeError):
            if data["name"] == OwnFolder.name:
                found = OwnFolder(**data).classes("train")
                return 2 * len(self.names.intersection(found)) > len(found)
        return False

    def _by_images(self, split: ImageStore | Features) -> set[str]:
        return {
            name
            for name, own in (_marks(split) if self.marks else {}).items()
            if own and len(self.marks.intersection(own)) >= min(MARKS_TO_MATCH, len(own))
        }


def _marks(split: ImageStore | Features) -> dict[str, list[str]]:
    if isinstance(split, ImageStore):
        return split.marks
    marks: dict[str, list[str]] = {}
    for label, values in zip(split.labels, split.values.numpy(), strict=True):
        add_mark(marks, split.classes[label], values.tobytes())
    return marks


def _is_meaningful(name: str) -> bool:
    return bool(WORDNET_ID.fullmatch(name)) or not MEANINGLESS_NAME.fullmatch(name)

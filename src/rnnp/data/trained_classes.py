"""The classes that weights were trained on, which no test may use."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from rnnp.data.features import Features
from rnnp.data.marks import ClassMarks
from rnnp.data.sources.benchmark import BENCHMARKS, WORDNET_ID
from rnnp.data.sources.own_folder import OwnFolder
from rnnp.data.store import ImageStore
from rnnp.errors import InputError
from rnnp.nets.backbone import SMALLEST_IMAGE, Geometry

TRAINED_CLASSES = "trained_classes"  # In a checkpoint's metadata.
# Such as `7`, `class_07` or `a`: unrelated data sets share these.
MEANINGLESS_NAME = re.compile(r"[a-z]*[\W_]*\d[\d.]*|[a-z]{0,2}")
MARKS_TO_MATCH = 2  # One shared image may be a stray copy.


@dataclass(frozen=True)
class TrainedClasses:
    """A class is among them if its name is, or its images are."""

    names: frozenset[str] = frozenset()
    marks: frozenset[str] = frozenset()

    @classmethod
    def of(cls, split: ImageStore | Features, ids: Iterable[str] = ()) -> Self:
        """`ids` are further names of the split's classes."""
        marks = frozenset(mark for own in _marks(split).values() for mark in own)
        return cls(frozenset([*split.classes, *ids]), marks)

    @classmethod
    def recorded(cls, metadata: Mapping[str, Any]) -> Self:
        """Those of a checkpoint. One with no list of them has only its data's settings to go by."""
        if stored := metadata.get(TRAINED_CLASSES):
            return cls(frozenset(stored["names"]), frozenset(stored["marks"].split()))
        data = metadata.get("data") or {}
        if benchmark := BENCHMARKS.get(data.get("name", "")):
            return cls(frozenset(benchmark.classes["train"]))
        with suppress(InputError, TypeError):  # The folder is gone, or the data was no folder.
            if data.get("name") == OwnFolder.name:
                return cls.of(OwnFolder(**data).open("train", Geometry.of_feat(SMALLEST_IMAGE)))
        return cls()

    def stored(self) -> dict[str, Any]:
        return {"names": sorted(self.names), "marks": " ".join(sorted(self.marks))}

    def __or__(self, other: "TrainedClasses") -> "TrainedClasses":
        return TrainedClasses(self.names | other.names, self.marks | other.marks)

    def __bool__(self) -> bool:
        return bool(self.names)

    def among(self, split: ImageStore | Features) -> list[str]:
        """Those of the split's classes that were trained on."""
        names = {_folded(name) for name in self.names if _is_meaningful(_folded(name))}
        marks = _marks(split) if self.marks else {}

        def has_the_images(own: list[str]) -> bool:
            return bool(own) and len(self.marks.intersection(own)) >= min(MARKS_TO_MATCH, len(own))

        return [
            name
            for name in split.classes
            if _folded(name) in names or has_the_images(marks.get(name, []))
        ]


def _marks(split: ImageStore | Features) -> dict[str, list[str]]:
    if isinstance(split, ImageStore):
        return split.marks
    marks = ClassMarks()
    for label, values in zip(split.labels, split.values.numpy(), strict=True):
        marks.add(split.classes[label], values.tobytes())
    return marks.by_class


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def _is_meaningful(name: str) -> bool:
    return bool(WORDNET_ID.fullmatch(name)) or not MEANINGLESS_NAME.fullmatch(name)

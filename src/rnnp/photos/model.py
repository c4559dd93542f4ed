"""A classifier of photos, which one file holds."""

from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
from sklearn.utils.validation import check_is_fitted
from torch import Tensor
from torch.nn.functional import normalize

from rnnp.errors import InputError
from rnnp.estimator.classifier import FewShotClassifier
from rnnp.photos.embedding.encoder import Encoder
from rnnp.photos.example_set import ExampleSet
from rnnp.photos.findings import Audit
from rnnp.photos.model_file import ModelParts, read_model, write_model
from rnnp.photos.outputs import reserved
from rnnp.photos.recognition import SURE_COPY_GAP, gaps_of_sure_copies
from rnnp.util.arguments import StrPath
from rnnp.util.files import atomic_write


class CheckedPhotos(NamedTuple):
    """Knows the checked photos by their features, also after they were saved again.

    It works on tensors, so that an ONNX file can do the same.
    """

    directions: Tensor  # [checked, dim]: their features, scaled to length 1.
    gaps: Tensor  # [checked]: how far below 1 the cosine of a copy may be.
    labels: Tensor  # [checked]: the column of each one's class, or -1 if it is of none.

    def find(self, features: Tensor) -> Tensor:
        """[photos]: the checked photo that each is a copy of, or -1."""
        if not len(self.gaps):
            return torch.full((len(features),), -1)
        gap, nearest = (1 - normalize(features) @ self.directions.T).min(1)
        return torch.where(gap <= self.gaps[nearest], nearest, -1)

    def overrule(
        self, features: Tensor, chances: Tensor, familiarity: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Each class's confidence, and the familiarity. A person's answer replaces the model's."""
        confidences = familiarity[:, None] * chances
        if not len(self.gaps):
            return confidences, familiarity
        rows = self.find(features)
        labels = self.labels[rows.clamp(min=0)]
        theirs = (labels[:, None] == torch.arange(chances.shape[1])).to(self.gaps.dtype)
        return (
            torch.where(rows[:, None] >= 0, theirs, confidences),
            torch.where(rows >= 0, theirs.sum(1), familiarity),
        )


class _Checked(NamedTuple):
    """A model's labelled examples, and which of them are checked. Empty if none is."""

    features: np.ndarray
    labels: np.ndarray  # As in `CheckedPhotos`.
    groups: np.ndarray
    rows: np.ndarray  # [checked]
    directions: Tensor  # [checked, dim]


@dataclass(frozen=True, repr=False)
class PhotoModel:
    """The features and labels of the examples, a tester, and the backbone for new photos."""

    classifier: FewShotClassifier
    encoder: Encoder
    tester: str
    examples: ExampleSet
    words: dict[str, str] = field(default_factory=dict)  # From `--describe`, by class.
    audit: Audit | None = None  # The audit of its photos, if the model was just fitted to them.
    path: Path | None = None  # Its file, if it was loaded from one or fitted to one.

    def __repr__(self) -> str:
        size = f"{len(self.classifier.given_):,} examples in {len(self.classes):,} classes"
        promise = f". {self.classifier.promise_}" if self.classifier.promise_ else ""
        return f"<PhotoModel of {size}, by {self.encoder.name} and {self.tester}{promise}>"

    @property
    def classes(self) -> list[str]:
        return self.classifier.classes_.tolist()

    @classmethod
    def of(cls, audit: Audit, path: Path | None = None) -> Self:
        return cls(
            audit.classifier,
            audit.encoder,
            audit.tester,
            audit.example_set,
            audit.words,
            audit,
            path,
        )

    @classmethod
    def of_classifier(cls, classifier: FewShotClassifier) -> Self:
        """Wrap a fitted classifier as a model of features that recognises none of its examples."""
        check_is_fitted(classifier, "fit_")
        tester, _ = classifier.tester_choice_
        name = tester if isinstance(tester, str) else type(classifier.tester_).__name__
        examples = ExampleSet.of_features(classifier.support_[:0], [])
        return cls(classifier, Encoder.without_backbone(classifier.views_), name, examples)

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """Read what `save` wrote, in this release or an earlier one. No code in it is run.

        If its tester is a class of your own, import that class first.
        """
        return cls(*read_model(Path(path)), path=Path(path))

    @cached_property
    def checked_photos(self) -> CheckedPhotos:
        """Every checked photo. Each is compared with every example, so prefer `checked_near`."""
        return self._as_checked(self._checked.rows)

    def checked_near(self, features: np.ndarray) -> CheckedPhotos:
        """Those of `checked_photos` that any of these photos could be a copy of."""
        rows, directions = self._checked.rows, self._checked.directions
        if len(rows):
            cosines, nearest = (normalize(torch.tensor(features)) @ directions.T).max(1)
            rows = rows[nearest[1 - cosines <= SURE_COPY_GAP].unique().numpy()]
        return self._as_checked(rows)

    def chances(self, features: np.ndarray, hashes: np.ndarray) -> np.ndarray:
        """[photos, classes]. A photo from the pile is judged by the others, and not by itself."""
        chances = self.classifier.predict_proba(features)
        if len(self.pile):
            rows = self.pile.find_same(features, hashes)
            chances[rows >= 0] = self.classifier.unlabelled_proba_[rows[rows >= 0]]
        return chances

    @cached_property
    def pile(self) -> ExampleSet:
        return self.examples.where(self.examples.is_unlabelled)

    @cached_property
    def _checked(self) -> _Checked:
        """The checked photos. Rows of features are known by their hashes, so they are left out."""
        is_checked = self.examples.checked[self.examples.labels != ""]
        rows = np.flatnonzero(is_checked & self.encoder.has_backbone)
        known = self.examples.where((self.examples.labels != "") & bool(len(rows)))
        columns = {name: column for column, name in enumerate(self.classes)}
        labels = np.array([columns.get(label, -1) for label in known.labels], int)
        # A group of format 2 may hold several labels, whose photos are no copies of each other.
        groups = np.unique(np.stack([known.groups, labels], 1), axis=0, return_inverse=True)[1]
        directions = normalize(torch.tensor(known.features[rows], dtype=torch.float32))
        return _Checked(known.features, labels, groups.ravel(), rows, directions)

    def _as_checked(self, rows: np.ndarray) -> CheckedPhotos:
        features, labels, groups, *_ = self._checked
        gaps = gaps_of_sure_copies(features, groups, rows) if len(rows) else np.zeros(0)
        points, limits = (
            torch.tensor(each, dtype=torch.float32) for each in (features[rows], gaps)
        )
        return CheckedPhotos(normalize(points), limits, torch.tensor(labels[rows]))

    def save(self, path: StrPath, *, pack_backbone: bool = False, overwrite: bool = False) -> None:
        """Write a safetensors file. Weights that timm can fetch go in only with `pack_backbone`."""
        with reserved([Path(path)], {}, overwrite):
            self.write(Path(path), pack_backbone=pack_backbone)

    def write(self, path: Path, *, pack_backbone: bool = False) -> None:
        """`save`, for a caller that has reserved the path."""
        parts = ModelParts(self.classifier, self.encoder, self.tester, self.examples, self.words)
        with atomic_write(path) as file:
            write_model(file, parts, pack_backbone)


def as_model(model: PhotoModel | StrPath) -> PhotoModel:
    if not isinstance(model, PhotoModel | str | PathLike):
        raise InputError(
            f"A {type(model).__name__} is not a PhotoModel: give what `fit_photos` returns, or its "
            "file. A FewShotClassifier has its own `predict`, `score` and `calibrate`."
        )
    return model if isinstance(model, PhotoModel) else PhotoModel.load(model)

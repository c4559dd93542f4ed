"""`PhotoModel`, the classifier of photos that `fit` makes and that `predict` uses."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from sklearn.utils.validation import check_is_fitted
from torch import Tensor
from torch.nn.functional import normalize

from rnnp.errors import InputError
from rnnp.estimator.classifier import FewShotClassifier
from rnnp.estimator.migration import Gone
from rnnp.photos.embedding.encoder import Encoder
from rnnp.photos.example_set import ExampleSet
from rnnp.photos.findings import Audit
from rnnp.photos.model_file import ModelParts, read_model, write_model
from rnnp.photos.outputs import reserved
from rnnp.photos.recognition import SURE_COPY_GAP, gaps_of_sure_copies
from rnnp.util.arguments import StrPath

_Checked = Gone  # A model that release 0.3.0 pickled may hold a cache of this type.


class CheckedPhotos(NamedTuple):
    """The features of checked photos, by which they are recognised even after being saved again.

    The methods work on tensors, so that an ONNX file can do the same.
    """

    directions: Tensor  # [checked, dim]: their features, scaled to length 1.
    gaps: Tensor  # [checked]: how far below 1 the cosine of a copy may be.
    labels: Tensor  # [checked]: the column of each one's class, or -1 if it is of none.

    def find(self, features: Tensor) -> Tensor:
        """Return, for each photo, the checked one that it is a copy of, or -1."""
        if not len(self.gaps):
            return torch.full((len(features),), -1)
        gap, nearest = (1 - normalize(features) @ self.directions.T).min(1)
        return torch.where(gap <= self.gaps[nearest], nearest, -1)

    def overrule(
        self, features: Tensor, chances: Tensor, familiarity: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return each class's confidence and the familiarity. A copy takes its checked label."""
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


@dataclass(frozen=True, repr=False)
class PhotoModel(ModelParts):
    """The features and labels of the examples, a tester, and the backbone for new photos."""

    audit: Audit | None = None  # The audit of its photos, if the model was just fitted to them.
    path: Path | None = None  # Its file, if it was loaded from one or fitted to one.

    def __repr__(self) -> str:
        size = f"{len(self.classifier.given_):,} examples in {len(self.classes):,} classes"
        promise = f". {self.classifier.promise_}" if self.classifier.promise_ else ""
        return f"<PhotoModel of {size}, by {self.encoder.name} and {self.tester}{promise}>"

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Unpickle it without its caches, whose types differ between releases."""
        vars(self).update({each.name: state[each.name] for each in fields(self)})

    @classmethod
    def of(cls, audit: Audit, path: Path | None = None) -> Self:
        return cls(**vars(audit.parts), audit=audit, path=path)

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
        return cls(**vars(read_model(Path(path))), path=Path(path))

    def save(self, path: StrPath, *, pack_backbone: bool = False, overwrite: bool = False) -> None:
        """Write a safetensors file. Weights that timm can fetch go in only with `pack_backbone`."""
        with reserved([Path(path)], {}, overwrite):
            write_model(Path(path), self, pack_backbone)

    def chances(self, features: np.ndarray, hashes: np.ndarray) -> np.ndarray:
        """Return each photo's chances, [photos, classes]. A photo of the pile is held out."""
        chances = self.classifier.predict_proba(features)
        if len(self.pile):
            rows = self.pile.find_same(features, hashes)
            chances[rows >= 0] = self.classifier.unlabelled_proba_[rows[rows >= 0]]
        return chances

    def checked_photos(self, near: np.ndarray | None = None) -> CheckedPhotos:
        """Return the checked photos. Each is compared with every example, which takes time.

        So with the features of some photos as `near`, only those that they may copy are returned.
        """
        known = self._labelled
        rows = np.flatnonzero(known.checked)
        if near is not None and len(rows):
            cosines, nearest = (normalize(torch.tensor(near)) @ self._checked_directions.T).max(1)
            rows = rows[nearest[1 - cosines <= SURE_COPY_GAP].unique().numpy()]
        points, gaps = (
            torch.tensor(each, dtype=torch.float32)
            for each in (known.features[rows], gaps_of_sure_copies(known, rows))
        )
        columns = {name: column for column, name in enumerate(self.classes)}
        labels = np.array([columns.get(label, -1) for label in known.labels[rows]], int)
        return CheckedPhotos(normalize(points), gaps, torch.from_numpy(labels))

    @cached_property
    def pile(self) -> ExampleSet:
        return self.examples.where(self.examples.is_unlabelled)

    @cached_property
    def _checked_directions(self) -> Tensor:
        """The checked photos' features at length 1, which every batch of queries needs."""
        known = self._labelled
        return normalize(torch.tensor(known.features[known.checked], dtype=torch.float32))

    @cached_property
    def _labelled(self) -> ExampleSet:
        """The labelled photos, if any is checked. Rows of features are known by hash instead."""
        is_needed = self.encoder.has_backbone and self.examples.checked.any()
        known = self.examples.where((self.examples.labels != "") & is_needed)
        # Photos under different labels can't stand in for each other, so their groups are split.
        pairs = np.stack([known.groups, np.unique(known.labels, return_inverse=True)[1]], 1)
        return replace(known, groups=np.unique(pairs, axis=0, return_inverse=True)[1].ravel())


def as_model(model: PhotoModel | StrPath) -> PhotoModel:
    """Return the model, after loading it if a path was given."""
    if not isinstance(model, PhotoModel | str | PathLike):
        raise InputError(
            f"A {type(model).__name__} is not a PhotoModel: give what `fit_photos` returns, or its "
            "file. A FewShotClassifier has its own `predict`, `score` and `calibrate`."
        )
    return model if isinstance(model, PhotoModel) else PhotoModel.load(model)

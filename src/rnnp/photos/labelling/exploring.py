"""Finding the classes that have no example yet, of which no classifier can know."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import ArrayLike

from rnnp.estimator.questions import Coverage
from rnnp.photos.example_set import ExampleSet
from rnnp.testers.evidence.names import Names

COMPANIONS = 3  # A cluster is a photo and at least so many that resemble it.


class NewClasses(NamedTuple):
    """What the names say of the photos, for the classes that have no example."""

    chances: np.ndarray  # [photos, classes]
    is_new: np.ndarray  # [classes]
    misses: np.ndarray  # [classes]: how many labelled photos each name suited best.

    @classmethod
    def of(
        cls, examples: ExampleSet, classes: Sequence[str], descriptions: Mapping[str, ArrayLike]
    ) -> Self:
        labels = examples.labels[:, None] == np.array(classes, object)
        arrays = examples.features, labels, np.array([descriptions[name] for name in classes])
        points, given, texts = (torch.tensor(each, dtype=torch.float32)[None] for each in arrays)
        names = Names.fit(points, given, texts, present=torch.ones_like(points[..., :1]))
        chances = names.chances(points)[0].numpy()
        misses = np.bincount(chances[examples.labels != ""].argmax(1), minlength=len(classes))
        return cls(chances, ~labels.any(0), misses)

    def joined_with(self, learned: np.ndarray) -> np.ndarray:
        """Give the new classes their chances, and share the rest as `learned` does."""
        new = self.chances * self.is_new / (1 + self.misses) ** 2
        return new + (1 - new.sum(1, keepdims=True)) * learned

    def likeliest_examples(self, pile: np.ndarray) -> list[int]:
        """Find the row of `pile` that each new name suits best, unless it has missed twice."""
        chances = self.chances[pile]
        wanted = np.flatnonzero(self.is_new & (self.misses < 2))
        wanted = wanted[np.isin(wanted, chances.argmax(1))]
        wanted = wanted[np.lexsort((-chances.max(0)[wanted], self.misses[wanted]))]
        return pile[chances.argmax(0)[wanted]].tolist()


def of_another_kind(coverage: Coverage, least_lead: float) -> list[int]:
    """Find the rows that are much more like a few other unlabelled ones than like any labelled one.

    The classifier can be sure of such a cluster and wrong, as when it is a class of its own.
    """
    nearest = np.sort(coverage.likeness)[:, -1 - COMPANIONS :][:, 0]
    lead = nearest - coverage.covered
    order = np.argsort(-lead, kind="stable")
    return coverage.rows[order[lead[order] > least_lead]].tolist()

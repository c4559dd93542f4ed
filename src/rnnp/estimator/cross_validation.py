"""How often a classifier agrees with labels that it has not seen."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.special import ndtri
from sklearn.base import clone

from rnnp.estimator.classifier import FewShotClassifier
from rnnp.nets.samples import turns
from rnnp.util.console import progress

FOLDS = 10
# A set of more groups than this is cut into quarters, and testing stops once so many are answered.
# The interval is then about 3 points or less either way.
ENOUGH_HELD_OUT = 1000
FEWEST_TO_JUDGE = 5
NEAR_GUESSING = 0.6  # Between two classes alone, guessing gives a mean recall of 0.5.
FEWEST_TO_COMPARE = 8  # In smaller classes, one or two wrong labels upset most of the answers.


@dataclass(frozen=True)
class Scores:
    """How a classifier's answers compare with the labels. Shares are from 0 to 1."""

    counts: Counter[tuple[str, str]]  # How often each (label, answer) occurred.
    # How many independent answers they are worth, if some share a group.
    worth: float | None = field(default=None, kw_only=True)

    @property
    def total(self) -> int:
        return self.counts.total()

    @cached_property
    def sizes(self) -> Counter[str]:
        return Counter(label for label, _ in self.counts.elements())

    @property
    def accuracy(self) -> float:
        return self._right / self.total

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval of the accuracy."""
        share, pull = self.accuracy, float(ndtri(0.975)) ** 2 / (self.worth or self.total)
        reach = (pull * share * (1 - share) + pull**2 / 4) ** 0.5
        return (share + (pull / 2 - reach)) / (1 + pull), (share + (pull / 2 + reach)) / (1 + pull)

    @cached_property
    def recall(self) -> dict[str, float]:
        return {name: self.counts[name, name] / size for name, size in sorted(self.sizes.items())}

    @property
    def confusions(self) -> list[tuple[str, str, int]]:
        """A label, another class, and how often that was the answer. The commonest come first."""
        wrong = [(*pair, count) for pair, count in self.counts.items() if pair[0] != pair[1]]
        return sorted(wrong, key=lambda row: (-row[2], row))

    @property
    def inseparable(self) -> list[tuple[str, str]]:
        """The pairs of classes whose photos are taken for either one, almost at random."""
        sizes = self.sizes

        def is_inseparable(pair: tuple[str, str]) -> bool:
            right = np.array([self.counts[name, name] for name in pair])
            among = right + [self.counts[pair], self.counts[pair[::-1]]]  # noqa: RUF005
            if among.min() < FEWEST_TO_COMPARE:
                return False
            if any(2 * count < sizes[name] for name, count in zip(pair, among, strict=True)):
                return False  # Most of one's photos were taken for a third class.
            return (right / among).mean() < NEAR_GUESSING

        confused = {(min(a, b), max(a, b)) for a, b, count in self.confusions if count}
        return sorted(filter(is_inseparable, confused))

    @property
    def _right(self) -> int:
        return sum(count for (label, answer), count in self.counts.items() if label == answer)


def cross_validate(fitted: FewShotClassifier) -> Scores | None:
    """Fit again without each fold of groups, and answer one example of each of those.

    A class's only group is never held out. If that leaves none, there are no scores.
    From 4,000 groups on, one fold is enough, so this takes less time than the fit did.
    """
    labels, rows = fitted.classes_[fitted.given_], _one_of_each_group(fitted)
    folds = _folds(rows)
    needed = np.searchsorted(np.cumsum([len(fold) for fold in folds]), ENOUGH_HELD_OUT) + 1
    counts: Counter[tuple[str, str]] = Counter()
    for fold in progress("Cross-validating", folds[:needed], unit="fold"):
        counts.update(zip(labels[fold], _answers_without(fitted, fold), strict=True))
    return Scores(counts) if counts else None


def _one_of_each_group(fitted: FewShotClassifier) -> np.ndarray:
    """Return the rows that may be held out, class by class."""
    # Sorted by their features, the folds don't depend on the order of the files.
    order = np.lexsort((fitted.support_.sum(1), fitted.given_))
    firsts = order[np.sort(np.unique(fitted.groups_[order], return_index=True)[1])]
    return firsts[np.bincount(fitted.given_[firsts])[fitted.given_[firsts]] > 1]


def _folds(rows: np.ndarray) -> list[np.ndarray]:
    count = min(FOLDS, len(rows)) if len(rows) <= ENOUGH_HELD_OUT else 4
    return [rows[fold::count] for fold in range(count)]


def _answers_without(fitted: FewShotClassifier, rows: np.ndarray) -> np.ndarray:
    """Fit again without the groups of these rows, and name the class of each row."""
    kept = ~np.isin(fitted.groups_, fitted.groups_[rows])
    model = clone(fitted).fit(
        fitted.support_[kept],
        fitted.classes_[fitted.given_[kept]],
        checked=fitted.checked_[kept],
        groups=fitted.groups_[kept],
        unlabelled=fitted.unlabelled_,
    )
    return np.concatenate([model.predict(fitted.support_[rows[turn]]) for turn in turns(len(rows))])

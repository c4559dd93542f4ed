"""The table of beliefs, and the plain functions that turn it into flags and suggestions.

A row of the table says what one example may be: of each class, or of none. Whatever is said of a
label is read from here, so no two answers can disagree.
"""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from rnnp.defaults import FAMILIAR
from rnnp.nets.prototypes import or_one

MOST_LIKELY = 32  # Only so many classes' chances are kept for each row, to bound the memory.
# A flag takes LEAST_DOUBT, except among the SHORT_LIST share of the labels that are most in doubt.
SHORT_LIST, SLIGHT_DOUBT, LEAST_DOUBT = 0.03, 0.06, 0.22
STANDS_OUT = 1.5  # A flag also takes so many times the median doubt, or it would say nothing.


class Beliefs(NamedTuple):
    """For each row, the chances of its likeliest classes and of none. They sum to 1."""

    likely: np.ndarray  # [rows, up to MOST_LIKELY]: those classes. The row's label is among them.
    chances: np.ndarray  # [rows, up to MOST_LIKELY]
    none: np.ndarray  # [rows]
    are_chances: bool  # If not, the tester gives only scores, which rank the classes.

    @classmethod
    def of(cls, table: Tensor, labels: Tensor, are_chances: bool) -> Self:
        """Keep the likeliest entries of a full table, [rows, classes + 1], whose last is none."""
        chances, none = table[:, :-1], table[:, -1]
        is_label = torch.arange(chances.shape[1]) == labels[:, None]
        likely = (chances + 2 * is_label).topk(min(MOST_LIKELY, chances.shape[1])).indices
        kept = chances.gather(1, likely)
        # The rivals that are kept stand for those that are not.
        rivals = chances.masked_fill(is_label, 0).sum(1, keepdim=True)
        kept[:, 1:] *= rivals / or_one(kept[:, 1:].sum(1, keepdim=True))
        return cls(likely.numpy(), kept.numpy(), none.numpy().copy(), are_chances)

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        *arrays, are_chances = zip(*parts, strict=True)
        likely, chances, none = map(np.concatenate, arrays)
        return cls(likely, chances, none, are_chances[0])

    def take(self, rows: np.ndarray | slice) -> Self:
        return type(self)(self.likely[rows], self.chances[rows], self.none[rows], self.are_chances)

    def replaced(self, mask: np.ndarray, others: Self) -> Self:
        """Return these beliefs, but those of `others` in the rows where `mask` is true."""
        pairs = zip(others[:3], self[:3], strict=True)
        likely, chances, none = (np.where(mask, new.T, old.T).T for new, old in pairs)
        return type(self)(likely, chances, none, self.are_chances)

    def table(self, ways: int) -> np.ndarray:
        """Return the full table, [rows, ways + 1]."""
        table = np.zeros((len(self.none), ways + 1), self.chances.dtype)
        np.put_along_axis(table, self.likely, self.chances, 1)
        table[:, -1] = self.none
        return table

    def sparse(self, ways: int) -> csr_array:
        """Return the classes' chances, [rows, ways], without storing those that are not kept."""
        starts = np.arange(len(self.none) + 1) * self.likely.shape[1]
        return csr_array(
            (self.chances.ravel(), self.likely.ravel(), starts), (len(self.none), ways)
        )

    def quality(self, labels: np.ndarray) -> np.ndarray:
        """Return the chance that each row's label is right."""
        return (self.chances * (self.likely == labels[:, None])).sum(1).clip(0, 1)

    def likeliest(self) -> np.ndarray:
        """Return each row's likeliest class, or -1 if it is more likely of none than of any."""
        return np.where(self.fits_no_class, -1, self._best(self.chances))

    def rivals(self, labels: np.ndarray) -> np.ndarray:
        """Return each row's likeliest class other than its label, if there is another."""
        return self._best(np.where(self.likely == labels[:, None], -1, self.chances))

    @property
    def fits_no_class(self) -> np.ndarray:
        return 1 - self.none < FAMILIAR

    def with_strangers(self, familiar: np.ndarray) -> Self:
        """Keep this share of each chance, [rows, 1 or likely], and give the rest to none."""
        chances = (self.chances * familiar).astype(self.chances.dtype)
        return self._replace(chances=chances, none=self.none + (self.chances - chances).sum(1))

    def shifted(self, shift: float | np.ndarray, labels: np.ndarray) -> Self:
        """Add `shift`, one number or one a row, to each label's log-odds of being wrong."""
        is_label = self.likely == labels[:, None]
        right, rivals = (
            (self.chances * each).sum(1, dtype=float) for each in (is_label, ~is_label)
        )
        total = right + np.exp(shift) * (rivals + self.none)
        # More wrong labels are no sign of more strangers, so the rivals take what none would gain.
        none = self.none * (np.exp(shift) / total).clip(max=np.where(rivals > 0, 1, np.inf))
        of_rivals = (1 - right / total - none).clip(0) / np.where(rivals > 0, rivals, 1)
        factors = np.where(is_label, 1 / total[:, None], of_rivals[:, None])
        return self._replace(chances=(factors * self.chances).astype(self.chances.dtype), none=none)

    def _best(self, scores: np.ndarray) -> np.ndarray:
        return np.take_along_axis(self.likely, scores.argmax(1, keepdims=True), 1)[:, 0]


def label_quality(beliefs: Beliefs, labels: np.ndarray, checked: np.ndarray) -> np.ndarray:
    """Return each label's chance, or at most a half if no classmate or person can vouch for it."""
    quality = beliefs.quality(labels)
    unproven = quality.clip(max=0.5) if beliefs.are_chances else 0.5
    return np.where(is_alone(labels) & ~checked, unproven, quality)


def probably_wrong(beliefs: Beliefs, labels: np.ndarray) -> np.ndarray:
    """Tell for each label whether it is more likely wrong than right."""
    quality = beliefs.quality(labels)
    if beliefs.are_chances:
        return quality < 0.5
    # Scores can't judge the only example of a class, since no classmate can vote for it.
    return ((quality < beliefs.chances.max(1)) | beliefs.fits_no_class) & ~is_alone(labels)


def flags(beliefs: Beliefs, labels: np.ndarray) -> np.ndarray:
    """Choose the labels that deserve a second look.

    They are the most doubtful ones, down to the place where the flags' expected F1 is greatest.
    People's mistakes often look nearly right, so the very top of the ranking needs little doubt. On
    a hard set every label has that much, so further down a label needs more.
    """
    flagged = probably_wrong(beliefs, labels)
    if not beliefs.are_chances:
        return flagged
    doubt = np.where(is_alone(labels), 0, 1 - beliefs.quality(labels))
    ranked = np.sort(doubt)[::-1]
    found = ranked.cumsum()
    # One more flag raises the F1 if its chance of being a hit is over half of that F1.
    half_of_best = (found / (np.arange(len(found)) + 1 + found[-1])).max()
    on_short_list = max(ranked[round(SHORT_LIST * (len(ranked) - 1))], SLIGHT_DOUBT)
    needed = min(max(half_of_best, LEAST_DOUBT), on_short_list)
    return flagged | (doubt > max(needed, STANDS_OUT * np.median(doubt)))


def suggestions(beliefs: Beliefs, labels: np.ndarray) -> np.ndarray:
    """Suggest the likeliest class for a label that is probably wrong, and else the label itself."""
    likeliest = beliefs.likeliest()
    return np.where(probably_wrong(beliefs, labels) & (likeliest >= 0), likeliest, labels)


def is_alone(labels: np.ndarray) -> np.ndarray:
    return np.bincount(labels)[labels] == 1

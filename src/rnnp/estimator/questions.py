"""Choosing which unlabelled rows to ask a person about: a varied start, then the least sure."""

from typing import NamedTuple, Self

import numpy as np
from sklearn.preprocessing import normalize

FIRST_VARIED = 6  # So many labels are spent on finding the classes.
SAMPLE = 600  # The varied questions are chosen among so many rows.


class Coverage(NamedTuple):
    """How well the labelled rows stand for a sample of the pile."""

    rows: np.ndarray  # [sample]
    likeness: np.ndarray  # [sample, sample]: cosines, from 0.
    covered: np.ndarray  # [sample]: each one's likeness to the nearest labelled row.

    @classmethod
    def of(cls, features: np.ndarray, rows: np.ndarray, labelled: np.ndarray) -> Self:
        """Compare the pile, which is in these `rows` of `features`, with the `labelled` rows."""
        rows = rows[:SAMPLE]
        pile = features[rows]
        mean, spread = pile.mean(0), pile.std(0)
        scale = np.hypot(spread, spread.mean()) if spread.any() else 1
        points = normalize((np.r_[pile, labelled] - mean).astype(float) / scale)
        likeness = (points @ points[: len(rows)].T).clip(0)
        return cls(rows, likeness[: len(rows)], likeness[len(rows) :].max(0, initial=0))

    def typical_and_varied(self, count: int) -> list[int]:
        """Choose rows that each stand for the most that no labelled or earlier one resembles."""
        # `unmet[row, candidate]` is how much better the candidate would cover the row.
        unmet, chosen = (self.likeness - self.covered[:, None]).clip(0), list[int]()
        gains = unmet.sum(0)
        for _ in range(min(count, len(self.rows))):
            chosen.append(best := int(gains.argmax()))
            nearer = np.flatnonzero(unmet[:, best])  # Only these rows become better covered.
            met = np.minimum(unmet[nearer], unmet[nearer, best, None])
            unmet[nearer] -= met
            gains -= met.sum(0)
            gains[best] = -np.inf
        return self.rows[chosen].tolist()


def varied_count(labels: int, classes: int) -> int:
    """Say how many of the next questions should look for classes, and not for mistakes."""
    return FIRST_VARIED - labels if classes > 1 else SAMPLE


def in_order_of_asking(
    chances: np.ndarray, pile: np.ndarray, originals: np.ndarray, examples: np.ndarray
) -> np.ndarray:
    """Order the pile's rows. `originals` are the first of their copies, in a random order."""
    is_copy = ~np.isin(np.arange(len(pile)), originals)
    order = np.lexsort((chances.max(1), is_copy))
    if (count := varied_count(len(examples), chances.shape[1])) <= 0 or not len(originals):
        return order
    varied = Coverage.of(pile, originals, examples).typical_and_varied(count)
    return np.r_[varied, order[~np.isin(order, varied)]]

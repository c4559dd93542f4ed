"""Choosing which unlabelled points to learn from, and which to ask a person about."""

from hashlib import blake2b
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from rnnp.nets.frame import directions
from rnnp.nets.kernel_ridge import KernelRidge, cosine_kernel

# Learning from a pile takes the cube of its size, and gains little beyond this many points.
MOST_LANDMARKS, LANDMARKS_PER_CLASS, MOST_CLASSES_TO_COUNT = 1500, 12, 250
MOST_EXAMPLES_TO_GAIN = 3000  # With more labels than this, a pile has nothing to add.
CANDIDATES = 600  # The most doubtful points, among which the first questions are chosen.
MOST_SPREAD = 100  # After so many questions, the rest are simply in order of doubt.
COPY = 0.995  # Points with a greater cosine than this are copies, so one answer settles both.
NOISE = 0.3  # The variance of a label about the kernel ridge's score.


def most_landmarks(examples: int, ways: int) -> int:
    """The most unlabelled rows that are learned from, beside so many examples and classes."""
    is_useful = examples <= MOST_EXAMPLES_TO_GAIN
    for_classes = LANDMARKS_PER_CLASS * min(ways, MOST_CLASSES_TO_COUNT)
    return max(MOST_LANDMARKS, for_classes) if is_useful else 0


def choose_landmarks(
    pile: np.ndarray, examples: np.ndarray, ways: int
) -> tuple[np.ndarray, np.ndarray]:
    """The rows to learn from, and each row's place among those, or -1.

    Rows are drawn by a hash of their values, so the draw doesn't depend on their order, and hardly
    changes when a few rows come or go. Copies count once, and a copy of an example not at all.
    """
    if not (most := most_landmarks(len(examples), ways)):
        return np.empty(0, int), np.full(len(pile), -1)
    keys, first, of_row = np.unique(_hashes(pile), return_index=True, return_inverse=True)
    chosen = np.flatnonzero(~np.isin(keys, _hashes(examples)))[:most]
    places = np.full(len(keys), -1)
    places[chosen] = np.arange(len(chosen))
    return first[chosen], places[of_row]


def _hashes(rows: np.ndarray) -> np.ndarray:
    digests = b"".join(blake2b(row, digest_size=8).digest() for row in rows)
    return np.frombuffer(digests, "<u8")


def doubt_of(logits: Tensor) -> Tensor:
    """[points]: 1 minus the lead of each point's likeliest class over the next."""
    best, second = torch.nn.functional.pad(logits.softmax(-1), (0, 1)).topk(2).values.T
    return 1 - best + second


class Questions(NamedTuple):
    """What it takes to put a pile in the order in which its labels would teach the most."""

    order: np.ndarray  # [pile]: its rows, the most doubtful first.
    doubt: Tensor  # [candidates]: of the first of those.
    points: Tensor  # [candidates, dim]

    @classmethod
    def of(cls, pile: Tensor, doubt: Tensor) -> Self:
        doubt, order = doubt.sort(descending=True, stable=True)
        return cls(order.numpy(), doubt[:CANDIDATES], pile[order[:CANDIDATES]])

    def first(self, count: int, points: Tensor, support: Tensor) -> np.ndarray:
        """The rows to ask about. `points` and `support` are in the space that the tester sees.

        Each is the doubtful point whose label would settle the most doubt about the others, given
        the supports and the questions before it. So a batch holds no two that are alike.
        """
        mean = support.mean(0)
        points, support = directions(points - mean), directions(support - mean)
        ones = torch.ones_like(support[:, :1])
        ridge = KernelRidge.fit(cosine_kernel(support @ support.T), NOISE * ones, ones)
        across = cosine_kernel(support @ points.T)
        cosines = points @ points.T
        is_copy = cosines > COPY
        covariance = cosine_kernel(cosines) - across.T @ ridge.dual(across)
        doubt = self.doubt.clone()
        chosen: list[int] = []
        for _ in range(min(count, len(points), MOST_SPREAD)):
            variance = covariance.diagonal() + NOISE
            gain = doubt * (covariance.square() @ doubt) / variance
            gain[chosen] = -1
            chosen.append(best := int(gain.argmax()))
            covariance -= covariance[best].outer(covariance[best] / variance[best])
            doubt[is_copy[best]] = 0
        return np.r_[self.order[chosen], np.delete(self.order, chosen)][:count]

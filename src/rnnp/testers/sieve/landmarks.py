"""A kernel ridge whose cost grows in proportion to the number of supports.

It describes a point by its own direction, and by its likeness to a fixed number of supports,
the *landmarks* (Nystrom's method). With `F` those descriptions of all the supports, and `P` the
penalty, the weights for some targets are `inverse(F'F + P) F' targets`.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import threshold

from rnnp.nets.frame import Centred, Normalised
from rnnp.nets.prototypes import TINY, squared_norms
from rnnp.nets.samples import turns
from rnnp.testers.sieve.calibration import Calibration, calibrate
from rnnp.testers.sieve.similarities import BANDWIDTH, RESOLUTION, UNDERFLOW

# These were chosen on development sets.
KERNEL_PENALTY, DIRECTION_PENALTY = 0.5, 2.0
# Added to the penalty, as a share of each column's sum of squares, since float32 rounds those sums.
JITTER = 1e-4
NEGLIGIBLE = 1e-3  # Smaller targets are left out, which makes the rest sparse.
STRIP = 384  # The columns of `F'F` that are summed at a time.


class Landmarks(NamedTuple):
    """Describes any point by its direction and its likeness to each landmark."""

    normalised: Normalised
    centred: Centred
    points: Tensor  # [landmarks, dim], centred.
    bandwidth: float
    mean: Tensor  # [dim + landmarks]: the mean description, which is taken off.

    @classmethod
    def of(cls, points: Tensor) -> tuple[Self, Tensor]:
        """Make landmarks of [landmarks, dim], and return the kernel between them too."""
        present = torch.ones_like(points[:, :1])
        normalised, directions = Normalised.fit(points, present)
        centred, points = Centred.fit(points, present)
        # In float32, rounding could leave a kernel that is not positive definite.
        distances = _distances(points.double(), points.double())
        spacing = (distances + torch.eye(len(points)) * distances.max()).amin(1).mean()
        bandwidth = BANDWIDTH * math.sqrt(spacing + RESOLUTION)
        kernel = _kernel(distances, bandwidth).float()
        mean = torch.cat([directions.float().mean(0), kernel.mean(0)])
        return cls(normalised, centred, points.float(), bandwidth, mean), kernel

    def __call__(self, points: Tensor) -> Tensor:
        """[points, dim] to [points, dim + landmarks], in float32."""
        kernel = _kernel(_distances(self.centred(points).float(), self.points), self.bandwidth)
        return torch.cat([self.normalised(points).float(), kernel], 1).sub_(self.mean)


class LinearHead(NamedTuple):
    """Gives the logits of any points."""

    landmarks: Landmarks
    weights: Tensor  # [dim + landmarks, ways]
    calibration: Calibration

    def __call__(self, points: Tensor) -> Tensor:
        return self.calibration(self.landmarks(points) @ self.weights)


class LandmarkRidge:
    """The part of the ridge that doesn't depend on the targets, so that it can serve several."""

    def __init__(self, support: Tensor, landmarks: Tensor, sample: Tensor) -> None:
        """`support` is [supports, dim]. The others hold the numbers of some of its rows.

        The `sample` is for calibrating. It can't be the landmarks, since even when they are held
        out, they score up to twice as high as other points.
        """
        self.landmark_rows, self.sample = landmarks, sample
        self.landmarks, kernel = Landmarks.of(support[landmarks])
        # Half precision is enough for these, and they are the largest array.
        self.described = torch.empty(len(support), len(self.landmarks.mean), dtype=torch.float16)
        for rows in turns(len(support)):
            self.described[rows] = self.landmarks(support[rows])
        penalty = DIRECTION_PENALTY * torch.eye(support.shape[1]), KERNEL_PENALTY * kernel
        matrix = torch.block_diag(*penalty)
        for described in self._in_turns():
            for start in range(0, len(matrix), STRIP):  # Cholesky reads only the lower triangle.
                below = described[:, start:]
                matrix[start:, start : start + STRIP].addmm_(below.T, below[:, :STRIP])
        matrix.diagonal().mul_(1 + JITTER)
        self.factor = torch.linalg.cholesky(matrix.double()).float()
        whiten = partial(torch.linalg.solve_triangular, self.factor, upper=False)
        # [supports, 1]: each support's share in its own scores.
        self.leverage = torch.cat([squared_norms(whiten(each.T).T) for each in self._in_turns()])
        self.leverage = self.leverage.clamp_max(1 - RESOLUTION).unsqueeze(1)

    def fit(self, targets: Tensor, for_supports: bool = False) -> LinearHead:
        """Fit the targets, [supports, ways], and calibrate on the sample's held-out scores."""
        sums = torch.zeros(targets.shape[1], len(self.factor))
        for rows, described in zip(turns(len(targets)), self._in_turns(), strict=True):
            sums.addmm_(_without_negligible(targets[rows]).to_sparse().T, described)
        sums -= self._shares(targets).outer(sums.sum(0))
        weights = torch.cholesky_solve(sums.T, self.factor)
        lengths = (sums.T * weights).sum(0).clamp_min(TINY).sqrt()
        scores = self.held_out(weights, targets, self.sample)
        sizes, targets = targets.sum(0).float(), targets[self.sample].float()
        calibration = calibrate(scores, targets, lengths, sizes, for_supports)
        return LinearHead(self.landmarks, weights, calibration)

    def held_out(self, weights: Tensor, targets: Tensor, rows: Tensor) -> Tensor:
        """[rows, ways]: the scores of some supports, each as if the fit had not seen it."""
        scores, shares = torch.empty(len(rows), targets.shape[1]), self._shares(targets)
        for turn in turns(len(rows)):
            own, seen = self.leverage[rows[turn]], _without_negligible(targets[rows[turn]])
            seen.addr_(seen.sum(1), shares, alpha=-1)
            scores[turn] = (self.described[rows[turn]].float() @ weights - own * seen) / (1 - own)
        return scores

    def _shares(self, targets: Tensor) -> Tensor:
        """[ways]: each class's share of the landmarks, which is taken off its targets.

        The descriptions average zero over the landmarks, so no weights could fit that part, and
        the attempt would fill a dominant class's scores with noise.
        """
        sizes = targets[self.landmark_rows].sum(0).float()
        return sizes / sizes.sum()

    def _in_turns(self) -> Iterator[Tensor]:
        return (self.described[rows].float() for rows in turns(len(self.described)))


def _without_negligible(targets: Tensor) -> Tensor:
    return threshold(targets.float(), NEGLIGIBLE, 0)


def _distances(points: Tensor, others: Tensor) -> Tensor:
    distances = torch.addmm(squared_norms(others), points, others.T, alpha=-2)
    return distances.add_(squared_norms(points).unsqueeze(1)).clamp_min_(0)


def _kernel(distances: Tensor, bandwidth: float) -> Tensor:
    return distances.div_(-bandwidth).clamp_min_(UNDERFLOW).exp_()

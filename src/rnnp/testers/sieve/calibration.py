"""Turning a ridge's scores into logits, as held-out supports bear them out."""

import math
from typing import NamedTuple

import torch
from scipy.optimize import minimize_scalar
from torch import Tensor

from rnnp.nets.prototypes import or_one

# These were chosen on development sets.
KNEE = 0.25  # Above this share of a usual best score, a logit grows only as a logarithm does.
SHARPNESS, USUAL_SHARPNESS = (0.1, 30.0), 6.0  # Its range, and its value if nothing can tell.
LARGE_SHARES = 1, 0.16, 0.08, 0.04, 0.02, 0.01  # From which share on a class counts as large.
BY_SIZE = 0.3  # A class counts with this power of its size.
RATES = torch.tensor([0.005, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6])
# This share of the mistakes name a class that the support resembles, by logits so much blunter.
LOOKALIKES, BLUNTNESS = 0.5, 0.4
LIKELIEST = 4  # A support's smaller targets weigh too little to count.


class Calibration(NamedTuple):
    """The logits are `sharpness * asinh(scale * scores)`."""

    scale: Tensor  # [ways]
    sharpness: float
    rate: float  # The share of the targets that seem to be mistakes.

    def __call__(self, scores: Tensor) -> Tensor:
        return self.sharpness * (self.scale * scores).asinh()


def mistakes(logits: Tensor, classes: Tensor) -> Tensor:
    """The chance that a wrong label names each of `classes`, [points, any], given the `logits`."""
    by_looks = (BLUNTNESS * logits).softmax(1).gather(1, classes)
    return LOOKALIKES * by_looks + (1 - LOOKALIKES) / logits.shape[1]


def calibrate(scores: Tensor, targets: Tensor, lengths: Tensor, sizes: Tensor) -> Calibration:
    """The calibration under which held-out `scores` explain their `targets` best.

    Both are [points, ways]. `lengths` and `sizes` are [ways]: the length of each class's sum in
    the ridge's own metric, and its number of supports.

    Dividing a score by its class's length gives a small class as good a chance as a large one.
    But a member's score then falls with the root of its class's share of the supports, until small
    classes outscore it by chance. So for large classes, the scale makes up for that fall.
    """
    weights, classes = targets.topk(min(LIKELIEST, len(sizes)))
    # The only support of a class can't be held out of it.
    weights = weights * ((sizes > 1.5) * sizes**BY_SIZE / or_one(targets.sum(0)))[classes]
    weights *= len(weights) / or_one(weights.sum())
    fits = []
    for large in LARGE_SHARES:
        scale = (sizes / sizes.sum() / large).clamp_min(1).sqrt() / lengths
        scale /= KNEE * or_one((scale * scores).amax(1).mean())
        loss, sharpness, rate = _sharpen((scale * scores).asinh(), classes, weights)
        fits.append((loss, Calibration(scale, sharpness, rate)))
    return min(fits, key=lambda fit: fit[0])[1]


def _sharpen(logits: Tensor, classes: Tensor, weights: Tensor) -> tuple[float, float, float]:
    """The least cross-entropy of the weighted `classes`, and its sharpness and rate."""
    rates = RATES[:, None, None]

    def losses(log_sharpness: float) -> Tensor:
        sharpened = math.exp(log_sharpness) * logits
        chances = sharpened.softmax(1).gather(1, classes)
        likelihood = (1 - rates) * chances + rates * mistakes(sharpened, classes)
        prior = (log_sharpness - math.log(USUAL_SHARPNESS)) ** 2
        return prior - (weights * likelihood.log()).sum((1, 2))

    bounds, precision = [math.log(each) for each in SHARPNESS], {"xatol": 0.01}
    best = minimize_scalar(lambda x: float(losses(x).min()), bounds=bounds, options=precision)
    return best.fun, math.exp(best.x), float(RATES[losses(best.x).argmin()])

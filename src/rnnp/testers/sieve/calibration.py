"""Turning a ridge's scores into logits, as held-out supports bear them out."""

import math
from itertools import product
from typing import NamedTuple

import torch
from scipy.optimize import minimize_scalar
from torch import Tensor

from rnnp.nets.prototypes import or_one

# These were chosen on development sets.
KNEE = 0.25  # Above this share of a usual best score, a logit grows only as a logarithm does.
SHARPNESS, USUAL_SHARPNESS = (0.1, 30.0), 6.0  # Its range, and its value if nothing can tell.
# A class is boosted if it has more than one of these shares of the supports. Each is tried.
LARGE_SHARES = torch.tensor([1, 0.16, 0.08, 0.04, 0.02, 0.01])
# If a class has more than this share of the supports, each of these intercepts is tried.
DOMINANT, INTERCEPTS = 0.55, torch.tensor([0, 0.1, 0.2, 0.4, 0.7])
BY_SIZE = 0.3  # In calibrating, a class counts with this power of its size.
# The shares of wrong labels that are tried.
RATES = torch.tensor([0.005, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6])
# Overlap can look just like mistakes, so a higher rate costs more. The cost fades as a class grows
# dominant, where it would hide real mistakes.
RATE_PENALTY = 10
# This share of the mistakes name a class that the support resembles. The logits, multiplied by
# the second number, say which.
LOOKALIKES, BLUNTNESS = 0.5, 0.4
LIKELIEST = 4  # Only so many of a support's targets count, since the rest weigh too little.


class Calibration(NamedTuple):
    """The logits are `sharpness * asinh(scale * (scores + intercept))`."""

    intercept: Tensor  # [ways]
    scale: Tensor  # [ways]
    sharpness: float
    rate: float  # The share of the targets that seem to be mistakes.

    def __call__(self, scores: Tensor) -> Tensor:
        return self.sharpness * (self.scale * (scores + self.intercept)).asinh()


def mistakes(logits: Tensor, classes: Tensor) -> Tensor:
    """The chance that a wrong label names each of `classes`, [points, any], given the `logits`."""
    by_looks = (BLUNTNESS * logits).softmax(1).gather(1, classes)
    return LOOKALIKES * by_looks + (1 - LOOKALIKES) / logits.shape[1]


def calibrate(
    scores: Tensor, targets: Tensor, lengths: Tensor, sizes: Tensor, for_supports: bool
) -> Calibration:
    """The calibration under which held-out `scores` explain their `targets` best.

    Both are [points, ways]. `lengths` and `sizes` are [ways]: the length of each class's summed
    descriptions, as the ridge measures it, and the class's number of supports. The logits will
    judge labels if they are `for_supports`, and else answer queries.
    """
    shares, fits = sizes / sizes.sum(), []
    # A dominant class's mistakes may be a large part of a small class. If that counted for more
    # than its size, they would pass for its members.
    by_size = 1 if for_supports and shares.max() > DOMINANT else BY_SIZE
    penalty = RATE_PENALTY * min(1, 2 * (1 - float(shares.max())))
    weights, classes = targets.topk(min(LIKELIEST, len(sizes)))
    # The only support of a class can't be held out of it.
    weights = weights * ((sizes > 1.5) * sizes**by_size / or_one(targets.sum(0)))[classes]
    weights *= len(weights) / or_one(weights.sum())
    for boost, intercept in product(_boosts(shares), _intercepts(shares)):
        scale = boost / lengths
        scale /= KNEE * or_one((scale * (scores + intercept)).amax(1).mean())
        shape = Calibration(intercept, scale, sharpness=1, rate=0)
        loss, sharpness, rate = _sharpen(shape(scores), classes, weights, penalty)
        fits.append((loss, shape._replace(sharpness=sharpness, rate=rate)))
    return min(fits, key=lambda fit: fit[0])[1]


def _boosts(shares: Tensor) -> Tensor:
    """[choices, ways]: the factors to try on the scores of large classes.

    Dividing a score by its class's length gives a small class as good a chance as a large one.
    But a member's score then falls with the root of its class's share of the supports, until small
    classes outscore it by chance. These factors make up for that fall.
    """
    large = LARGE_SHARES.clamp(shares[shares > 0].min(), shares.max()).unique()
    return (shares / large[:, None]).clamp_min(1).sqrt()


def _intercepts(shares: Tensor) -> Tensor:
    """[choices, ways]: the head starts to try for a class that holds most of the supports.

    Its members lie about the mean of all, where every score is zero, so no factor can help them.
    """
    return (INTERCEPTS if shares.max() > DOMINANT else torch.zeros(1)).outer(shares - shares.mean())


def _sharpen(
    logits: Tensor, classes: Tensor, weights: Tensor, penalty: float
) -> tuple[float, float, float]:
    """Find the sharpness and the rate that explain the targets best. Their loss comes first.

    `classes` and `weights` are [points, any]: each point's targets, and how much each counts.
    """
    rates = RATES[:, None, None]

    def losses(log_sharpness: float) -> Tensor:
        sharpened = math.exp(log_sharpness) * logits
        chances = sharpened.softmax(1).gather(1, classes)
        likelihood = (1 - rates) * chances + rates * mistakes(sharpened, classes)
        prior = (log_sharpness - math.log(USUAL_SHARPNESS)) ** 2 + penalty * RATES
        return prior - (weights * likelihood.log()).sum((1, 2))

    bounds, precision = [math.log(each) for each in SHARPNESS], {"xatol": 0.01}
    best = minimize_scalar(lambda x: float(losses(x).min()), bounds=bounds, options=precision)
    return best.fun, math.exp(best.x), float(RATES[losses(best.x).argmin()])

"""How many photos are probably still wrong: the sum of the beliefs' doubts.

The doubts of guesses are shifted by how the latest guesses fared. Those of labels already are, by
the checks, since the classifier does that for every command.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtri

from rnnp.estimator.beliefs import log_odds, shift_deviation, surprise
from rnnp.photos.labelling.advice import Advice

HALF_LIFE = 30  # A trial counts half after so many more, since the classifier has changed.
# The range is meant to hold the truth nine times in ten. It allows for luck, and for the error of
# the shift.
DEVIATIONS = float(ndtri(0.95))


class Trial(NamedTuple):
    """A guess that a person then answered."""

    chance: float
    was_right: bool


class Estimate(NamedTuple):
    """Numbers of photos."""

    wrong: float
    low: float
    high: float
    is_least: bool  # Whether it misses wrong labels that look right, as nobody has checked any.


def estimate_wrong(
    advice: Advice,
    pile: np.ndarray,
    weights: np.ndarray,
    trials: Sequence[Trial],
    unchecked: Sequence[int] | np.ndarray = (),
) -> Estimate:
    """Count the wrong guesses in the rows `pile`, and the wrong labels in the rows `unchecked`.

    Each row of `pile` stands for `weights` photos. `trials` have the oldest first.
    """
    chances, were_right = np.array(trials, float).reshape(-1, 2)[::-1].T
    tried, recency = log_odds(1 - chances), 0.5 ** (np.arange(len(trials)) / HALF_LIFE)
    shift = surprise(tried, 1 - were_right, recency)
    error = DEVIATIONS * shift_deviation(tried + shift, recency)
    odds = np.r_[log_odds(advice.wrong[pile]) + shift, log_odds(advice.wrong[[*unchecked]])]
    weights = np.r_[weights, np.ones(len(unchecked))]
    middle, low, high = (weights @ expit(odds + error * side) for side in (0, -1, 1))
    by_luck = DEVIATIONS * np.sqrt(weights @ (expit(odds) * expit(-odds)))
    low, high = middle - np.hypot(middle - low, by_luck), middle + np.hypot(high - middle, by_luck)
    is_least = len(unchecked) > 0 and not advice.has_trials
    return Estimate(float(middle), float(max(low, 0)), float(min(high, weights.sum())), is_least)

"""Choosing the confidence from which answers are sure, so that few of the sure ones are wrong.

This is Learn then Test (Angelopoulos et al., 2021). The threshold is lowered for as long as an
exact binomial test shows that the error above it is within the bound.

Every answer of the sample counts in that error, since leaving some out would change the mix. But
the answers of a group, such as a burst or one user's requests, may all be right or wrong together.
So the test takes the error as measured on fewer trials, as many as `effective_sizes` gives.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import betainc
from torch import Tensor

from rnnp.defaults import FAMILIAR
from rnnp.errors import InputError
from rnnp.nets.samples import count_earlier

RISK = 0.05  # The chance that a sample is so lucky that the promise made from it is false.
STARTS = 3  # One early mistake ends a run of tests, so several runs share that risk.
ROUNDING = 1e-3  # How far another machine may move a chance.
DROPPED = "Fitting again drops the promised error rate: calibrate the new model to make another."
OUTDATED = (
    "This model no longer answers as it did when it was saved, since its tester has changed. That "
    "drops the promised error rate: calibrate it again."
)


class Promise(NamedTuple):
    """Of the answers with a confidence of `threshold` or more, at most `max_error` are wrong."""

    max_error: float
    threshold: float
    sample_size: int  # How many independent answers the sample is worth.
    share_answered: float  # The share of the sample that reached the threshold.

    def __str__(self) -> str:
        return (
            f"At most {100 * self.max_error:g}% of the sure answers are wrong, 19 times in 20. "
            f"An answer is sure from a confidence of {self.threshold:.4f}, which "
            f"{self.share_answered:.0%} of the sample reached. The sample is worth "
            f"{self.sample_size:,} independent answers."
        )


def sureness(confidences: Tensor, familiarity: Tensor) -> Tensor:
    """Return each answer's confidence, from [rows, classes]. It is 0 if the row fits no class."""
    return confidences.amax(1) * (familiarity >= FAMILIAR)


def fewest_rows(max_error: float, risk: float = RISK) -> int:
    """Return how many answers, all of them right, it takes to show that the error is so low."""
    return math.ceil(math.log(risk) / math.log1p(-max_error))


def errors_by_threshold(
    confidence: np.ndarray, is_wrong: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return falling thresholds, how many answers reach each, and how many of those are wrong.

    Each lies halfway between two answers' `sureness`, so that rounding moves neither across it.
    The last lies just under the least sure answer, since nothing is known of those below.
    """
    order = np.argsort(-confidence)
    ranked = np.pad(confidence[order], (0, 1))
    last = np.flatnonzero(ranked[:-1] > ranked[1:])
    above, below = ranked[last], ranked[last + 1]
    below = np.where(below > 0, below, above * (1 - ROUNDING))
    thresholds = np.maximum((above + below) / 2, np.nextafter(below, above))
    return thresholds, last + 1, is_wrong[order].cumsum()[last]


def effective_sizes(groups: np.ndarray) -> np.ndarray:
    """Return how many independent rows the first 1, 2, ... rows are worth (Kish, 1965).

    This assumes the worst, that a group's rows all share one outcome. Groups of equal size then
    count once each, and groups of unequal size for less.
    """
    return np.arange(1, len(groups) + 1) ** 2 / (2 * count_earlier(groups) + 1).cumsum()


def choose_promise(
    confidence: np.ndarray, is_wrong: np.ndarray, max_error: float, groups: np.ndarray | None = None
) -> Promise:
    """Find the lowest threshold that a random sample of answers supports, or refuse the sample.

    Answers that may depend on each other share a number in `groups`.
    """
    rows, needed = len(confidence), fewest_rows(max_error)
    worth = effective_sizes(np.arange(rows) if groups is None else groups[np.argsort(-confidence)])
    size = int(worth.max(initial=0))
    sample = f"sample of {rows:,}"
    if size < rows:
        sample += f", worth {size:,} since copies, bursts and groups count at most once each,"
    if size < needed:
        raise InputError(
            f"A {sample} is too small to show an error of at most {100 * max_error:g}%. "
            f"That takes {needed:,} if every answer is right, and usually several times as many: "
            "check more, or allow more error. What the model was fitted on does not count."
        )
    thresholds, answered, wrong = errors_by_threshold(confidence, is_wrong)
    trials = worth[answered - 1]
    failures = wrong * (trials / answered)
    # This is the binomial chance of so few failures, for counts that need not be whole.
    chances = betainc(trials - failures, failures + 1, 1 - max_error)
    first = min(fewest_rows(max_error, RISK / STARTS), size)
    starts = np.geomspace(first, size, STARTS, endpoint=False).round()
    # A run that reaches the start of the next one hands its share of the risk on to it.
    started = np.searchsorted(starts, np.maximum.accumulate(worth)[answered - 1], "right")
    new_risks = RISK / STARTS * np.diff(started, prepend=0)
    risk, passed = 0.0, None
    for place, chance in enumerate(chances):
        risk += new_risks[place]
        if risk and chance <= risk:
            passed = place
        else:
            risk = 0.0
    if passed is None:
        raise InputError(
            f"This {sample} can't show an error of at most {100 * max_error:g}% at any "
            "confidence, since too few of its surest answers are right: teach the model more "
            "examples, check a larger sample, or allow more error."
        )
    return Promise(max_error, float(thresholds[passed]), size, float(answered[passed] / rows))

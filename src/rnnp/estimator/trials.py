"""Learning from people's checks how far to trust the labels that nobody has checked.

A *trial* is a label that a person checked, and then confirmed or overturned.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit

from rnnp.estimator.beliefs import Beliefs
from rnnp.estimator.groups import Supports, judge_in_groups
from rnnp.estimator.judge import Judge

# A tester's doubt allows for mistakes that look right, which no features can count. This shift of
# its log-odds takes them out, until checks show that there are some.
UNSEEN_MISTAKES = -0.35
SHIFT_VARIANCE = 2  # How far the log-odds of a mistake are expected to be off, before any trial.
LEAST_CHANCE = 1e-4  # Chances are kept this far from 0 and 1, so that no one check counts too much.


def trials_among(originals: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Keep the original labels of the checks that say something of other labels. The rest get -1.

    `originals` has the label that each example, and then each stranger, had before a check, or -1.
    A class that lost or gained half of its examples was redefined, and that is no mistake. If no
    label was confirmed, the person may have listed only the wrong ones.
    """
    none = labels.max() + 1
    now = np.pad(labels, (0, len(originals) - len(labels)), constant_values=none)
    then = np.where(originals >= 0, originals, now)
    is_moved = then != now
    lost_half, gained_half = (
        2 * np.bincount(each, is_moved, none + 1) >= np.bincount(each, minlength=none + 1)
        for each in (then, now)
    )
    is_trial = (originals >= 0) & ~lost_half[then] & ~(gained_half[now] & (now < none))
    return np.where(is_trial & (is_trial & ~is_moved).any(), originals, -1)


def shift_of_doubt(
    beliefs: Beliefs, examples: Supports, strangers: np.ndarray, originals: np.ndarray, judge: Judge
) -> float:
    """Calibrate the beliefs: return what to add to each label's log-odds of being wrong.

    If there were trials, the labels are judged once more as they were before. The outcomes show
    how far those chances were off, and so how many of the unchecked labels must be wrong.
    """
    labels, unchecked = examples.labels, np.flatnonzero(~examples.checked)
    originals = trials_among(originals, labels)
    if not ((originals >= 0).any() and len(unchecked)):
        return UNSEEN_MISTAKES
    own, of_strangers = np.split(originals, [len(labels)])
    then, is_trial = np.where(own >= 0, own, labels), own >= 0
    expelled = np.ones(np.count_nonzero(of_strangers >= 0), bool)
    unmended = Supports.of(
        np.r_[examples.features, strangers[of_strangers >= 0]],
        np.r_[then, of_strangers[of_strangers >= 0]],
        np.r_[examples.checked & ~is_trial, ~expelled],
        np.r_[examples.groups, examples.groups.max() + expelled.cumsum()],
    )
    odds = _log_odds(1 - judge_in_groups(unmended, judge)[2].quality(unmended.labels))
    is_trial, was_wrong = np.r_[is_trial, expelled], np.r_[then != labels, expelled]
    odds += UNSEEN_MISTAKES + _surprise(odds[is_trial] + UNSEEN_MISTAKES, was_wrong[is_trial])
    wrong, now = expit(odds[unchecked]).sum(), _log_odds(1 - beliefs.quality(labels)[unchecked])
    return _solved(lambda shift: expit(now + shift).sum() - wrong)


def _surprise(odds: np.ndarray, were_wrong: np.ndarray) -> float:
    """Find the shift of the trials' log-odds of being wrong that explains their outcomes best.

    It doesn't matter that the doubtful ones are tried first. But most labels are right, so if
    unexpected mistakes outnumber the confirmations, people have left most confirmations out.
    """
    best = _solved(lambda shift: np.sum(were_wrong - expit(odds + shift)) - shift / SHIFT_VARIANCE)
    confirmed, unexpected = np.sum(~were_wrong), np.sum(were_wrong - expit(odds))
    return best * confirmed / max(confirmed, unexpected)


def _solved(excess: Callable[[float], float]) -> float:
    """Find the shift of some log-odds at which `excess` is zero."""
    return brentq(excess, -99, 99)


def _log_odds(chances: np.ndarray) -> np.ndarray:
    return logit(chances.astype(float).clip(LEAST_CHANCE, 1 - LEAST_CHANCE))

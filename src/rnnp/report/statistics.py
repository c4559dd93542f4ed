"""Paired tests over episodes. Friedman's and Nemenyi's follow Demšar (JMLR 2006)."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import stats
from scipy.special import stdtr

from rnnp.report.cells import Number
from rnnp.results import half_width, rounded

LEVEL = 0.05


def estimate(scores: np.ndarray, style: str = ".2f") -> Number:
    """Average `scores` [seeds, episodes], with an interval over episodes and an sd over seeds."""
    episodes, seeds = scores.mean(0, dtype=np.float64), np.nanmean(scores, 1, dtype=np.float64)
    sd = rounded(seeds.std(ddof=1)) if len(scores) > 1 else None
    return Number(round(float(np.nanmean(episodes)), 6), half_width(episodes), sd, style)


def average(conditions: Sequence[np.ndarray]) -> np.ndarray:
    """Average several conditions' scores, each [seeds, episodes], episode by episode.

    The n-th episode has the same images under each, so an interval must count it as one draw.
    """
    if len({len(scores) for scores in conditions}) > 1:  # Some conditions have fewer seeds.
        conditions = [scores.mean(0, keepdims=True) for scores in conditions]
    return np.array(conditions, np.float64).mean(0)


def paired_p_value(differences: np.ndarray) -> float:
    """Test whether the mean of `differences` [episodes] is zero, with a two-sided t-test."""
    # Digits after the fourth are only rounding error.
    differences = differences[~np.isnan(differences)].astype(np.float64).round(4)
    if np.allclose(differences, differences[:1]):
        # A t-test needs a spread, so give the chance that every episode falls on the same side.
        return 0.5 ** (len(differences) - 1) if differences.any() else 1.0
    t = differences.mean() / differences.std(ddof=1) * math.sqrt(len(differences))
    return float(2 * stdtr(len(differences) - 1, -abs(t)))


def holm(p_values: Sequence[float]) -> list[float]:
    """Apply Holm's correction: scale the i-th smallest of m by m - i + 1, keeping their order."""
    order = np.argsort(p_values)
    corrected = np.empty(len(order))
    scaled = np.asarray(p_values)[order] * np.arange(len(order), 0, -1)
    corrected[order] = np.maximum.accumulate(scaled).clip(max=1)
    return corrected.tolist()


def rank(scores: np.ndarray) -> np.ndarray:
    """Rank `scores` [methods, episodes] within each episode. 1 is best, and ties share a rank."""
    return stats.rankdata(-scores, axis=0)


def friedman_p_value(ranks: np.ndarray) -> float:
    """Test whether all methods in `ranks` [methods, episodes] rank alike, allowing for ties."""
    if (ranks == ranks[0]).all():
        return 1.0
    if len(ranks) > 2:
        return float(stats.friedmanchisquare(*ranks).pvalue)
    # SciPy's test needs three methods. For two, Friedman's test just compares their wins.
    return float(stats.chisquare((ranks == 1).sum(1)).pvalue)


def critical_difference(methods: int, episodes: int) -> float:
    """Return Nemenyi's least significant gap in mean rank, q sqrt(k (k + 1) / 12 N)."""
    q = stats.studentized_range.ppf(1 - LEVEL, methods, np.inf)
    return float(q * math.sqrt(methods * (methods + 1) / (12 * episodes)))


def cliques(mean_ranks: np.ndarray, difference: float) -> list[tuple[int, int]]:
    """Find the first and last index of each longest run of sorted ranks within `difference`."""
    runs: list[tuple[int, int]] = []
    for first, start in enumerate(mean_ranks):
        last = int(np.searchsorted(mean_ranks, start + difference)) - 1
        if last > first and (not runs or last > runs[-1][1]):
            runs.append((first, last))
    return runs

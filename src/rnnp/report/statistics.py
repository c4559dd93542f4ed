"""Paired tests over episodes. Friedman's and Nemenyi's follow Demšar (JMLR 2006)."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import special  # scipy.stats takes several times as long to import.

LEVEL = 0.05


def paired_p_value(differences: np.ndarray) -> float:
    """The two-sided t-test that the mean of `differences` [episodes] is zero."""
    error = differences.std(ddof=1) / math.sqrt(len(differences))
    if error == 0:
        # No spread to judge by: the chance that every episode falls on the same side.
        return 0.5 ** (len(differences) - 1) if differences.any() else 1.0
    return float(2 * special.stdtr(len(differences) - 1, -abs(differences.mean() / error)))


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's correction: the i-th smallest of m is scaled by m - i + 1, keeping their order."""
    order = np.argsort(p_values)
    corrected = np.empty(len(order))
    scaled = np.asarray(p_values)[order] * np.arange(len(order), 0, -1)
    corrected[order] = np.maximum.accumulate(scaled).clip(max=1)
    return corrected.tolist()


def rank(scores: np.ndarray) -> np.ndarray:
    """Ranks within each episode of `scores` [methods, episodes]: 1 is best, and ties share."""
    return np.stack([(scores > own).sum(0) + ((scores == own).sum(0) + 1) / 2 for own in scores])


def friedman_p_value(ranks: np.ndarray) -> float:
    """The test that all methods in `ranks` [methods, episodes] rank alike, allowing for ties."""
    methods = len(ranks)
    centred = ranks - (methods + 1) / 2
    if not centred.any():
        return 1.0
    statistic = (methods - 1) * (centred.sum(1) ** 2).sum() / (centred**2).sum()
    return float(special.chdtrc(methods - 1, statistic))


def critical_difference(methods: int, episodes: int) -> float:
    """Nemenyi's least significant gap in mean rank, q sqrt(k (k + 1) / 12 N).

    q is the 95% point of the range of k standard normals, whose distribution is
    P(range < q) = k ∫ φ(z) (Φ(z + q) - Φ(z))^(k - 1) dz.
    """
    z = np.linspace(-8, 8, 321)
    density = np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi)
    low, high = 0.0, 16.0
    for _ in range(40):
        q = (low + high) / 2
        inside = (special.ndtr(z + q) - special.ndtr(z)) ** (methods - 1)
        too_small = methods * np.trapezoid(density * inside, z) < 1 - LEVEL
        low, high = (q, high) if too_small else (low, q)
    return low * math.sqrt(methods * (methods + 1) / (12 * episodes))


def cliques(mean_ranks: np.ndarray, difference: float) -> list[tuple[int, int]]:
    """The first and last index of each longest run of ascending ranks within `difference`."""
    runs: list[tuple[int, int]] = []
    for first, start in enumerate(mean_ranks):
        last = int(np.searchsorted(mean_ranks, start + difference)) - 1
        if last > first and (not runs or last > runs[-1][1]):
            runs.append((first, last))
    return runs

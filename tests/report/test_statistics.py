import numpy as np
import pytest
from scipy.stats import chi2

from rnnp.report import statistics


def test_ranks_put_the_best_first_and_share_ties():
    scores = np.array([[90, 50], [70, 50], [80, 60]])
    assert statistics.rank(scores).tolist() == [[1, 2.5], [3, 2.5], [2, 1]]


def test_the_paired_test_matches_a_table_of_t():
    # Mean 4.303 and standard error 1: the 5% point for 2 degrees of freedom.
    differences = 4.303 + 3**0.5 * np.array([-1, 0, 1])
    assert statistics.paired_p_value(differences) == pytest.approx(0.05, abs=1e-4)


@pytest.mark.parametrize("methods", [2, 3, 7])
def test_friedmans_test_follows_its_formula_with_ties(methods):
    ranks = statistics.rank(np.random.default_rng(methods).integers(0, 4, (methods, 30)))
    centred = ranks - (methods + 1) / 2
    statistic = (methods - 1) * (centred.sum(1) ** 2).sum() / (centred**2).sum()
    assert statistics.friedman_p_value(ranks) == pytest.approx(chi2.sf(statistic, methods - 1))


def test_equal_scores_show_no_difference():
    assert statistics.paired_p_value(np.zeros(10)) == 1
    assert statistics.friedman_p_value(statistics.rank(np.ones((3, 10)))) == 1


def test_two_equal_gains_are_not_significant():
    assert statistics.paired_p_value(np.ones(2)) == 0.5


def test_holm_scales_each_p_value_and_keeps_their_order():
    assert statistics.holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])
    assert statistics.holm([0.6, 0.7]) == [1, 1]
    assert statistics.holm([]) == []


def test_the_critical_difference_is_the_papers():
    assert round(statistics.critical_difference(2, 1000), 3) == 0.062


@pytest.mark.parametrize(("methods", "q"), [(3, 2.343), (5, 2.728), (10, 3.164)])
def test_the_critical_difference_follows_demsars_table(methods, q):
    expected = q * (methods * (methods + 1) / (6 * 50)) ** 0.5
    assert statistics.critical_difference(methods, 50) == pytest.approx(expected, rel=1e-3)


def test_cliques_are_the_longest_runs_within_the_difference():
    assert statistics.cliques(np.array([1, 1.2, 1.4, 1.6, 3]), 0.5) == [(0, 2), (1, 3)]
    assert statistics.cliques(np.array([1, 2]), 0.5) == []

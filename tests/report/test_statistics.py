import numpy as np
import pytest
from scipy import stats

from rnnp.report import statistics


@pytest.mark.parametrize("seed", range(5))
def test_the_tests_agree_with_scipy_on_tied_scores(seed):
    rng = np.random.default_rng(seed)
    scores = rng.integers(0, 6, (3 + seed, 30)).astype(float)
    ranks = statistics.rank(scores)
    assert np.array_equal(ranks, stats.rankdata(-scores, axis=0))
    assert statistics.friedman_p_value(ranks) == pytest.approx(
        stats.friedmanchisquare(*scores).pvalue
    )
    assert statistics.paired_p_value(scores[0] - scores[1]) == pytest.approx(
        stats.ttest_rel(scores[0], scores[1]).pvalue
    )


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


@pytest.mark.parametrize("methods", [3, 10, 13, 200])
def test_the_critical_difference_holds_for_any_number_of_methods(methods):
    q = stats.studentized_range.ppf(0.95, methods, np.inf) / 2**0.5
    expected = q * (methods * (methods + 1) / (6 * 50)) ** 0.5
    assert statistics.critical_difference(methods, 50) == pytest.approx(expected, rel=1e-6)


def test_cliques_are_the_longest_runs_within_the_difference():
    assert statistics.cliques(np.array([1, 1.2, 1.4, 1.6, 3]), 0.5) == [(0, 2), (1, 3)]
    assert statistics.cliques(np.array([1, 2]), 0.5) == []

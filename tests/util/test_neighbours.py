import numpy as np
import pytest

from rnnp.util import neighbours
from rnnp.util.neighbours import nearest_pairs, neighbourhoods


@pytest.mark.parametrize("size", [1, 2, 4, 40])
def test_a_small_search_is_exact(size):
    points = np.random.default_rng(size).normal(size=(size, 5))
    expected = set()
    for row, point in enumerate(points):
        order = np.argsort(-(points @ point) / np.linalg.norm(points, axis=1))
        expected |= {(min(row, other), max(row, other)) for other in order[1:4]}
    assert [*map(tuple, nearest_pairs(points, 3))] == sorted(expected)


def test_a_large_search_finds_the_copies_among_few_comparisons(monkeypatch):
    monkeypatch.setattr(neighbours, "MOST_COMPARED", 100)
    rng = np.random.default_rng(0)
    known = 2 + rng.normal(size=(1000, 32))
    copies = 3 * (known + rng.normal(0, 0.1, known.shape))
    parts = list(neighbourhoods(copies, known))
    assert sorted(np.concatenate([ours for ours, _ in parts])) == list(range(1000))
    assert max(len(theirs) for _, theirs in parts) <= 100
    assert sum(np.isin(ours, theirs).sum() for ours, theirs in parts) >= 990


@pytest.mark.parametrize("value", [0, 1])
def test_points_that_all_coincide_are_divided_too(monkeypatch, value):
    monkeypatch.setattr(neighbours, "MOST_COMPARED", 100)
    points = np.full((500, 4), value, np.float32)
    assert max(len(theirs) for _, theirs in neighbourhoods(points, points)) <= 100

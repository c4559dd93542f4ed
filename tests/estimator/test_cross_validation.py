from collections import Counter

import numpy as np
import pytest

from rnnp import FewShotClassifier
from rnnp.estimator import cross_validation
from rnnp.estimator.cross_validation import Scores, cross_validate
from support import blobs


def test_the_figures_of_a_small_table():
    found = Scores(Counter({("a", "a"): 6, ("a", "b"): 1, ("b", "b"): 2, ("b", "a"): 3}))
    assert found.accuracy == pytest.approx(8 / 12)
    assert found.recall == pytest.approx({"a": 6 / 7, "b": 2 / 5})
    assert found.confusions == [("b", "a", 3), ("a", "b", 1)]
    assert found.interval == pytest.approx((0.3906, 0.8619), abs=1e-4)


def test_with_few_examples_it_is_leave_one_out():
    features, labels = blobs(classes=3, per_class=3, noise=3)
    expected = Counter()
    for row in range(9):
        rest = np.arange(9) != row
        model = FewShotClassifier("nnp").fit(features[rest], labels[rest])
        expected[labels[row], model.predict(features[[row]])[0]] += 1
    found = cross_validate(FewShotClassifier("nnp").fit(features, labels))
    assert found.counts == expected
    assert found.accuracy < 1


def test_copies_cannot_answer_for_each_other():
    rng, things = np.random.default_rng(0), np.arange(160) // 4
    features = rng.normal(size=(40, 32))[things] + rng.normal(0, 0.01, (160, 32))
    model = FewShotClassifier("nearest_k")
    assert cross_validate(model.fit(features, things % 4)).accuracy > 0.9
    together = cross_validate(model.fit(features, things % 4, groups=things))
    assert (together.total, together.accuracy < 0.5) == (40, True)


def test_near_copies_are_held_out_together_by_default():
    features, labels = blobs(classes=4, per_class=10, noise=2)
    shots = features.repeat(4, 0) + np.random.default_rng(0).normal(0, 0.01, (160, 1))
    once, shaken = (FewShotClassifier("nearest_k") for _ in range(2))
    together = cross_validate(shaken.fit(shots, labels.repeat(4)))
    assert together.total == 40
    assert together.accuracy == cross_validate(once.fit(features, labels)).accuracy < 1


def test_the_order_of_the_files_does_not_matter():
    features, labels = blobs(classes=4, per_class=15, noise=3)
    order = np.random.default_rng(0).permutation(60)
    first = cross_validate(FewShotClassifier("nnp").fit(features, labels))
    assert first == cross_validate(FewShotClassifier("nnp").fit(features[order], labels[order]))


def test_only_a_class_given_twice_cannot_be_told_apart():
    features, labels = blobs(classes=3, per_class=40)
    labels[:40:2] = 3
    assert cross_validate(FewShotClassifier("nnp").fit(features, labels)).inseparable == [(0, 3)]


@pytest.mark.parametrize(
    ("table", "is_said"),
    [
        ([[3, 2], [2, 3]], False),  # Two wrong labels in each of two small classes give this too.
        ([[70, 30], [30, 70]], False),  # So do 30% of wrong labels, between any two classes.
        ([[0, 5], [0, 95]], False),  # A small class is outvoted, and the large one is never missed.
        ([[10, 10], [10, 10]], True),
    ],
)
def test_classes_are_called_inseparable_only_on_evidence(table, is_said):
    counts = Counter({(i, j): count for (i, j), count in np.ndenumerate(table)})
    assert bool(Scores(counts).inseparable) == is_said


def test_a_class_of_one_is_never_held_out_and_a_large_set_only_in_part(monkeypatch):
    features, labels = blobs(classes=2, per_class=50)
    assert cross_validate(FewShotClassifier("nnp").fit(features[49:51], labels[49:51])) is None
    assert cross_validate(FewShotClassifier("nnp").fit(features[:51], labels[:51])).sizes == {0: 50}
    monkeypatch.setattr(cross_validation, "ENOUGH_HELD_OUT", 30)
    assert cross_validate(FewShotClassifier("nnp").fit(features, labels)).sizes == {0: 26, 1: 24}

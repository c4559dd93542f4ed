"""Sieve in blocks, shrunk so that a small set needs several families and blocks."""

import numpy as np
import pytest
import torch
from sklearn.metrics import f1_score

from estimator_costs import generate
from rnnp import FewShotClassifier
from rnnp.episode import Task, as_labels
from rnnp.nets import samples
from rnnp.testers import Sieve
from rnnp.testers.sieve import blocks, landmarks


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    for name, value in {"LANDMARKS": 150, "FAMILY": 5, "BLOCK": 100, "FEWEST_SHOTS": 8}.items():
        monkeypatch.setattr(blocks, name, value)
    monkeypatch.setattr(samples, "ROWS_PER_TURN", 128)
    monkeypatch.setattr(landmarks, "STRIP", 16)


def noisy(sizes, wrong=0.2, dim=32, spread=1.0, seed=0):
    """Features, labels of which a share is random, and the truth."""
    rng, truth = np.random.default_rng(seed), np.arange(len(sizes)).repeat(sizes)
    features = rng.normal(size=(len(sizes), dim))[truth] + spread * rng.normal(
        size=(len(truth), dim)
    )
    flips = (rng.random(len(truth)) < wrong) * rng.integers(1, len(sizes), len(truth))
    return features.astype(np.float32), (truth + flips) % len(sizes), truth


def in_blocks(**settings):
    return FewShotClassifier(tester_params={"most_at_once": 0}, **settings)


def test_held_out_logits_are_those_of_a_fit_without_the_support(monkeypatch):
    monkeypatch.setattr(landmarks, "JITTER", 0)
    features, given, _ = noisy([15] * 3, dim=6)
    support, targets = torch.tensor(features), torch.eye(3)[given]
    ridge = landmarks.LandmarkRidge(support, torch.arange(0, 45, 3), torch.arange(45))
    head = ridge.fit(targets)
    described, kernel = ridge.landmarks(support), landmarks.Landmarks.of(support[::3])[1]
    penalty = torch.block_diag(
        landmarks.DIRECTION_PENALTY * torch.eye(6), landmarks.KERNEL_PENALTY * kernel
    )
    for row, found in enumerate(ridge.held_out(head.weights, targets, torch.arange(45))):
        others = described[torch.arange(45) != row]
        sums = others.T @ (targets - targets[::3].mean(0))[torch.arange(45) != row]
        scores = described[row] @ torch.linalg.solve(others.T @ others + penalty, sums)
        torch.testing.assert_close(found, scores, atol=2e-3, rtol=0)


@pytest.mark.parametrize("sizes", [[30] * 20, [200] * 3, [300, *[12] * 12]])
def test_it_finds_and_mends_wrong_labels(sizes):
    features, given, truth = noisy(sizes, wrong=0.1 if sizes[0] == 300 else 0.2)
    model = in_blocks().fit(features, given)
    assert f1_score(given != truth, model.flagged_) > 0.9
    assert (model.suggested_labels_ == truth).mean() > 0.97
    assert model.score(features, truth) > 0.97


def test_it_trusts_clean_labels_and_keeps_tiny_classes():
    features, given, _ = noisy([200, 200, 1, 2, 2, 3, 5], wrong=0, spread=0.7)
    model = in_blocks().fit(features, given)
    assert not model.flagged_.any()
    is_right = model.predict(features) == given
    assert is_right[given > 1].all()
    assert is_right.mean() > 0.98


def test_small_classes_take_little_from_a_dominant_one():
    features, _, truth = noisy([3000, *[12] * 20], wrong=0, spread=1.3)
    model = in_blocks().fit(features[::2], truth[::2])
    is_right = model.predict(features[1::2]) == truth[1::2]
    of_large, of_small = is_right[truth[1::2] == 0].mean(), is_right[truth[1::2] > 0].mean()
    assert of_large > max(of_small, 0.9)
    assert of_small > 0.75


def test_a_dominant_class_keeps_its_queries_when_nearly_all_supports_are_landmarks(monkeypatch):
    monkeypatch.setattr(blocks, "LANDMARKS", 600)
    features, _, truth = noisy([1200, 40], wrong=0, spread=1.7)
    model = in_blocks().fit(features[::2], truth[::2])
    is_right = model.predict(features[1::2]) == truth[1::2]
    assert is_right[truth[1::2] == 0].mean() > 0.95
    assert is_right[truth[1::2] == 1].mean() > 0.75


def test_it_finds_the_mistakes_that_swell_a_small_class():
    features, given, truth = noisy([1200, 120], wrong=0.05, spread=1.2)
    assert f1_score(given != truth, in_blocks().fit(features, given).flagged_) > 0.9


def test_two_classes_that_overlap_are_not_taken_for_mistakes():
    features, _, truth = noisy([800, 800], wrong=0, spread=4)
    model = in_blocks().fit(features[::2], truth[::2])
    assert model.flagged_.mean() < 0.02
    confidence = model.predict_proba(features[1::2]).max(1).mean()
    assert confidence == pytest.approx(model.score(features[1::2], truth[1::2]), abs=0.08)


def test_one_example_a_class_gives_sure_answers_to_clear_queries():
    features, _, truth = noisy([2] * 100, wrong=0, dim=64, spread=0.3)
    model = in_blocks().fit(features[::2], truth[::2])
    assert not model.flagged_.any()
    assert model.predict_proba(features[1::2]).diagonal().mean() > 0.8


def test_chances_are_honest_where_few_supports_are_landmarks(monkeypatch):
    monkeypatch.setattr(blocks, "FAMILY", 25)
    features, given, wrong = generate(6000, 60)
    model = in_blocks().fit(features[:5000], given[:5000])
    assert f1_score(wrong[:5000], model.flagged_) > 0.85
    chances = model.predict_proba(features[5000:])
    accuracy = (chances.argmax(1) == np.arange(5000, 6000) % 60).mean()
    assert abs(chances.max(1).mean() - accuracy) < 0.1


def test_a_checked_label_is_never_doubted():
    features, given, truth = noisy([30] * 10)
    checked = (given != truth) & (np.arange(300) % 2 == 0)
    model = in_blocks().fit(features, given, checked=checked)
    assert (model.label_quality_[checked] == 1).all()
    assert model.flagged_[(given != truth) & ~checked].mean() > 0.8


def test_the_order_of_the_examples_changes_nothing():
    features, given, _ = noisy([40] * 8, spread=2)
    order = np.random.default_rng(1).permutation(len(given))
    first, second = (in_blocks().fit(features[rows], given[rows]) for rows in (..., order))
    np.testing.assert_allclose(first.label_quality_[order], second.label_quality_, atol=0.01)
    np.testing.assert_allclose(*(m.predict_proba(features) for m in (first, second)), atol=0.01)


def test_it_separates_rings_in_two_dimensions():
    rng, truth = np.random.default_rng(0), np.arange(600) % 3
    angle, radius = rng.uniform(0, 2 * np.pi, 600), 1 + truth + 0.1 * rng.normal(size=600)
    features = radius[:, None] * np.c_[np.cos(angle), np.sin(angle)]
    assert in_blocks().fit(features[:450], truth[:450]).score(features[450:], truth[450:]) > 0.95


@pytest.mark.parametrize("values", [np.ones((60, 3)), np.eye(3)[np.arange(60) // 20]])
def test_copies_give_finite_answers(values):
    assert np.isfinite(in_blocks().fit(values, np.arange(60) % 4).predict_proba(values)).all()


def test_padding_and_other_episodes_change_nothing():
    episodes = [noisy([20] * 6, seed=seed) for seed in range(2)]
    support, given = (torch.tensor(np.stack([each[i] for each in episodes])) for i in range(2))
    given[0, 110:] = -1
    labels, sieve = as_labels(given, 6).float(), Sieve(most_at_once=0)
    both = sieve(Task(support, labels, support))
    alone = sieve(Task(support[:1, :110], labels[:1, :110], support[:1]))
    torch.testing.assert_close(both.logits[:1], alone.logits)
    torch.testing.assert_close(both.support_quality[:1, :110], alone.support_quality)


def test_over_250_classes_go_in_blocks_with_all_the_evidence(monkeypatch):
    monkeypatch.setattr(blocks, "FAMILY", 25)
    features, given, truth = noisy([5] * 260, wrong=0.1, dim=64, spread=0.5)
    names = {label: features[truth == label, 32:].mean(0) for label in range(260)}
    model = FewShotClassifier(views=[32, 32], descriptions=names)
    model.fit(features, given, groups=np.arange(1300) // 2 * 1300 + given, strangers=-features[:9])
    assert f1_score(given != truth, model.flagged_) > 0.85
    assert model.score(features, truth) > 0.97


@pytest.mark.parametrize(
    ("most_at_once", "ways", "is_whole"),
    [(None, 80, True), (None, 81, False), (10_000, 250, True), (10_000, 251, False), (9, 5, False)],
)
def test_when_it_works_in_blocks(most_at_once, ways, is_whole):
    features, given, _ = noisy([2] * ways, wrong=0)
    support = torch.tensor(features)[None]
    task = Task(support, torch.eye(ways)[given][None], support)
    head = Sieve(most_at_once=most_at_once).fit_head(task)
    assert (head.logits.func is not blocks.answer_each) == is_whole


def test_a_huge_class_keeps_its_right_labels():
    rng, truth = np.random.default_rng(0), np.arange(2).repeat([2150, 280])
    features = rng.standard_normal((len(truth), 64), np.float32)
    features[:, 0] += 3 * truth
    given = truth ^ (rng.random(len(truth)) < 0.05)
    assert FewShotClassifier().fit(features, given).flagged_[given == truth].mean() < 0.05


def test_families_join_the_classes_that_are_confused():
    kin = torch.arange(20) % 4
    logits = 5.0 * (kin[:, None] == kin) + torch.eye(20)
    families = blocks._families(logits, list(np.arange(20)[:, None]))
    assert sorted(family.tolist() for family in families) == [[*range(k, 20, 4)] for k in range(4)]


def test_each_support_is_judged_once_and_small_classes_are_in_every_block():
    classes = torch.arange(3).repeat_interleave(torch.tensor([400, 3, 20]))
    dealt = list(blocks._blocks(classes))
    assert sorted(torch.cat([rows[is_own] for rows, is_own in dealt]).tolist()) == [*range(423)]
    for rows, _ in dealt:
        assert (classes[rows].bincount() >= torch.tensor([80, 3, 8])).all()


def test_an_even_sample_favours_no_class():
    features, given, _ = noisy([100, 3, 40], wrong=0)
    assert np.bincount(given[samples.even_sample(features, given, 23)]).tolist() == [10, 3, 10]

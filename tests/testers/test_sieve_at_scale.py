"""Sieve beyond its anchors and its cells, both shrunk so that a small set exceeds them."""

import numpy as np
import pytest
import torch
from sklearn.metrics import f1_score

from estimator_costs import generate
from rnnp import FewShotClassifier
from rnnp.episode import Task, as_labels
from rnnp.nets import samples
from rnnp.nets.kernel_ridge import KernelRidge
from rnnp.testers import Sieve
from rnnp.testers.sieve import landmarks
from rnnp.testers.sieve.cells import AllCells, SomeCells
from support import falls_short


@pytest.fixture(autouse=True)
def short_turns(monkeypatch):
    monkeypatch.setattr(samples, "ROWS_PER_TURN", 128)


def noisy(sizes, wrong=0.2, dim=32, spread=1.0, seed=0):
    """Features, labels of which a share is random, and the truth."""
    rng, truth = np.random.default_rng(seed), np.arange(len(sizes)).repeat(sizes)
    features = rng.normal(size=(len(sizes), dim))[truth] + spread * rng.normal(
        size=(len(truth), dim)
    )
    flips = (rng.random(len(truth)) < wrong) * rng.integers(1, len(sizes), len(truth))
    return features.astype(np.float32), (truth + flips) % len(sizes), truth


def sampled(anchors=150):
    return FewShotClassifier(tester_params={"most_at_once": anchors})


def test_some_cells_compute_what_all_cells_do_with_zeros_in_the_rest():
    torch.manual_seed(0)
    some, every = SomeCells(7, torch.rand(2, 9, 7).topk(3).indices.sort().values), AllCells(7)
    values, given = torch.rand(2, 9, 3), torch.eye(3)[torch.randint(3, (2, 9))]
    of_supports, of_classes = torch.rand(2, 9, 4), torch.rand(2, 7, 4, requires_grad=True)
    dense, close = some.spread(values), torch.testing.assert_close

    def picked(table):
        return some.pick(table.unsqueeze(1))[:, 0]

    close(picked(dense), values)
    close(some.sums(values.unsqueeze(1)), every.sums(dense.unsqueeze(1)))
    close(some.totals(values, of_supports), every.totals(dense, of_supports))
    close(some.mixtures(values, of_classes), every.mixtures(dense, of_classes))
    close(some.flows(given, values), [*map(picked, every.flows(some.spread(given), dense))])
    ours = some.products(of_supports, of_classes)
    theirs = picked(every.products(of_supports, of_classes))
    close(ours, theirs)
    close(*(torch.autograd.grad(each, of_classes, values) for each in (ours, theirs)))


@pytest.mark.parametrize("anchors", [10, 30])
def test_a_landmark_ridge_is_the_ridge_of_the_kernel_that_its_anchors_imply(anchors):
    torch.manual_seed(0)
    points, targets, ones = torch.randn(1, 30, 5), torch.rand(1, 30, 3), torch.ones(1, 30, 1)
    kernel, penalty = (-torch.cdist(points, points).square() / 9).exp(), 0.1 + torch.rand(1, 30, 1)
    root = landmarks.kernel_root(kernel[:, :anchors, :anchors], ones[:, :anchors])
    is_self, columns = torch.eye(30, anchors) > 0, kernel[..., :anchors].clone()
    described = landmarks.describe(columns, root, ones[:, :anchors], is_self)
    ours = landmarks.LandmarkRidge.fit(landmarks.Tall(described.clone()), root, penalty, ones)
    implied = described @ described.mT
    implied[0].fill_diagonal_(1)
    assert torch.allclose(implied, kernel, atol=1e-5) == (anchors == 30)
    expected = KernelRidge.fit(implied, penalty, ones).held_out(targets)
    torch.testing.assert_close(ours.held_out(AllCells(3), targets), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("ways", [3, 20])
def test_one_support_beyond_the_anchors_changes_next_to_nothing(ways):
    features, given, _ = noisy([300 // ways] * ways, spread=1.5)
    whole, beyond = (sampled(anchors).fit(features, given) for anchors in (300, 299))
    assert np.abs(whole.label_quality_ - beyond.label_quality_).mean() < 0.003
    chances = [model.predict_proba(features + 0.5) for model in (whole, beyond)]
    np.testing.assert_allclose(*chances, atol=0.03)


@pytest.mark.parametrize("sizes", [[30] * 20, [200] * 3, [300, *[12] * 12]])
def test_it_finds_and_mends_wrong_labels(sizes):
    features, given, truth = noisy(sizes, wrong=0.1 if sizes[0] == 300 else 0.2)
    model = sampled().fit(features, given)
    assert f1_score(given != truth, model.flagged_) > 0.9
    assert (model.suggested_labels_ == truth).mean() > 0.97
    assert model.score(features, truth) > 0.97


def test_it_trusts_clean_labels_and_keeps_tiny_classes():
    features, given, _ = noisy([200, 200, 1, 2, 2, 3, 5], wrong=0, spread=0.7)
    model = sampled().fit(features, given)
    assert model.label_quality_.min() >= 0.5
    assert model.flagged_[given < 2].mean() < 0.01
    is_right = model.predict(features) == given
    assert is_right[given > 1].all()
    assert is_right.mean() > 0.98


@falls_short("the dominant class keeps only 70 to 88% of its members")
@pytest.mark.parametrize("anchors", [600, 150])
def test_small_classes_take_little_from_a_dominant_one(anchors):
    features, _, truth = noisy([3000, *[12] * 20], wrong=0, spread=1.3)
    model = sampled(anchors).fit(features[::2], truth[::2])
    is_right = model.predict(features[1::2]) == truth[1::2]
    of_large, of_small = is_right[truth[1::2] == 0].mean(), is_right[truth[1::2] > 0].mean()
    if of_large <= 0.65 or of_small <= 0.75:
        pytest.fail(f"Too few are right: {of_large} of the large class, {of_small} of the rest.")
    assert of_large > max(of_small, 0.9)


def test_a_dominant_class_keeps_its_queries_when_nearly_all_supports_are_anchors():
    features, _, truth = noisy([1200, 40], wrong=0, spread=1.7)
    model = sampled(600).fit(features[::2], truth[::2])
    is_right = model.predict(features[1::2]) == truth[1::2]
    assert is_right[truth[1::2] == 0].mean() > 0.95
    assert is_right[truth[1::2] == 1].mean() > 0.75


def test_it_finds_the_mistakes_that_swell_a_small_class():
    features, given, truth = noisy([1200, 120], wrong=0.05, spread=1.2)
    assert f1_score(given != truth, sampled().fit(features, given).flagged_) > 0.9


def test_two_classes_that_overlap_are_not_taken_for_mistakes():
    features, _, truth = noisy([800, 800], wrong=0, spread=4)
    model = sampled().fit(features[::2], truth[::2])
    assert (model.label_quality_ < 0.5).mean() < 0.02
    assert model.flagged_.mean() < 0.12
    confidence = model.predict_proba(features[1::2]).max(1).mean()
    assert confidence == pytest.approx(model.score(features[1::2], truth[1::2]), abs=0.08)


def test_one_example_a_class_gives_sure_answers_to_clear_queries():
    features, _, truth = noisy([2] * 100, wrong=0, dim=64, spread=0.3)
    model = sampled().fit(features[::2], truth[::2])
    assert not model.flagged_.any()
    assert model.predict_proba(features[1::2]).diagonal().mean() > 0.8


def test_chances_are_honest_where_few_supports_are_anchors():
    features, given, wrong = generate(6000, 60)
    model = sampled(500).fit(features[:5000], given[:5000])
    assert f1_score(wrong[:5000], model.flagged_) > 0.85
    chances = model.predict_proba(features[5000:])
    accuracy = (chances.argmax(1) == np.arange(5000, 6000) % 60).mean()
    assert abs(chances.max(1).mean() - accuracy) < 0.1


@falls_short("it is right 88% of the time, but only 81% sure")
def test_chances_are_honest_among_hundreds_of_similar_classes():
    features, given, _ = generate(7800, 400)
    model = FewShotClassifier().fit(features[:6000], given[:6000])
    chances = model.predict_proba(features[6000:])
    accuracy = (chances.argmax(1) == np.arange(1800) % 400).mean()
    if accuracy <= 0.85:
        pytest.fail(f"Too few are right: {accuracy}.")
    assert chances.max(1).mean() == pytest.approx(accuracy, abs=0.06)


def test_the_axes_keep_what_too_few_anchors_would_blur():
    features, given, _ = generate(4000, 200)
    model = sampled(770).fit(features[:3000], given[:3000])
    assert model.score(features[3000:], np.arange(1000) % 200) > 0.89  # Without them, 0.86.


def test_a_checked_label_is_never_doubted():
    features, given, truth = noisy([30] * 10)
    checked = (given != truth) & (np.arange(300) % 2 == 0)
    model = sampled().fit(features, given, checked=checked)
    assert (model.label_quality_[checked] == 1).all()
    assert model.flagged_[(given != truth) & ~checked].mean() > 0.8


def test_the_order_of_the_examples_changes_nothing():
    features, given, _ = noisy([40] * 8, spread=2)
    order = np.random.default_rng(1).permutation(len(given))
    first, second = (sampled().fit(features[rows], given[rows]) for rows in (..., order))
    np.testing.assert_allclose(first.label_quality_[order], second.label_quality_, atol=0.01)
    np.testing.assert_allclose(*(m.predict_proba(features) for m in (first, second)), atol=0.01)


def test_it_separates_rings_in_two_dimensions():
    rng, truth = np.random.default_rng(0), np.arange(600) % 3
    angle, radius = rng.uniform(0, 2 * np.pi, 600), 1 + truth + 0.1 * rng.normal(size=600)
    features = radius[:, None] * np.c_[np.cos(angle), np.sin(angle)]
    assert sampled().fit(features[:450], truth[:450]).score(features[450:], truth[450:]) > 0.95


@pytest.mark.parametrize("values", [np.ones((60, 3)), np.eye(3)[np.arange(60) // 20]])
def test_copies_give_finite_answers(values):
    assert np.isfinite(sampled().fit(values, np.arange(60) % 4).predict_proba(values)).all()


# At 70, the first episode has fewer axes than the other, and half precision rounds differently.
@pytest.mark.parametrize(("size", "rounding"), [(110, 2e-3), (70, 1e-2)])
def test_padding_and_other_episodes_change_nothing(size, rounding):
    episodes = [noisy([20] * 6, seed=seed) for seed in range(2)]
    support, given = (torch.tensor(np.stack([each[i] for each in episodes])) for i in range(2))
    given[0, size:] = -1
    labels, sieve = as_labels(given, 6).float(), Sieve(most_at_once=60)
    both = sieve(Task(support, labels, support))
    alone = sieve(Task(support[:1, :size], labels[:1, :size], support[:1]))
    torch.testing.assert_close(both.logits[:1], alone.logits, atol=rounding, rtol=0)
    torch.testing.assert_close(
        both.support_quality[:1, :size], alone.support_quality, atol=1e-3, rtol=0
    )


def test_over_250_classes_with_all_the_evidence():
    features, given, truth = noisy([5] * 260, wrong=0.1, dim=64, spread=0.5)
    names = {label: features[truth == label, 32:].mean(0) for label in range(260)}
    model = FewShotClassifier(views=[32, 32], descriptions=names)
    model.fit(features, given, groups=np.arange(1300) // 2 * 1300 + given, strangers=-features[:9])
    assert f1_score(given != truth, model.flagged_) > 0.85
    assert model.score(features, truth) > 0.97


def test_a_huge_class_keeps_its_right_labels():
    rng, truth = np.random.default_rng(0), np.arange(2).repeat([2150, 280])
    features = rng.standard_normal((len(truth), 64), np.float32)
    features[:, 0] += 3 * truth
    given = truth ^ (rng.random(len(truth)) < 0.05)
    assert FewShotClassifier().fit(features, given).flagged_[given == truth].mean() < 0.05


def test_an_even_sample_favours_no_class():
    features, given, _ = noisy([100, 3, 40], wrong=0)
    assert np.bincount(given[samples.even_sample(features, given, 23)]).tolist() == [10, 3, 10]

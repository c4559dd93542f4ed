"""The table of beliefs, what is read from it, and how checks move it."""

import copy
from itertools import combinations

import numpy as np
import pytest
import torch
from scipy.special import logit
from sklearn.exceptions import NotFittedError

from rnnp import FewShotClassifier, audit_photos, fit_photos
from rnnp.errors import InputError
from rnnp.estimator import beliefs as module
from rnnp.estimator.beliefs import Beliefs, flags, suggestions
from rnnp.photos.model import PhotoModel
from rnnp.photos.summary import summarise
from support import blobs


def random_beliefs(seed, rows=8, ways=4):
    rng, labels = np.random.default_rng(seed), np.arange(rows) % ways
    table = rng.dirichlet(np.full(ways + 1, 0.3), rows) + rng.random() * np.eye(ways + 1)[labels]
    table /= table.sum(1, keepdims=True)
    return Beliefs.of(torch.tensor(table), torch.tensor(labels), True), table, labels


@pytest.mark.parametrize("kept", [2, 32])
def test_a_table_keeps_its_label_its_none_and_its_sum(kept, monkeypatch):
    monkeypatch.setattr(module, "MOST_LIKELY", kept)
    beliefs, table, labels = random_beliefs(0)
    np.testing.assert_allclose(beliefs.quality(labels), table[range(8), labels])
    assert np.allclose(beliefs.table(4), table) == (kept == 32)
    for changed in beliefs, beliefs.shifted(1.5, labels), beliefs.with_strangers(table[:, :1]):
        np.testing.assert_allclose(changed.table(4).sum(1), 1)
    odds = [logit(b.quality(labels)) for b in (beliefs, beliefs.shifted(1.5, labels))]
    np.testing.assert_allclose(odds[0] - odds[1], 1.5)


@pytest.mark.parametrize("seed", range(5))
def test_no_other_flags_have_a_greater_expected_f1(seed, monkeypatch):
    monkeypatch.setattr(module, "LEAST_DOUBT", 0)
    labels, rng = np.arange(8) % 2, np.random.default_rng(seed)
    wrong = np.r_[rng.random(3), 0.02 * rng.random(5)]
    table = np.c_[
        np.where(labels[:, None] == [0, 1], 1 - wrong[:, None], wrong[:, None]), 0 * wrong
    ]
    beliefs = Beliefs.of(torch.tensor(table), torch.tensor(labels), True)
    doubt = 1 - beliefs.quality(labels)
    choices = [[*rows] for count in range(9) for rows in combinations(range(8), count)]
    best = max(choices, key=lambda rows: doubt[rows].sum() / (len(rows) + doubt.sum()))
    assert np.flatnonzero(flags(beliefs, labels)).tolist() == best


@pytest.mark.parametrize("seed", range(5))
def test_only_a_label_that_is_probably_wrong_gets_another_suggestion(seed):
    beliefs, table, labels = random_beliefs(seed, rows=40)
    is_kept = (table[range(40), labels] >= 0.5) | (table[:, -1] > 0.5)
    expected = np.where(is_kept, labels, table[:, :-1].argmax(1))
    assert suggestions(beliefs, labels).tolist() == expected.tolist()


@pytest.fixture(scope="module")
def unseen_mistakes():
    """A fifth of the examples are of another class than they look, and are labelled by looks."""
    features, looks = blobs(classes=3, per_class=100, dim=48, noise=2.2)
    rng = np.random.default_rng(0)
    truth = (looks + (rng.random(300) < 0.2)) % 3
    return features, looks, truth, rng.random(300) < 0.2


def counted(model):
    return (1 - model.label_quality_[~model.checked_]).mean()


def test_checks_that_overturn_or_confirm_labels_move_the_count(unseen_mistakes):
    features, given, truth, checked = unseen_mistakes
    before = FewShotClassifier().fit(features, given)
    confirmed, overturned = (
        FewShotClassifier().fit(features, labels, checked=checked, original_labels=given)
        for labels in (given, np.where(checked, truth, given))
    )
    assert counted(confirmed) < counted(before) < 0.05
    assert counted(overturned) == pytest.approx((given != truth)[~checked].mean(), abs=0.08)
    assert overturned.beliefs_.fits_no_class.sum() <= before.beliefs_.fits_no_class.sum()
    assert (before.has_trials_, overturned.has_trials_) == (False, True)


def test_mending_the_flagged_labels_does_not_make_the_rest_look_wrong():
    features, truth = blobs(classes=4, per_class=50, dim=48)
    given = (truth + (np.arange(200) % 7 == 0)) % 4
    checked = FewShotClassifier().fit(features, given).flagged_
    model = FewShotClassifier().fit(features, truth, checked=checked, original_labels=given)
    assert checked.tolist() == (given != truth).tolist()
    assert counted(model) < 0.01


def test_a_class_that_checks_made_and_labels_of_no_class_are_taken():
    features, truth = blobs(classes=3, per_class=10)
    originals = [0] * 10 + [None] * 5 + ["gone"] * 5 + [0] * 10
    model = FewShotClassifier().fit(features, truth, checked=truth > 0, original_labels=originals)
    assert model.score(features, truth) == 1
    with pytest.raises(InputError, match="for each of the 30"):
        model.fit(features, truth, original_labels=[0])


def test_the_commands_say_at_least_until_labels_are_checked(unseen_mistakes, here):
    features, given, truth, checked = unseen_mistakes
    np.savez("f.npz", features=features, labels=given, ids=[f"r{row}" for row in range(300)])
    lines = [f"r{row},{truth[row]},True" for row in np.flatnonzero(checked)]
    (here / "checks.csv").write_text("\n".join(["id,label,checked", *lines]))
    before, after = audit_photos("f.npz"), fit_photos(["f.npz", "checks.csv"], "m").audit
    assert summarise(before).sentences[-1].startswith("At least")
    assert summarise(after).sentences[-1].startswith("Going by your checks, about")
    assert counted(after.classifier) > 0.1
    for again in PhotoModel.load("m"), fit_photos("m"):
        assert counted(again.classifier) == pytest.approx(counted(after.classifier), abs=1e-4)


def test_checks_that_end_in_none_count_as_overturned(unseen_mistakes):
    features, given, truth, checked = unseen_mistakes
    gone = checked & (given != truth)
    evidence = {"strangers": features[gone], "original_labels": np.r_[given[~gone], given[gone]]}
    model = FewShotClassifier().fit(
        features[~gone], given[~gone], checked=checked[~gone], **evidence
    )
    assert counted(model) > 0.1


def test_a_label_beside_a_certain_rival_is_not_believed():
    beliefs = Beliefs.of(torch.tensor([[1, 1e-9, 0]]), torch.tensor([1]), False)
    assert beliefs.quality(np.array([1])) == pytest.approx(1e-9)


def test_equally_doubtful_labels_are_not_all_flagged():
    assert not FewShotClassifier().fit(np.ones((32, 4)), np.arange(32) % 2).flagged_.any()


def test_checks_may_have_made_one_class_out_of_another():
    evidence = {"checked": np.arange(5) > 2, "original_labels": [None, None, None, 0, 2]}
    model = FewShotClassifier(descriptions=dict(enumerate(np.eye(5)[:3])))
    assert model.fit(np.eye(5), [0, 0, 0, 2, 1], **evidence).label_quality_[3:].tolist() == [1, 1]


def test_a_fit_is_whole_or_absent_whatever_is_set_or_refused_later():
    features, labels = blobs(classes=3, per_class=5)
    model = FewShotClassifier("nnp", views=[10, 6]).fit(features, labels)
    before = model.predict_proba(features), model.familiarity(features)
    again = copy.deepcopy(model.set_params(views=None))
    np.testing.assert_array_equal(again.predict_proba(features), before[0])
    np.testing.assert_array_equal(again.familiarity(features), before[1])
    with pytest.raises(InputError, match="scale them"):
        model.fit(1e20 * features, labels + 7)
    with pytest.raises(NotFittedError):
        model.predict(features)


@pytest.mark.parametrize("confirmed", [0, 4])
@pytest.mark.parametrize("mended", ["swapped names", "a split class", "a misfiled third", "flips"])
def test_a_list_of_corrections_casts_no_doubt_on_the_other_labels(mended, confirmed):
    features, truth = blobs(classes=5, per_class=30, dim=48, noise=2)
    rows = np.arange(150)
    given = {
        "swapped names": np.array([1, 0, 2, 3, 4])[truth],
        "a split class": truth.clip(1),
        "a misfiled third": np.where(rows < 10, 1, truth),
        "flips": (truth + (rows % 10 == 0)) % 5,
    }[mended]
    checked = (given != truth) | (rows >= 150 - confirmed)
    model = FewShotClassifier().fit(features, truth, checked=checked, original_labels=given)
    assert counted(model) < 0.1
    assert model.flagged_.mean() < 0.1
    assert model.has_trials_ == bool(confirmed)

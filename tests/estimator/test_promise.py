import pickle
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.stats import binom

from rnnp import FewShotClassifier
from rnnp.errors import InputError
from rnnp.estimator import stored
from rnnp.estimator.promise import choose_promise, effective_sizes, errors_by_threshold
from rnnp.testers import NNP
from support import blobs

FEATURES, LABELS = blobs(classes=5, per_class=400, noise=1.2)
ROWS = np.arange(len(LABELS))
EXAMPLES, SAMPLE, NEW = (ROWS % 40 == 0) & (LABELS < 4), ROWS % 4 == 1, ROWS % 4 > 1
MEMBERS = SAMPLE & (LABELS < 4)


@pytest.fixture
def model():
    return FewShotClassifier().fit(FEATURES[EXAMPLES], LABELS[EXAMPLES])


def naive_threshold(confidence, is_wrong, bound, starts):
    risk, passed = 0, None
    order = np.argsort(-confidence)
    for count in range(1, len(order) + 1):
        risk += 0.05 / 3 * starts.count(count)
        if binom.cdf(is_wrong[order[:count]].sum(), count, bound) <= risk:
            passed = count
        else:
            risk = 0
    return passed


@pytest.mark.parametrize("seed", range(4))
def test_the_threshold_is_that_of_a_naive_loop(seed):
    rng = np.random.default_rng(seed)
    confidence = rng.random(312)
    is_wrong = rng.random(312) < 0.3 * (1 - confidence) ** 2
    promise = choose_promise(confidence, is_wrong, 0.1)
    expected = naive_threshold(confidence, is_wrong, 0.1, [39, 78, 156])
    assert (confidence >= promise.threshold).sum() == expected
    assert promise[2:] == (312, expected / 312)


@pytest.mark.parametrize(
    ("error_from", "chance"),
    [
        (lambda t: 0.3 * (1 - t), lambda c: 0.6 * (1 - c)),
        (lambda t: 0.101, lambda c: 0.101),  # Just over the bound, where luck tempts the most.
    ],
)
def test_the_bound_breaks_at_most_one_time_in_twenty(error_from, chance):
    rng, broken = np.random.default_rng(0), 0
    for _ in range(1000):
        confidence = rng.random(400)
        try:
            promise = choose_promise(confidence, rng.random(400) < chance(confidence), 0.1)
        except InputError:
            continue
        broken += error_from(promise.threshold) > 0.1
    assert 0 < broken <= 50


@pytest.mark.parametrize("sizes", [[5], [1, 1, 1, 8], [1] * 30 + [20]])
def test_the_bound_holds_if_each_group_is_right_or_wrong_as_one(sizes):
    rng, broken = np.random.default_rng(0), 0
    for _ in range(500):
        groups = np.arange(200).repeat(rng.choice(sizes, 200))
        confidence, luck = rng.random((2, 200))[:, groups]
        with suppress(InputError):
            choose_promise(confidence, luck < 0.101, 0.1, groups)
            broken += 1
    assert broken <= 25


def test_effective_sizes_against_a_loop():
    groups = np.random.default_rng(0).integers(9, size=40)
    expected = [count**2 / (np.bincount(groups[:count]) ** 2).sum() for count in range(1, 41)]
    assert [*effective_sizes(groups)] == pytest.approx(expected)


def test_repeating_every_answer_changes_no_promise():
    rng = np.random.default_rng(0)
    confidence, rows = rng.random(300), np.arange(900) % 300
    is_wrong = rng.random(300) < 0.4 * (1 - confidence)
    once = choose_promise(confidence, is_wrong, 0.1)
    assert choose_promise(confidence[rows], is_wrong[rows], 0.1, rows) == pytest.approx(once)


def test_no_threshold_parts_a_tie_or_admits_a_row_of_no_class():
    nearly = np.nextafter(np.float32(1), np.float32(0))
    confidence = np.array([0, 1, nearly, 1, 0.5, 0.5], np.float32)
    thresholds, answered, wrong = errors_by_threshold(confidence, np.arange(6) % 2 == 0)
    assert [(confidence >= float(each)).sum() for each in thresholds] == [*answered] == [2, 3, 5]
    assert [*wrong] == [0, 1, 2]


@pytest.mark.parametrize(("bound", "needed"), [(0.05, 59), (0.02, 149)])
def test_a_small_sample_is_refused_with_the_size_that_does(bound, needed):
    confidence, right = np.linspace(0.5, 1, needed), np.zeros(needed, bool)
    assert choose_promise(confidence, right, bound).share_answered == 1
    with pytest.raises(InputError, match=f"takes {needed} if"):
        choose_promise(confidence[1:], right[1:], bound)


def test_the_promise_holds_for_new_rows_and_strangers_count_as_errors(model):
    lax = model.calibrate(FEATURES[MEMBERS], LABELS[MEMBERS], 0.1).promise_
    strict = model.calibrate(FEATURES[SAMPLE], LABELS[SAMPLE], 0.1).promise_
    assert strict.threshold > lax.threshold
    sure = model.is_sure(FEATURES[NEW])
    assert sure.mean() > 0.3
    assert (model.predict(FEATURES[NEW]) != LABELS[NEW])[sure].mean() <= 0.1
    assert model.is_sure(FEATURES[SAMPLE]).mean() == strict.share_answered


def test_without_a_promise_sure_is_a_confidence_of_80_percent(model):
    confidence = model.predict_proba(FEATURES).max(1) * model.familiarity(FEATURES)
    assert model.promise_ is None
    assert (model.is_sure(FEATURES) == (confidence >= 0.8)).all()


def test_what_the_model_was_fitted_on_and_copies_do_not_count():
    more = {"unlabelled": FEATURES[2:100:4], "strangers": FEATURES[-2:]}
    model = FewShotClassifier().fit(FEATURES[EXAMPLES], LABELS[EXAMPLES], **more)
    rows = np.r_[ROWS[MEMBERS], ROWS[MEMBERS], ROWS[EXAMPLES], ROWS[2:100:4], ROWS[-2:]]
    assert model.calibrate(FEATURES[rows], LABELS[rows], 0.1).promise_.sample_size == MEMBERS.sum()


def test_a_pickle_keeps_the_promise_and_any_new_fit_drops_it_aloud(model, capsys, monkeypatch):
    pickled = pickle.dumps(model.calibrate(FEATURES[MEMBERS], LABELS[MEMBERS], 0.1))
    assert pickle.loads(pickled).promise_ == model.promise_
    assert model.fit(FEATURES[EXAMPLES], LABELS[EXAMPLES]).promise_ is None
    monkeypatch.setattr(stored, "version", lambda: "later")
    assert pickle.loads(pickled).promise_ is None
    assert capsys.readouterr().err.count("drops the promised error rate") == 2


@pytest.mark.parametrize(
    ("labels", "bound", "message"),
    [
        (LABELS, 2, "max_error=2 is invalid"),
        (LABELS.astype(str), 0.1, "none of the classes"),
        (LABELS[1:], 0.1, "inconsistent numbers"),
        (ROWS % 3, 0.1, "can't show an error of at most 10%"),
    ],
)
def test_a_refusal_leaves_the_old_promise(model, labels, bound, message):
    before = model.calibrate(FEATURES[MEMBERS], LABELS[MEMBERS], 0.1).promise_
    with pytest.raises(ValueError, match=message):
        model.calibrate(FEATURES, labels, bound)
    assert model.promise_ == before


def test_answer_gives_a_row_of_zeros_no_class(model):
    chances, familiarity = model.answer(torch.tensor(FEATURES[:2] * [[0], [1]]).float())
    assert [*chances.sum(1)] == pytest.approx([0, 1])
    assert familiarity[0] == 0 < familiarity[1]


def test_the_recipe_for_prediction_sets_covers_the_truth():
    page = (Path(__file__).parents[2] / "docs/library.md").read_text()
    (recipe,) = (code for code in re.findall(r"```python\n(.*?)```", page, re.S) if "mapie" in code)
    words, new = np.array([*"abcde"])[LABELS], NEW & (LABELS < 4)
    model = FewShotClassifier().fit(FEATURES[EXAMPLES], words[EXAMPLES])
    names = {"model": model, "sample": FEATURES[MEMBERS], "sample_labels": words[MEMBERS]}
    exec(recipe, names := names | {"new": FEATURES[new]})
    covered = [word in each for word, each in zip(words[new], names["sets"], strict=True)]
    assert 0.92 < np.mean(covered) < 0.99
    assert np.mean([*map(len, names["sets"])]) < 2


def test_rounded_copies_of_what_the_model_was_fitted_on_do_not_count(model):
    rows = MEMBERS | EXAMPLES
    model.calibrate(FEATURES[rows].astype(np.float16), LABELS[rows], "10%")
    assert model.promise_.sample_size == MEMBERS.sum()


def test_a_promise_covers_no_answer_far_less_sure_than_any_in_the_sample():
    promise = choose_promise(np.linspace(0.9, 1, 100), np.zeros(100, bool), 0.05)
    assert 0.899 < promise.threshold < 0.9


def test_a_tester_whose_code_has_changed_loses_the_promise_aloud(capsys, monkeypatch):
    model = FewShotClassifier("nnp").fit(FEATURES[EXAMPLES], LABELS[EXAMPLES])
    pickled = pickle.dumps(model.calibrate(FEATURES[MEMBERS], LABELS[MEMBERS], 0.2))
    assert pickle.loads(pickled).promise_ == model.promise_
    fit = NNP.fit_head
    monkeypatch.setattr(NNP, "fit_head", lambda *a, **k: sharper(fit(*a, **k)))
    assert pickle.loads(pickled).promise_ is None
    assert "its tester has changed" in capsys.readouterr().err


def sharper(head):
    return head._replace(logits=lambda query: 2 * head.logits(query))


def test_copies_weigh_in_the_error_and_a_group_is_one_trial(model):
    model.calibrate(FEATURES[SAMPLE], LABELS[SAMPLE], 0.1)
    mistakes = ROWS[SAMPLE & model.is_sure(FEATURES) & (model.predict(FEATURES) != LABELS)]
    confidence = model.predict_proba(FEATURES).max(1) * model.familiarity(FEATURES)
    often = mistakes[confidence[mistakes].argmin()]
    rows = np.r_[ROWS[SAMPLE], [often] * 50]
    assert not model.calibrate(FEATURES[rows], LABELS[rows], 0.1).is_sure(FEATURES[[often]])
    with pytest.raises(InputError, match="worth 20 "):
        model.calibrate(FEATURES[SAMPLE], LABELS[SAMPLE], 0.1, groups=np.arange(500) % 20)

"""Views, descriptions, the pile, strangers and questions, through `FewShotClassifier`."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone

from rnnp import FewShotClassifier
from rnnp.errors import InputError
from rnnp.estimator import unlabelled
from support import blobs, falls_short

VIEWS, NAMES = [16, 16, 32], np.array(["emu", "owl", "robin", "wren", "other", "junk"])
FEATURES, TRUTH = blobs(classes=6, per_class=60, dim=64, noise=1.6)
PLACE = np.arange(len(TRUTH)) % 60
SHOWN, PILE, FRESH = (
    (TRUTH < 4) & (a <= PLACE) & (b > PLACE) for a, b in [(0, 4), (4, 44), (44, 60)]
)
X, Y = FEATURES[SHOWN], NAMES[TRUTH[SHOWN]]
TEXTS = {NAMES[c]: FEATURES[c == TRUTH, -32:].mean(0) for c in range(6)}


def everything(tester="sieve", **more):
    model = FewShotClassifier(tester, views=VIEWS, descriptions=TEXTS)
    return model.fit(X, Y, **{"unlabelled": FEATURES[PILE], "strangers": FEATURES[-5:], **more})


@pytest.mark.parametrize("tester", ["sieve", "sieve_transductive", "nnp", "rnnp", "matching"])
def test_with_everything_a_query_still_depends_on_no_other(tester):
    model, query = everything(tester), FEATURES[FRESH]
    assert model.score(query, NAMES[TRUTH[FRESH]]) > 0.95
    assert (model.unlabelled_proba_.argmax(1) == TRUTH[PILE]).mean() > 0.95
    chances, familiarity = model.answer(torch.from_numpy(query[:1]))
    np.testing.assert_allclose(chances, model.predict_proba(query)[:1], atol=1e-4)
    np.testing.assert_allclose(familiarity, model.familiarity(query)[:1], atol=1e-4)


def test_the_rows_that_it_keeps_make_the_same_model_and_so_does_a_pickle(monkeypatch):
    monkeypatch.setattr(unlabelled, "MOST_LANDMARKS", 120)
    model, query = everything(), FEATURES[FRESH]
    assert model.unlabelled_.shape == (60, 64)
    assert (model.unlabelled_proba_.argmax(1) == TRUTH[PILE]).mean() > 0.95
    again = clone(model).fit(X, Y, unlabelled=model.unlabelled_, strangers=model.strangers_)
    for other in again, pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(other.predict_proba(query), model.predict_proba(query))
        np.testing.assert_array_equal(other.familiarity(query), model.familiarity(query))


def test_the_order_of_the_pile_and_copies_in_it_change_nothing():
    model = everything()
    shuffled = everything(unlabelled=np.r_[FEATURES[PILE][::-1], FEATURES[PILE][:9], X])
    np.testing.assert_array_equal(shuffled.unlabelled_proba_[:160][::-1], model.unlabelled_proba_)
    np.testing.assert_array_equal(shuffled.unlabelled_proba_[160:169], model.unlabelled_proba_[:9])


@pytest.mark.parametrize("tester", ["sieve", "nnp"])
def test_strangers_teach_it_to_reject_their_like(tester):
    junk, members = FEATURES[TRUTH == 5], FEATURES[FRESH]
    support, labels = np.r_[FEATURES[PILE], [junk.mean(0)]], [*NAMES[TRUTH[PILE]], "owl"]
    model = FewShotClassifier(tester).fit(support, labels, strangers=junk[1:8])
    assert model.classes_.tolist() == NAMES[:4].tolist()
    assert model.predict_proba(junk).shape == (60, 4)
    assert (model.familiarity(junk[8:]) < 0.5).mean() > 0.9
    assert (model.familiarity(members) < 0.5).mean() < 0.15
    assert (model.flagged_.nonzero()[0].tolist(), model.suggested_labels_[-1]) == ([160], "owl")


def test_the_least_sure_rows_are_asked_about_first():
    model = FewShotClassifier().fit(X, Y, unlabelled=FEATURES[PILE])
    sureness = model.unlabelled_proba_.max(1)[model.next_questions(1000)]
    assert len(sureness) == 160
    assert (np.diff(sureness) >= 0).all()
    assert model.next_questions(0).tolist() == []


@pytest.mark.parametrize("rows", [[0], [0, 1, 2, 3], [0, 30]])
def test_the_first_questions_find_the_classes_that_have_no_example(rows):
    pile, truth = blobs(classes=5, per_class=30, dim=64)
    model = FewShotClassifier().fit(pile[rows], truth[rows], unlabelled=pile)
    assert {*truth[model.next_questions(4)]} >= {2, 3, 4}


def test_copies_of_a_row_are_asked_about_last():
    between = (X + np.roll(X, 1, 0) + X[::-1]) / 3 + np.random.default_rng(0).normal(
        0, 0.3, X.shape
    )
    model = FewShotClassifier().fit(X, Y, unlabelled=between[:8].repeat(5, 0))
    assert sorted(model.next_questions(8) // 5) == list(range(8))


@pytest.mark.parametrize("pile", [None, [], np.empty((0, 64))])
def test_without_a_pile_there_is_nothing_to_ask(pile):
    model = everything().fit(X, Y, unlabelled=pile)
    assert model.unlabelled_proba_.shape == (0, 4)
    assert model.next_questions(3).tolist() == []


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        ({}, {}),
        ({"emu": TEXTS["owl"], "owl": TEXTS["emu"]}, {"emu": "owl", "owl": "emu"}),
        ({"wren": -TEXTS["wren"]}, {"wren": None}),
        (dict.fromkeys(NAMES, TEXTS["junk"]), {}),
    ],
)
def test_a_class_under_the_wrong_name_is_reported(texts, expected):
    model = FewShotClassifier(views=VIEWS, descriptions=TEXTS | texts)
    assert model.fit(FEATURES[PILE], NAMES[TRUTH[PILE]]).misnamed_ == expected
    assert model.flagged_.mean() < 0.02


@pytest.mark.parametrize("rows", [[0], [0, 1], [0, 4], [0, 0, 4, 4]])
@pytest.mark.parametrize("scale", [0, 1])
def test_however_little_there_is_the_answers_are_chances(rows, scale):
    model = FewShotClassifier(views=VIEWS, descriptions={"emu": TEXTS["emu"]})
    model.fit(scale * X[rows] + (1 - scale), Y[rows], unlabelled=FEATURES[PILE][:1])
    for chances in model.predict_proba(X), model.unlabelled_proba_:
        np.testing.assert_allclose(chances.sum(1), 1, rtol=1e-5)
    assert model.next_questions(2).tolist() == [0]


@pytest.mark.parametrize("convert", [pd.DataFrame, torch.tensor, np.ndarray.tolist])
def test_any_kind_of_array(convert):
    model = FewShotClassifier(views=np.array(VIEWS)).fit(
        convert(X), Y, unlabelled=convert(FEATURES[PILE]), strangers=convert(FEATURES[-2:])
    )
    assert model.unlabelled_proba_.shape == (160, 4)


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({"views": [16, 16]}, {}, "add up to 64"),
        ({"views": [64.0]}, {}, "whole numbers"),
        ({"views": [70, -6]}, {}, "whole numbers"),
        ({"descriptions": TEXTS}, {}, "vector of 64"),
        ({"descriptions": {"emu": "a large bird"}}, {}, "text encoder"),
        ({"descriptions": {"emu": np.full(64, np.nan)}}, {}, "finite"),
        ({"descriptions": {0: np.ones(64)}}, {}, "none of the classes"),
        ({"descriptions": np.ones((4, 64))}, {}, "must be a dict"),
        ({}, {"unlabelled": np.ones((3, 5))}, "`unlabelled` must be rows of 64"),
        ({}, {"strangers": np.full((3, 64), np.inf)}, "`strangers` must be rows of 64"),
    ],
)
def test_bad_evidence(settings, arguments, message):
    with pytest.raises(InputError, match=message):
        FewShotClassifier(**settings).fit(X, Y, **arguments)


def overcount_after_the_hardest_questions(seed):
    """How far the pile's expected share of mistakes lies above the real one, after 45 answers."""
    features, truth = blobs(classes=4, per_class=100, dim=64, noise=2.6, seed=seed)
    is_shown = np.arange(400) % 100 < 3
    is_asked = np.zeros(400, bool)
    for _ in range(4):
        rows, pile = is_shown | is_asked, np.flatnonzero(~is_shown & ~is_asked)
        evidence = {"unlabelled": features[pile]}
        model = FewShotClassifier().fit(
            features[rows], truth[rows], checked=is_asked[rows], **evidence
        )
        is_asked[pile[model.next_questions(15)]] = True
    wrong = np.mean(model.unlabelled_proba_.argmax(1) != truth[pile])
    return 1 - model.unlabelled_proba_.max(1).mean() - wrong


@falls_short("it expects 14% of the rest to be wrong, where 5% are")
def test_answers_to_the_hardest_questions_do_not_leave_it_unsure_of_the_rest():
    overcounts = [overcount_after_the_hardest_questions(seed) for seed in range(8)]
    assert np.abs(overcounts).mean() < 0.06

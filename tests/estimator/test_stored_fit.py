import pickle
from functools import partial

import numpy as np
import pytest
import safetensors.torch
import torch
from sklearn.base import clone

from rnnp import FewShotClassifier
from rnnp.episode import Head, HeadTester
from rnnp.estimator import classifier, stored
from rnnp.util.fingerprint import fingerprint
from support import blobs

FEATURES, LABELS = blobs(classes=4, per_class=12, noise=1.5)
WIDTH = FEATURES.shape[1]
ROWS = np.arange(len(LABELS))
IS_EXAMPLE, IS_PILE = (LABELS < 3) & (ROWS % 12 < 8), (LABELS < 3) & (ROWS % 12 >= 8)
NAMES = np.array(["owl", "tit", "wren", ""], object)[LABELS[IS_EXAMPLE]]
NAMES[0] = "wren"  # Once checked, it becomes a class of its own for most testers.
TEXTS = {name: FEATURES[12 * n, 4:] for n, name in enumerate(["owl", "tit", "wren"])}
EVIDENCE = {
    "views": ({"views": [4, WIDTH - 4]}, {}),
    "names": ({"views": [4, WIDTH - 4], "descriptions": TEXTS}, {}),
    "pile": ({}, {"unlabelled": FEATURES[IS_PILE]}),
    "strangers": ({}, {"strangers": FEATURES[LABELS == 3]}),
    "checked": ({}, {"checked": np.arange(24) < 3}),
    "groups": ({}, {"groups": np.arange(24) // 2}),
}


def fit(tester="sieve", evidence=(), features=FEATURES, **settings):
    """Return a fitted classifier, and what it was fitted with."""
    given = {"X": features[IS_EXAMPLE], "y": NAMES}
    for name in evidence:
        settings, given = settings | EVIDENCE[name][0], given | EVIDENCE[name][1]
    return FewShotClassifier(tester, **settings).fit(**given), given


def assert_is_restored(fitted, given):
    version, tensors = fitted.stored_fit()
    copies = {name: tensor.clone() for name, tensor in tensors.items()}
    from_file, tensors = clone(fitted), safetensors.torch.load(safetensors.torch.save(copies))
    from_file.restore(version, tensors, from_file.take_examples(**given))
    for restored in from_file, pickle.loads(pickle.dumps(fitted)):
        assert vars(restored).keys() == vars(fitted).keys()
        for ask in "predict", "predict_proba", "familiarity":
            ours, theirs = (getattr(model, ask)(FEATURES + 0.5) for model in (restored, fitted))
            np.testing.assert_array_equal(ours, theirs, strict=True)
        np.testing.assert_array_equal(restored.next_questions(), fitted.next_questions())
        for name, value in vars(fitted).items():
            if isinstance(value, np.ndarray):
                np.testing.assert_array_equal(getattr(restored, name), value, strict=True)
        assert restored.misnamed_ == fitted.misnamed_


@pytest.mark.parametrize("anchors", [10, 100])
@pytest.mark.parametrize("evidence", [[], *([name] for name in EVIDENCE), [*EVIDENCE]], ids=str)
def test_sieve_is_restored_to_the_bit_without_fitting(evidence, anchors, monkeypatch):
    fitted = fit(evidence=evidence, tester_params={"most_at_once": anchors})
    monkeypatch.delattr(classifier, "learn")
    assert_is_restored(*fitted)


class Dicey(HeadTester):
    def fit_head(self, task):
        means = task.support.mT @ task.labels
        return Head(partial(torch.matmul, other=means + torch.rand_like(means)))


@pytest.mark.parametrize("tester", ["nnp", "rnnp", "median", "lda", "linear", "ridge", Dicey])
def test_any_other_tester_is_fitted_again_to_the_same_answers(tester):
    assert_is_restored(*fit(tester, EVIDENCE))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_in_either_precision_and_with_an_adapter(dtype):
    features = FEATURES.astype(dtype)
    assert_is_restored(*fit(features=features))
    assert_is_restored(*fit("nnp", (), features, adapter=torch.nn.Linear(WIDTH, WIDTH)))


def test_a_change_to_the_names_of_the_tensors_comes_with_a_new_format():
    names = sorted(fit(evidence=EVIDENCE)[0].stored_fit()[1])
    assert {"beliefs.chances", "classes.duals", "evidence.pile.lesson.dual"} < {*names}
    assert (stored.FORMAT, fingerprint(names)) == (4, "7d32d86369447193")


def test_a_pickle_from_another_engine_is_fitted_again_and_says_so(monkeypatch, capsys):
    fitted, _ = fit(evidence=EVIDENCE)
    pickled = pickle.dumps(fitted)
    monkeypatch.setattr(stored, "version", lambda: "later")
    classifier.say_once.cache_clear()
    for _ in range(2):
        again = pickle.loads(pickled)
        np.testing.assert_array_equal(again.predict_proba(FEATURES), fitted.predict_proba(FEATURES))
    assert capsys.readouterr().err.count("fitted again") == 1

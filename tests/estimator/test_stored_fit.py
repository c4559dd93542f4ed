import json
from functools import partial

import numpy as np
import pytest
import torch
from sklearn.base import clone

from rnnp import FewShotClassifier
from rnnp.episode import Head, HeadTester
from rnnp.estimator.stored import restored_fit, stored_fit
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
    given = {}
    for name in evidence:
        settings, given = settings | EVIDENCE[name][0], given | EVIDENCE[name][1]
    return FewShotClassifier(tester, **settings).fit(features[IS_EXAMPLE], NAMES, **given)


def through_a_file(stored):
    """Only JSON and the tensors' values survive."""
    return stored._replace(
        attributes=json.loads(json.dumps(stored.attributes)),
        tensors={name: torch.tensor(each.numpy()) for name, each in stored.tensors.items()},
    )


def assert_is_restored(fitted, features=FEATURES):
    stored = stored_fit(fitted, features)
    assert stored is not None, "Add the head's new type or function to `stored.PARTS`."
    restored = restored_fit(clone(fitted), through_a_file(stored), features.copy())
    assert vars(restored).keys() == vars(fitted).keys(), "Update `stored.ATTRIBUTES`."
    queries = FEATURES + 0.5
    for ask in "predict", "predict_proba", "familiarity":
        np.testing.assert_array_equal(
            getattr(restored, ask)(queries), getattr(fitted, ask)(queries), strict=True
        )
    np.testing.assert_array_equal(restored.next_questions(), fitted.next_questions())
    for name, value in vars(fitted).items():
        if isinstance(value, np.ndarray):
            np.testing.assert_array_equal(getattr(restored, name), value, strict=True)
    assert restored.misnamed_ == fitted.misnamed_


@pytest.mark.parametrize("evidence", [[], *([name] for name in EVIDENCE), [*EVIDENCE]], ids=str)
def test_the_default_tester_is_restored_to_the_bit(evidence):
    assert_is_restored(fit(evidence=evidence))


@pytest.mark.parametrize("tester", ["nnp", "median", "lda", "linear", "ridge"])
def test_so_are_the_simple_testers(tester):
    assert_is_restored(fit(tester, EVIDENCE))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_in_either_precision_and_with_an_adapter(dtype):
    features = FEATURES.astype(dtype)
    assert_is_restored(fit(features=features), features)
    assert_is_restored(fit("nnp", (), features, adapter=torch.nn.Linear(WIDTH, WIDTH)), features)


def test_no_row_of_the_features_is_stored_again():
    stored = stored_fit(fit(evidence=["pile", "strangers"]), FEATURES)
    content = b"".join(each.numpy().tobytes() for each in stored.tensors.values())
    assert not any(row.tobytes() in content for row in FEATURES)


def test_a_head_with_a_users_own_function_is_not_stored():
    class Own(HeadTester):
        def fit_head(self, task):
            return Head(partial(torch.matmul, other=task.support.mT @ task.labels))

    assert stored_fit(fit(Own), FEATURES) is None


@pytest.mark.parametrize(
    "head",
    [
        ["function", "os.system"],
        ["record", "builtins.print", "hello"],
        ["record", "rnnp.episode.identity", 1],  # A listed function is never called while reading.
        ["module", "tester.forward", "torch.float32"],
        ["record", "rnnp.episode.Head", 1, 2, 3, 4],
        ["tensor", "values.1", [10**6], [1], 0],
        {"an": "object"},
        None,  # These two can be rebuilt, but can't answer.
        ["record", "rnnp.episode.Head", 1],
    ],
    ids=str,
)
def test_nothing_but_the_listed_parts_is_rebuilt(head):
    fitted = fit("nnp")
    stored = stored_fit(fitted, FEATURES)
    stored.attributes["head_"] = head
    assert restored_fit(fitted, stored, FEATURES) is None


def test_a_fit_that_lacks_an_attribute_is_not_used():
    fitted = fit("nnp")
    stored = stored_fit(fitted, FEATURES)
    del stored.attributes["flagged_"]
    assert restored_fit(fitted, stored, FEATURES) is None


def test_only_learned_attributes_are_set():
    fitted = fit("nnp")
    stored = stored_fit(fitted, FEATURES)
    stored.attributes.update(tester="rnnp", predict=None, __class__=None)
    assert vars(restored_fit(fitted, stored, FEATURES)).keys() == vars(fitted).keys()
    assert restored_fit(fitted, stored, FEATURES).tester == "nnp"


@pytest.mark.parametrize("evidence", [(), tuple(EVIDENCE)])
def test_a_fit_in_blocks_is_restored(evidence):
    assert_is_restored(fit(evidence=evidence, tester_params={"most_at_once": 0}))

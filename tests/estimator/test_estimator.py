import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from rnnp import FewShotClassifier
from rnnp.episode import Prediction, Tester
from rnnp.errors import InputError
from rnnp.nets.adapter import SetAttention
from rnnp.testers import TESTERS
from support import blobs, random_task

NAMES = np.array(["wren", "émeu", "雀", "owl"])


@pytest.fixture
def birds():
    """Uneven classes with three wrong labels, and clean queries."""
    features, truth = blobs(classes=4, per_class=30, dim=32, noise=0.6)
    support = np.concatenate([30 * c + np.arange(n) for c, n in enumerate((5, 8, 12, 20))])
    given = truth[support]
    given[[6, 15, 30]] = 3, 0, 1
    query = np.setdiff1d(np.arange(len(truth)), support)
    return (
        features[support],
        NAMES[given],
        NAMES[truth[support]],
        features[query],
        NAMES[truth[query]],
    )


@parametrize_with_checks([FewShotClassifier()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("tester", ["sieve", "rnnp", "nnp", "lda", "ridge"])
def test_wrong_labels_are_found_and_overruled(birds, tester):
    support, given, truth, query, target = birds
    model = FewShotClassifier(tester).fit(support, given)
    assert model.flagged_.tolist() == (given != truth).tolist()
    assert model.suggested_labels_.tolist() == truth.tolist()
    assert model.label_quality_[given != truth].max() < model.label_quality_[given == truth].min()
    assert model.score(query, target) == 1


@pytest.mark.parametrize(
    "name", ["sieve", "rnnp", "median", "matching", "linear", "nearest_k", "lda"]
)
def test_it_answers_as_the_tester_does_however_the_queries_are_split(name, monkeypatch):
    monkeypatch.setattr("rnnp.nets.samples.ROWS_PER_TURN", 3)
    task = random_task(sizes=(1, 3, 6), episodes=1, queries=7)
    model = FewShotClassifier(name).fit(task.support[0], task.labels[0].argmax(-1))
    expected = TESTERS[name]().double()(task).logits[0].softmax(-1)
    np.testing.assert_allclose(model.predict_proba(task.query[0]), expected, atol=1e-9)


def test_the_adapter_is_applied_without_dropout_and_left_unchanged():
    adapter = SetAttention(32)
    torch.nn.init.normal_(adapter.output.weight)
    task = random_task(episodes=1)
    model = FewShotClassifier("nnp", adapter=adapter).fit(
        task.support[0], task.labels[0].argmax(-1)
    )
    assert adapter.training
    assert adapter.output.weight.dtype == torch.float32
    with torch.no_grad():
        expected = TESTERS["nnp"]()(random_task(episodes=1, adapt=adapter.double().eval())).logits
    np.testing.assert_allclose(model.predict_proba(task.query[0]), expected[0].softmax(-1))


def test_a_testers_own_class_needs_only_logits(birds):
    class Dot(Tester):
        def forward(self, task):
            return Prediction(task.query @ task.support.mT @ (task.labels / task.labels.sum(1)))

    support, given, truth, *_ = birds
    assert FewShotClassifier(Dot).fit(support, given).suggested_labels_.tolist() == truth.tolist()


def test_a_tester_that_looks_at_the_other_queries_is_asked_about_one_at_a_time(birds):
    class Centring(Tester):
        def forward(self, task):
            query = task.query - 0.1 * task.query.mean(1, keepdim=True)
            return Prediction(0.01 * query @ task.support.mT @ task.labels)

    support, given, _, query, _ = birds
    model = FewShotClassifier(Centring).fit(support, given)
    np.testing.assert_array_equal(model.predict_proba(query)[:2], model.predict_proba(query[:2]))


@pytest.mark.parametrize("tester", ["sieve", "rnnp_gaussian", "linear"])
def test_fitting_leaves_the_global_random_numbers_alone(birds, tester):
    before = torch.get_rng_state()
    FewShotClassifier(tester).fit(*birds[:2]).predict(birds[3][:2])
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(
    "labels",
    [
        ["a", "b", np.nan, "a"],
        ["a", "b", None, "a"],
        [0, 1, None, 0],
        np.array([0, 1, np.nan, 0]),
        pd.Series(["a", "b", None, "a"], dtype="string"),
        pd.Series(["a", "b", None, "a"], dtype="category"),
        pd.Series([0, 1, None, 0], dtype="Int64"),
    ],
)
def test_a_missing_label_is_refused(labels):
    with pytest.raises(InputError, match=r"no label for 1 .* row 2"):
        FewShotClassifier().fit(np.eye(4), labels)


def test_text_is_always_a_label_and_numbers_are_not_made_text():
    names = ["None", "nan"]
    model = FewShotClassifier().fit(np.eye(4), names * 2, groups=names * 2)
    assert model.classes_.tolist() == names
    with pytest.raises(InputError, match="mixes text"):
        FewShotClassifier().fit(np.eye(4), ["1", 1, 2, 2])


@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame,
        np.ndarray.tolist,
        lambda values: torch.tensor(values, requires_grad=True),
        lambda values: torch.tensor(values, dtype=torch.bfloat16),
    ],
)
def test_any_kind_of_array(birds, convert):
    support, given, _, query, target = birds
    model = FewShotClassifier().fit(convert(support), pd.Series(given, dtype="category"))
    assert model.predict(convert(query)).tolist() == target.tolist()


def test_changing_the_array_after_fit_changes_nothing(birds):
    support, given, _, query, target = birds
    model = FewShotClassifier().fit(support, given)
    support[:] = 0
    assert model.score(query, target) == 1


def test_grid_search_over_a_pipeline(birds):
    support, given, _, query, target = birds
    grid = {"fewshotclassifier__tester_params": [{"alpha": 0.6}, {"alpha": 0.8}]}
    pipeline = make_pipeline(StandardScaler(), FewShotClassifier("rnnp"))
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(support, given)
    assert search.score(query, target) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("sive",), "choose from"),
        (("rnnp_mixup",), "works on images"),
        (("tranfs",), "give backbone_fingerprint"),
        (("tranfs", None, None, "0123"), "another backbone"),
        (("rnnp", {"alfa": 0.5}), "alfa.*settings are alpha"),
        (("rnnp", {"alpha": 2}), "between 0 and 1"),
        ((TESTERS["nnp"](),), "not an instance"),
    ],
)
def test_bad_settings(birds, arguments, message):
    with pytest.raises(InputError, match=message):
        FewShotClassifier(*arguments).fit(*birds[:2])


@pytest.mark.parametrize(
    ("tester", "examples", "classes", "message"),
    [
        ("nnp", 200_001, 2, "more than 200,000"),
        ("sieve", 6000, 2001, "limit of 2,000"),
        ("ridge", 10_001, 2, "Ridge takes up to 10,000"),
        ("rnnp", 10_001, 2, "RNNP takes up to 10,000"),
    ],
)
def test_limits(tester, examples, classes, message):
    with pytest.raises(InputError, match=message):
        FewShotClassifier(tester).fit(np.ones((examples, 1)), np.arange(examples) % classes)


@pytest.mark.parametrize("tester", ["nnp", "lda", "median"])
def test_a_tester_that_needs_no_limit_has_none(tester):
    features, labels = blobs(classes=2, per_class=5001, dim=4, noise=0.1)
    assert FewShotClassifier(tester).fit(features, labels).score(features, labels) > 0.99


@pytest.mark.parametrize(("most_compared", "is_checked"), [(1000, False), (90, True)])
def test_sampling_leaves_a_rare_look_familiar(monkeypatch, most_compared, is_checked):
    monkeypatch.setattr("rnnp.estimator.strangers.MAX_COMPARED", most_compared)
    rng = np.random.default_rng(0)
    looks, centres = np.arange(7).repeat([490, 490, 4, 4, 4, 4, 4]), rng.normal(size=(7, 64))
    features = centres[looks] + 0.3 * rng.normal(size=(1000, 64))
    model = FewShotClassifier("nnp").fit(features, looks % 2, checked=(looks > 1) & is_checked)
    assert (model.familiarity(centres) > 0.5).all()


def test_imports_stay_light():
    code = (
        "import sys, rnnp.cli.app; assert 'torch' not in sys.modules;"
        "from rnnp import *;"
        "assert not {'pytorch_lightning', 'hydra', 'wandb'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)

"""Further torchmetrics, against scikit-learn's."""

from functools import partial

import numpy as np
import pytest
import torch
from sklearn.metrics import confusion_matrix, f1_score
from torchmetrics import F1Score, Metric
from torchmetrics.classification import (
    BinaryAccuracy,
    BinaryAUROC,
    MulticlassAccuracy,
    MulticlassConfusionMatrix,
    MulticlassRecallAtFixedPrecision,
    MulticlassROC,
)

from rnnp import evaluate
from rnnp.errors import InputError
from rnnp.evaluation.added_metrics import AddedMetric
from support import blobs

UNEVEN = {"ways": "3-5", "queries": "1-6", "episodes": 12}


def scored(metrics, **settings):
    """The result, and each episode's true classes and answers."""
    seen = []

    class Watching(Metric):
        def update(self, chances, target):
            np.testing.assert_allclose(chances.sum(1), 1, rtol=1e-5)
            seen.append((target.numpy(), chances.argmax(1).numpy()))

        def compute(self):
            return torch.nan

    result = evaluate("nnp", *blobs(noise=2), metrics=metrics | {"nan": Watching}, **settings)
    return result, seen[-result.episodes :]


def test_a_metric_is_averaged_over_the_episodes_unless_it_is_pooled():
    f1 = partial(F1Score, task="multiclass", average="macro")
    result, answers = scored({"f1": f1, "pooled": AddedMetric(f1, pooled=True)}, **UNEVEN)
    assert 100 * np.mean([np.mean(a == b) for a, b in answers]) == pytest.approx(result.accuracy)
    each = np.mean([f1_score(*episode, average="macro") for episode in answers])
    pooled = f1_score(*np.concatenate(answers, 1), average="macro")
    assert result.metrics == pytest.approx({"f1": each, "pooled": pooled, "nan": None}, abs=1e-6)
    assert result.logged()["test/metrics/f1"] == result.metrics["f1"]


def test_a_value_can_be_a_table_or_have_parts_and_a_built_metric_is_left_alone():
    built = MulticlassAccuracy(5, average="micro")
    metrics = {"own": built, "table": AddedMetric(MulticlassConfusionMatrix, pooled=True)}
    metrics["recall"] = partial(MulticlassRecallAtFixedPrecision, min_precision=0.5)
    result, answers = scored(metrics, episodes=3)
    assert result.metrics["own"] == pytest.approx(result.accuracy / 100, abs=1e-6)
    assert result.metrics["table"] == confusion_matrix(*np.concatenate(answers, 1)).tolist()
    assert len(result.metrics["recall/0"]) == 5
    assert "test/metrics/table" not in result.logged()
    assert not built.update_called


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        (BinaryAccuracy, "as the multiclass ones do"),
        (MulticlassAccuracy(2), "mine failed"),
        (dict, "mine failed"),
        (torch.nn.ReLU, "it is a ReLU"),
        (MulticlassROC, "pooled: true"),
        (AddedMetric(MulticlassAccuracy, "yes"), "true or false"),
    ],
)
def test_a_metric_that_cannot_work_is_refused_before_any_episode(metric, message):
    with pytest.raises(InputError, match=message):
        evaluate("nnp", *blobs(), episodes=10**9, metrics={"mine": metric})


def test_a_metric_can_judge_the_labels_of_a_tester_that_does():
    metrics = {"found": AddedMetric(BinaryAUROC, judges="labels")}
    settings = {"noise": 0.4, "shots": "5-8", "episodes": 9, "metrics": metrics}
    result = evaluate("rnnp", *blobs(noise=2), **settings)
    assert result.metrics["found"] == pytest.approx(result.auroc, abs=1e-4)
    assert evaluate("oracle", *blobs(), **settings).metrics == {"found": None}

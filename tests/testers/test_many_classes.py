"""Soft k-means when the classes are many."""

import numpy as np
import pytest
import torch

from rnnp import FewShotClassifier, evaluate, export_model
from rnnp.testers import RNNP
from support import blobs, random_task


@pytest.mark.parametrize("tester", ["ronfa", "rnnp"])
def test_far_classes_do_not_drown_a_centre(tester):
    features, labels = blobs(classes=120, per_class=7, dim=64, noise=1.6)
    result = evaluate(tester, features, labels, ways=120, queries=2, episodes=1, noise=0.4)
    assert result.gain > 0


@pytest.mark.usefixtures("no_gradients")
def test_a_query_that_moves_only_the_near_centres_gets_nearly_the_exact_answer(monkeypatch):
    task = random_task(sizes=[5] * 45, queries=40)
    near, apart = RNNP()(task).logits, RNNP(include_query=False)(task).logits
    alone = RNNP().fit_head(task).logits(task.query[:, 3:4])
    torch.testing.assert_close(alone, near[:, 3:4])
    monkeypatch.setattr("rnnp.testers.rnnp.tester.MOST_MOVED", 45)
    exact = RNNP()(task).logits
    assert torch.dist(near, exact) < torch.dist(apart, exact) / 2


def test_rnnp_is_exported_with_more_classes_than_a_query_moves(tmp_path, monkeypatch):
    monkeypatch.setattr("rnnp.testers.rnnp.tester.MOST_MOVED", 10)
    features, labels = blobs(classes=24, per_class=4, noise=1.5)
    uneven = np.random.default_rng(0).permutation(96)[:70]
    model = FewShotClassifier("rnnp", {"iterations": 1}).fit(features[uneven], labels[uneven])
    export_model(model, tmp_path / "model.onnx")  # It refuses a graph whose answers differ.
    assert (tmp_path / "model.onnx").exists()

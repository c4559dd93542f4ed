"""The statistics of a result, against reference implementations."""

import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.metrics import roc_auc_score

from rnnp.engine.rows import Rows
from rnnp.episode import Episodes, Prediction
from rnnp.evaluation import scores
from rnnp.evaluation.tasks import without_wrong_labels


def test_auroc_counts_ties_as_half():
    rng = np.random.default_rng(0)
    quality, right = rng.integers(5, size=(20, 30)) / 4, rng.random((20, 30)) < 0.6
    expected = [roc_auc_score(*pair) for pair in zip(right, quality, strict=True)]
    actual = scores.auroc(torch.tensor(quality), torch.tensor(right), torch.tensor(~right))
    np.testing.assert_allclose(actual, expected, rtol=1e-6)


def test_auroc_is_undefined_without_a_wrong_label():
    right = torch.ones(1, 5, dtype=torch.bool)
    assert scores.auroc(torch.rand(1, 5), right, ~right).isnan().all()


def test_the_summary_equals_a_direct_computation():
    torch.manual_seed(0)
    logits, baseline = 2 * torch.randn(2, 30, 20, 4)
    target, given, truth = torch.randint(4, (30, 20)), *torch.randint(4, (2, 30, 8))
    episodes = Episodes(torch.arange(30), given, given, truth, target, target)
    table = Rows(30, scores.COLUMNS)
    for rows in slice(20, 30), slice(0, 25):  # An episode that comes twice counts once.
        some = Episodes(*(part[rows] for part in episodes))
        labels, prediction = torch.eye(4)[some.given], Prediction(logits[rows])
        answered = scores.Answered(some, labels, prediction, baseline[rows])
        table.update(some.number, scores.score_episodes(answered))
    figures, _ = scores.summarise(table.gathered())

    correct = (logits.argmax(-1) == target).numpy()
    gains = 100 * (correct.mean(1) - (baseline.argmax(-1) == target).numpy().mean(1))
    low, high = stats.ttest_1samp(gains, 0).confidence_interval()
    confidence = logits.softmax(-1).amax(-1).numpy()
    in_bins = [(confidence * 10).astype(int) == number for number in range(10)]
    error = sum(abs(confidence[b].sum() - correct[b].sum()) for b in in_bins) / correct.size
    assert figures["accuracy"] == pytest.approx(100 * correct.mean())
    assert figures["gain"] == pytest.approx(gains.mean(), abs=1e-5)
    assert figures["gain_ci95"] == pytest.approx((high - low) / 2)
    assert figures["noise_realised"] == pytest.approx((given != truth).float().mean().item())
    assert figures["calibration_error"] == pytest.approx(100 * error, abs=1e-4)
    assert figures["auroc"] is figures["support_accuracy"] is None


def test_the_oracle_drops_wrong_labels_but_empties_no_class():
    given, truth = torch.tensor([[0, 0, 1, 1]]), torch.tensor([[0, 1, 0, -1]])
    kept = without_wrong_labels(torch.eye(2)[given], Episodes(*[given] * 3, truth, given, given))
    assert kept[0].tolist() == [[1, 0], [0, 0], [0, 1], [0, 1]]

"""The benchmarks of `FewShotClassifier` run, at their smallest."""

import numpy as np
import pytest

import estimator_costs
import evidence
import in_blocks
import trust
from support import blobs


@pytest.fixture
def saved(tmp_path):
    features, labels = blobs(classes=4, per_class=42, dim=24, noise=0.5)
    descriptions = [features[labels == label, -8:].mean(0) for label in range(4)]
    arrays = {"features": features, "labels": labels}
    np.savez(tmp_path / "plain.npz", **arrays)
    np.savez(tmp_path / "views.npz", **arrays, views=[16, 8], descriptions=descriptions)
    return tmp_path


def cells(output, title):
    row = next(line for line in output.splitlines() if line.startswith(f"| {title} |"))
    return row.strip("| ").split(" | ")[1:]


def test_evidence(saved, capsys):
    evidence.main([str(saved / "views.npz"), "--tasks", "1"])
    accuracies = [float(cell) for cell in cells(capsys.readouterr().out, "10 a class, 0% wrong")]
    assert len(accuracies) == len(evidence.EVIDENCE) + len(evidence.RIVALS)
    assert min(accuracies) > 80


def test_trust(saved, capsys):
    trust.main([str(saved / "plain.npz"), "--tasks", "1"])
    assert float(cells(capsys.readouterr().out.split("strangers:")[1], "plain")[0]) > 0.9


def test_classifiers(saved, capsys):
    pytest.importorskip("cleanlab")
    import classifiers

    classifiers.main([str(saved / "plain.npz"), "--shots", "6", "--labels", "1"])
    assert float(cells(capsys.readouterr().out, "plain")[2]) > 90


def test_in_blocks(saved, capsys):
    in_blocks.main([str(saved / "plain.npz"), "--folds", "2"])
    assert float(cells(capsys.readouterr().out, "plain")[3]) > 90


def test_costs(capsys):
    estimator_costs.main(["--tiny"])
    assert cells(capsys.readouterr().out, "10")[0].endswith(" s")

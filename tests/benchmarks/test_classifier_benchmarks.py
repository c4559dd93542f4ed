"""The benchmarks of `FewShotClassifier` run, at their smallest."""

from operator import attrgetter

import numpy as np
import pytest

import estimator_costs
import evidence
import refit
import rnnp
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


def test_costs(capsys):
    estimator_costs.main(["--tiny"])
    assert cells(capsys.readouterr().out, "10")[0].endswith(" s")


def test_refit_moves_a_number_that_is_far_off_and_knows_every_tuned_one(saved, capsys, monkeypatch):
    for groups in refit.TUNED.values():
        for module, names in groups.items():
            for name in names.split():  # This also puts each back afterwards.
                monkeypatch.setattr(f"rnnp.{module}.{name}", attrgetter(f"{module}.{name}")(rnnp))
    monkeypatch.setattr(refit.trials, "UNSEEN_MISTAKES", -9)
    monkeypatch.setitem(refit.TUNED, "evidence", {"testers.evidence.names": "WEIGHT"})
    monkeypatch.setitem(refit.TUNED, "votes", {"labels.crowd": "WORTH_OF_ABILITY"})
    files = "--views", str(saved / "views.npz"), "--features", str(saved / "plain.npz")
    refit.main([*files, "--tasks", "1"])
    today, best, before, after = cells(capsys.readouterr().out, "estimator.trials.UNSEEN_MISTAKES")
    assert float(today) < float(best)
    assert float(after) < float(before)

"""benchmarks/feature_commands.py and review_ranking.py, at their smallest."""

import numpy as np
import pytest

import feature_commands
from support import blobs, rnnp

pytestmark = pytest.mark.usefixtures("here")


def test_each_command_is_timed(monkeypatch, capsys):
    monkeypatch.setattr(feature_commands, "run_command", lambda *words: f"exit {rnnp(*words)}")
    feature_commands.main(["30x3", "--tester", "nnp"])
    assert "| 30 x 3 | exit 0 | exit 0 | exit 0 |" in capsys.readouterr().out


def test_plain_mistakes_come_first_in_both_rankings(capsys):
    pytest.importorskip("cleanlab")
    import review_ranking

    features, labels = blobs(classes=2, per_class=20, noise=0.3)
    given = labels ^ (np.arange(40) % 10 == 3)
    np.savez("blobs.npz", features=features, labels=labels, given_labels=given)
    review_ranking.main(["blobs.npz"])
    assert capsys.readouterr().out.count("| 100 / 50 | 100 / 100 | 50 / 100 |") == 2

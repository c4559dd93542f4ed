import numpy as np

import promise
from support import blobs


def test_on_classes_that_lie_apart_nearly_all_is_answered(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(promise, "SAMPLES", 5)
    features, labels = blobs(classes=3, noise=0.3)
    np.savez(tmp_path / "apart", features=features, labels=labels)
    promise.main([str(tmp_path / "apart.npz")])
    _, name, *shares, broken, _ = capsys.readouterr().out.splitlines()[2].split("|")
    assert (name, broken) == (" apart ", " 0.0% ")
    assert all(float(share.strip(" %")) > 90 for share in shares)

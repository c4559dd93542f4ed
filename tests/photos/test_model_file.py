from pathlib import Path

import numpy as np
import pytest

from photo_support import make_checkpoint, save_photo
from rnnp import PhotoModel, fit_photos
from rnnp.estimator import classifier, stored

pytestmark = pytest.mark.usefixtures("coloured_photos")


@pytest.fixture
def fits(monkeypatch):
    """A list that gains an item whenever a classifier is fitted."""
    calls, fit = [], classifier.learn

    def counted(*arguments, **options):
        calls.append(1)
        return fit(*arguments, **options)

    monkeypatch.setattr(classifier, "learn", counted)
    return calls


def fit_with_a_pile_and_strangers(kind="protonet", tester=None):
    for seed in range(3):
        save_photo(Path(f"photos/_none/{seed}.png"), "red", 20 + seed)
        save_photo(Path(f"pile/{seed}.png"), "green", 30 + seed)
    backbone = make_checkpoint(Path("tiny.ckpt"), kind)
    return fit_photos(["photos", "pile"], "m.safetensors", backbone=backbone, tester=tester)


def answers(model):
    features = model.examples.features
    return np.c_[
        model.chances(features, model.examples.hashes), model.classifier.familiarity(features)
    ]


@pytest.mark.parametrize(("kind", "tester"), [("protonet", "sieve"), ("feat", "nnp")])
def test_loading_changes_no_answer_and_never_fits_sieve(fits, kind, tester):
    fitted = fit_with_a_pile_and_strangers(kind, tester)
    fits.clear()
    loaded = PhotoModel.load("m.safetensors")
    loaded.save("again.safetensors")
    Path("m.safetensors").write_bytes(b"")  # A loaded model no longer depends on its file.
    for model in loaded, PhotoModel.load("again.safetensors"):
        np.testing.assert_array_equal(answers(model), answers(fitted))
    assert not fits or tester != "sieve"


def test_a_fit_of_another_version_is_made_again_from_the_examples(fits, monkeypatch):
    fitted = fit_with_a_pile_and_strangers()
    fits.clear()
    monkeypatch.setattr(stored, "version", lambda: "later")
    np.testing.assert_allclose(
        answers(PhotoModel.load("m.safetensors")), answers(fitted), atol=1e-6
    )
    assert len(fits) == 1


@pytest.mark.parametrize("tester", ["sieve", "matching"])
def test_a_model_as_a_source_is_fitted_only_once(fits, tester):
    fit_with_a_pile_and_strangers(tester=tester)
    fits.clear()
    fit_photos("m.safetensors", "again.safetensors")
    assert len(fits) == 1

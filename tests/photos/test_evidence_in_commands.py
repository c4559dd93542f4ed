"""The photo commands with all their evidence: views, names, the pile and strangers."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.preprocessing import normalize

from backbone_support import VIEWS, publish_stand_ins, use_stand_ins
from photo_support import COLOURS, TINY, read_rows, save_photo
from rnnp import PhotoModel, audit_photos, fit_photos, predict_photos
from rnnp.errors import InputError
from rnnp.nets import siglip
from rnnp.photos import collection
from rnnp.photos.embedding.encoder import Encoder
from rnnp.photos.labelling.session import open_session
from rnnp.photos.summary import summarise
from rnnp.testers.own import choose_tester
from rnnp.testers.sieve.network import SieveNetwork
from support import rnnp

pytestmark = pytest.mark.usefixtures("coloured_photos")
QUICK = {"backbone": "tiny.ckpt", "tester": "nnp"}
OWN = """
from rnnp.testers import NNP

class Mine(NNP):
    pass
"""


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    publish_stand_ins(folder := tmp_path_factory.mktemp("hub"))
    return folder


def save_pile(folder, count):
    for seed in range(count):
        save_photo(Path(folder, f"{seed}.png"), [*COLOURS][seed % 3], 20 + seed)


def answers(model, photos):
    return [(each.labels, each.confidences) for each in predict_photos(model, photos, top_k=3)]


def test_the_default_model_has_everything_and_needs_no_text_side_or_pile(hub, monkeypatch):
    use_stand_ins(hub, monkeypatch)
    save_pile("pile", 6)
    fitted = fit_photos(["photos", "pile"], "m", image_size=32, describe={"red": "black bear"})
    classifier, before = fitted.classifier, answers(fitted, "new")
    assert (fitted.encoder.name, classifier.views, len(classifier.unlabelled_)) == (
        "best",
        VIEWS,
        6,
    )
    described = fitted.encoder.descriptions(["black_bear"])["black_bear"]
    np.testing.assert_array_equal(classifier.descriptions["red"], described)

    for folder in "pile", "cache":
        shutil.rmtree(folder)
    monkeypatch.delattr(siglip, "text_features")
    assert answers("m", "new") == answers(fit_photos("m", pack_backbone=True), "new") == before
    extended = fit_photos(["m", "photos"])
    assert (extended.words, len(extended.classifier.unlabelled_)) == ({"red": "black bear"}, 6)


def test_the_live_page_guesses_with_the_weights_and_names_that_save_takes(hub, monkeypatch):
    use_stand_ins(hub, monkeypatch)
    old = fit_photos("photos", image_size=32)
    with torch.no_grad():
        next(old.classifier.tester_.parameters()).add_(1)
    old.classifier.descriptions["red"] += 1
    old.save("m")
    with open_session([Path("m")], Path("labels.csv"), unlabelled=[Path("new")]) as session:
        guessing = session.method.classifier(session.classes)
    saved = fit_photos(["m", "new"]).classifier
    assert guessing.tester == saved.tester == "sieve"
    for classifier in guessing, saved:
        np.testing.assert_array_equal(
            classifier.descriptions["red"], old.classifier.descriptions["red"]
        )


def test_a_model_says_how_large_its_backbones_download_is(hub, here, monkeypatch, capsys):
    use_stand_ins(hub, monkeypatch)
    fit_photos("photos", "m", backbone="small", tester="nnp", image_size=32)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(here / "empty"))
    with pytest.raises(InputError, match="connection"):
        PhotoModel.load("m")
    assert "small, needs a download of 88.0 MB" in capsys.readouterr().err


@pytest.mark.parametrize("image_size", [None, 32])
def test_opening_a_model_loads_no_backbone(hub, monkeypatch, image_size):
    use_stand_ins(hub, monkeypatch)
    fitted = fit_photos("photos", "m", backbone="small", tester="nnp", image_size=image_size)
    monkeypatch.setitem(sys.modules, "timm", None)
    assert PhotoModel.load("m").encoder.probe == fitted.encoder.probe


def test_unlabelled_photos_are_the_pile_and_get_a_guess(here, capsys):
    save_pile("photos/no_label", 6)
    assert rnnp("audit", "photos", "-o", "out", *TINY, "--tester", "nnp") == 0
    said = capsys.readouterr().err
    assert ("6 photos have no label" in said, "Left out" in said) == (True, False)
    rows = [row for row in read_rows(here / "out/labels.csv") if not row["label"]]
    assert [row["suggested_label"] for row in rows] == [*COLOURS] * 2


def test_a_photo_of_the_pile_does_not_vote_for_itself_and_leaves_it_once_labelled():
    save_pile("pile", 6)
    model = fit_photos(["photos", "pile"], "m", **QUICK)
    for answer, chances in zip(
        predict_photos("m", "pile"), model.classifier.unlabelled_proba_, strict=True
    ):
        assert answer.confidences[0] / answer.familiarity == pytest.approx(chances.max())
    Path("t.csv").write_text("path,label\npile/0.png,red")
    again = fit_photos(["m", "t.csv", "pile"]).classifier
    assert (len(again.given_), len(again.unlabelled_proba_)) == (21, 5)


def test_only_a_sample_of_a_large_pile_is_read_and_kept(monkeypatch):
    monkeypatch.setattr(collection, "most_landmarks", lambda *_: 4)
    save_pile("pile", 9)
    model = fit_photos(["photos", "pile"], "m", **QUICK)
    assert (len(model.audit.unlabelled), len(model.examples)) == (9, 24)
    assert len(fit_photos(["m", "new"]).examples) == 24


def test_an_audit_fills_its_page_with_guesses_though_it_learns_from_none(here, monkeypatch):
    monkeypatch.setattr(collection, "most_landmarks", lambda *_: 0)
    monkeypatch.setattr("rnnp.photos.audit.MOST_ON_A_PAGE", 6)
    save_pile("pile", 9)
    audit_photos(["photos", "pile"], "out", **QUICK)
    pile = [row for row in read_rows(here / "out/labels.csv") if row["note"] == "no label"]
    assert (len(pile), sum(bool(row["suggested_label"]) for row in pile)) == (9, 6)


def test_photos_labelled_none_teach_the_model_to_reject_their_like(here):
    def save_orange(path, seed):
        photo = Image.open(save_photo(here / path, "red", seed))
        Image.blend(photo, Image.new("RGB", photo.size, (230, 110, 30)), 0.4).save(path)

    save_orange("orange.png", 9)
    without = fit_photos("photos", backbone="tiny.ckpt")
    for seed in range(10, 15):
        save_orange(f"photos/_none/{seed}.png", seed)
    model = fit_photos("photos", "m", backbone="tiny.ckpt")
    assert (model.classes, len(model.audit.strangers), model.audit.skipped) == (
        sorted(COLOURS),
        5,
        [],
    )
    (before,), (after, red) = (
        predict_photos(without, "orange.png"),
        predict_photos("m", ["orange.png", "new/red.HEIC"]),
    )
    assert after.familiarity < min(before.familiarity / 2, 0.5) < red.familiarity


def test_classes_under_each_others_names_are_reported(monkeypatch):
    Path("photos/red/green-6.png").unlink()
    Path("photos/blue/red-6.png").unlink()
    plain = fit_photos("photos", **QUICK).examples
    centred = normalize(plain.features) - normalize(plain.features).mean(0)
    looks = {name: centred[plain.labels == name].mean(0) for name in COLOURS}
    swapped = looks | {"red": looks["blue"], "blue": looks["red"]}
    monkeypatch.setattr(Encoder, "descriptions", lambda *_: swapped)
    monkeypatch.setattr("rnnp.estimator.misnamed.CLEAR_LEAD", 0)  # These features are all alike.
    audit = audit_photos("photos", **QUICK)
    assert audit.misnamed == {"blue": "red", "red": "blue"}
    assert "The photos of blue look more like red" in summarise(audit).warnings[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--describe", "red"], "a class and its words"),
        (["--describe", "rde=a red thing"], "rde, which is not a class"),
        (["--describe", "red=a red thing"], "doesn't read class names"),
        (["--tester", "seive"], "one of nnp"),
        (["--tester", "absent.Mine"], "can't be imported"),
        (["--tester", "pathlib.Path"], "not a tester's class"),
        (["--tester", "tiny.ckpt"], "model=sieve"),
    ],
)
def test_bad_options(options, message, capsys):
    assert rnnp("fit", "photos", "-o", "m", *TINY, *options) == 1
    assert message in capsys.readouterr().err


def test_a_trained_sieve_of_any_shape_stays_in_its_model(here):
    network = SieveNetwork(rounds=1, width=8)
    metadata = {
        "format": 1,
        "model": {"name": "sieve"},
        "network": {"format": 2, "rounds": 1, "width": 8},
    }
    torch.save({"rnnp": metadata, "state_dict": network.state_dict(prefix="network.")}, "own.ckpt")
    fit_photos("photos", "m", backbone="tiny.ckpt", tester="own.ckpt")
    Path("own.ckpt").unlink()
    for model in PhotoModel.load("m"), fit_photos(["m", "photos"]):
        torch.testing.assert_close(
            model.classifier.tester_.network.state_dict(), network.state_dict()
        )


def test_a_model_never_imports_its_own_tester_unasked(here, capsys):
    (here / "my_tester.py").write_text(OWN)
    (here / "my_tester_too.py").write_text(OWN)
    model = fit_photos("photos", backbone="tiny.ckpt", tester="my_tester.Mine")
    assert model.tester == "my_tester.Mine"
    # As in a later process, which has not imported the class.
    PhotoModel(model.classifier, model.encoder, "my_tester_too.Mine", model.examples).save("m")
    with pytest.raises(InputError, match=r"--tester my_tester_too\.Mine"):
        PhotoModel.load("m")
    assert "my_tester_too" not in sys.modules
    assert rnnp("predict", "m", "new", "--tester", "my_tester_too.Mine") == 0
    assert "3 classified" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["mine.yaml", "mine.py"])
def test_a_testers_source_file_is_not_taken_for_weights(tmp_path, name):
    (tmp_path / name).touch()
    with pytest.raises(InputError, match=r"as module\.Class"):
        choose_tester(tmp_path / name)

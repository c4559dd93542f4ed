"""What follows the first audit: judging a model, correcting it, and adding to it."""

import lzma
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from photo_support import COLOURS, MISFILED, TINY, read_rows, save_photo
from rnnp import PhotoModel, audit_photos, fit_photos, predict_photos, score_photos
from rnnp.errors import InputError
from rnnp.labels.table import write_table
from rnnp.photos.review import pile, static_page
from support import falls_short, rnnp

pytestmark = pytest.mark.usefixtures("coloured_photos")
QUICK = {"backbone": "tiny.ckpt", "tester": "nnp"}


def checked_table(labels):
    rows = [[path, label, True] for path, label in labels.items()]
    write_table(Path("checked.csv"), ["path", "label", "checked"], rows)
    return "checked.csv"


def save_grey(path, seed=0):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pixels = np.random.default_rng(seed).integers(230, 256, (40, 48, 3), "u1")
    Image.fromarray(pixels).save(path)


def test_fit_says_how_good_the_model_is(here, capsys):
    save_grey("photos/white/0.png")
    shutil.copy("photos/green/green-0.png", "photos/green/again.png")
    assert rnnp("fit", "photos", "-o", "m", *TINY, "--tester", "nnp") == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert "blue 7 7 86% green 7 6 100% red 7 7 86% white 1 1 -" in printed
    assert "90.0% of 20 (95% interval: 69.9% to 97.2%)" in printed
    assert "agreement with your labels" in printed
    assert "Too small to judge, with under 5 distinct photos: white." in printed


def test_a_checked_label_is_trusted_by_the_next_audit_and_by_the_model():
    table = checked_table({"photos/red/green-6.png": "red"})
    audit = audit_photos([table, "photos"], "review", backbone="tiny.ckpt")
    assert [example.path.name for example in audit.flagged] == ["red-6.png"]
    fit_photos("review/labels.csv", "m", backbone="tiny.ckpt")
    loaded = PhotoModel.load("m").classifier
    assert loaded.label_quality_[loaded.checked_].tolist() == [1]


def test_a_misfiled_photos_resized_copies_are_flagged_as_one(here):
    blots = np.random.default_rng(0).normal(COLOURS["green"], 25, (12, 16, 3)).clip(0, 255)
    for width in range(96, 192, 16):
        photo = Image.fromarray(blots.astype("u1")).resize((width, width * 3 // 4))
        photo.save(f"photos/blue/copy-{width}.jpg", quality=90)
    copies = [
        e for e in audit_photos("photos", backbone="tiny.ckpt").flagged if "copy" in e.path.name
    ]
    assert (len(copies), len({example.group for example in copies})) == (6, 1)


def test_strangers_are_named_as_such(here):
    save_grey("new/white.png")
    fit_photos("photos", "m", backbone="tiny.ckpt")
    assert rnnp("predict", "m", "new", "-o", "p.csv") == 0
    rows = read_rows(here / "p.csv")
    assert [row["note"] for row in rows] == ["", "", "", "fits no class"]
    assert [row["label"] for row in rows] == ["blue", "green", "red", "_none"]
    assert [float(row["confidence"]) > 0.5 for row in rows] == [True] * 4
    assert float(rows[3]["confidence"]) == pytest.approx(1 - float(rows[3]["familiarity"]))

    save_grey("photos/blue/white.png")
    audit = audit_photos("photos", backbone="tiny.ckpt")
    assert min(audit.examples, key=lambda each: each.familiarity).path.name == "white.png"
    assert audit.examples[2].path.name == "white.png"


@falls_short("its label vouches for it, so it is only the next most doubtful")
def test_an_audit_flags_a_stranger_among_the_examples():
    save_grey("photos/blue/white.png")
    audit = audit_photos("photos", backbone="tiny.ckpt")
    verdicts = {example.path.name: example.fits_no_class for example in audit.flagged}
    assert verdicts == {"white.png": True, "red-6.png": False, "green-6.png": False}


def test_score_leaves_out_what_cannot_test_the_model(here, capsys):
    for folder, colour, seed in ("red", "red", 7), ("red", "blue", 7), ("blue", "blue", 8):
        save_photo(here / f"held/{folder}/{colour}.png", colour, seed)
    Image.open("photos/red/red-0.png").save("held/red/seen.bmp")
    shutil.copy("held/blue/blue.png", "held/blue/copy.png")
    save_grey("held/white/0.png")
    scores = score_photos(fit_photos("photos", "m", **QUICK), "held")
    assert (scores.recall, scores.confusions) == ({"blue": 1, "red": 0.5}, [("red", "blue", 1)])
    assert [file.path.name for file in scores.skipped] == ["seen.bmp", "0.png"]
    assert scores.worth == pytest.approx(4**2 / (1 + 1 + 2**2))  # The copy is no new trial.
    assert rnnp("score", "m", "held") == 0
    assert "red 2 50% blue (1) Accuracy: 75.0% of 4" in " ".join(capsys.readouterr().out.split())


def test_a_class_is_added_without_the_old_photos(here):
    for seed in range(4):
        save_grey(f"more/white/{seed}.png", seed)
    together = fit_photos(["photos", "more"], **QUICK)
    fit_photos("photos", "m", **QUICK)
    shutil.rmtree("photos")
    (here / "tiny.ckpt").unlink()
    fit_photos(["m", "more"], "m2")
    added, expected = (list(predict_photos(m, ["new", "more"], top_k=4)) for m in ("m2", together))
    assert [answer.labels for answer in added] == [answer.labels for answer in expected]
    np.testing.assert_allclose(*([a.confidences for a in x] for x in (added, expected)), atol=1e-4)
    assert len(fit_photos(["m", "m2"]).classifier.given_) == 24


def test_a_photo_that_a_model_holds_counts_once_under_its_best_label():
    def labels(model):
        return np.bincount(model.classifier.given_).tolist()

    assert labels(fit_photos("photos", "m", **QUICK)) == [7, 6, 7]
    table = checked_table({f"photos/{path}": colour for path, colour in MISFILED.items()})
    assert labels(fit_photos(["m", table], "m2")) == [6, 7, 7]
    assert labels(fit_photos(["m2", "photos"])) == [6, 7, 7]
    assert labels(fit_photos(["m2", checked_table({"photos/blue/red-6.png": "blue"})])) == [7, 7, 6]


def test_a_photo_with_a_speck_is_another_photo():
    model = fit_photos("photos", "m", **QUICK)
    Path("more/speck").mkdir(parents=True)
    for path in Path("photos/green").iterdir():
        photo = Image.open(path)
        photo.putpixel((9, 9), (0, 0, 0))
        photo.save(f"more/speck/{path.name}")
    assert len(fit_photos(["m", "more"]).classifier.given_) == len(model.classifier.given_) + 6


def test_a_released_model_knows_its_photos_and_is_packed_unchanged():
    released = Path(__file__).parents[1] / "released/sieve/fitted.safetensors.xz"
    Path("old").write_bytes(lzma.decompress(released.read_bytes()))
    old, packed = PhotoModel.load("old"), fit_photos("old", pack_backbone=True)
    assert [*predict_photos(packed, "new")] == [*predict_photos(old, "new")]
    assert len(fit_photos(["old", "photos"]).classifier.given_) == len(old.classifier.given_)


def test_a_copied_folder_is_named(capsys):
    shutil.copytree("photos/green", "photos/greens")
    assert rnnp("fit", "photos", "-o", "m", *TINY, "--tester", "nnp") == 0
    assert "green and greens can't be told apart" in capsys.readouterr().out


def test_models_of_two_backbones_do_not_mix():
    fit_photos("photos", "m", **QUICK)
    fit_photos("photos", "m2", **QUICK, image_size=32)
    with pytest.raises(InputError, match="don't compare"):
        fit_photos(["m", "m2"])


def test_a_piles_page_keeps_the_least_sure_and_does_not_ask_twice(monkeypatch):
    reviews = []
    monkeypatch.setattr(pile, "write_review", lambda _, review: reviews.append(review))
    model = fit_photos(["photos", checked_table({"new/blue.jpg": "red"})], **QUICK)
    list(predict_photos(model, "new", review="page.html"))
    assert [(each.label, each.checked) for each in reviews[0].entries if each.label] == [
        ("red", True)
    ]

    monkeypatch.setattr(pile, "MOST_ON_A_PAGE", 8)
    monkeypatch.setattr(static_page, "TYPICAL", 1)
    answers = list(predict_photos(model, "photos", review="page.html"))
    ranked = sorted(answers, key=lambda answer: answer.confidences[0])
    surest = {answer.labels[0]: answer for answer in ranked}.values()
    others = [answer for answer in ranked if answer not in surest]
    expected = {answer.path.resolve() for answer in [*others[:5], *surest]}
    assert {entry.path for entry in reviews[1].entries} == expected


@pytest.mark.parametrize("outer", [("first", "second"), ("seg_train/images", "Essai/images")])
def test_splits_are_told_from_classes_by_their_structure(here, outer):
    for colour in COLOURS:
        for seed in range(4):
            save_photo(here / "splits" / outer[seed % 2] / colour / f"{seed}.png", colour, seed)
            save_photo(here / "classes" / colour / outer[seed % 2] / f"{seed}.png", colour, seed)
    with pytest.raises(InputError, match="holds splits"):
        fit_photos("splits", **QUICK)
    shutil.copytree(here / "splits" / outer[0], "lone/Training")
    shutil.copytree("new", "lone/to_predict")
    with pytest.raises(InputError, match="holds splits"):
        fit_photos("lone", **QUICK)
    pooled = fit_photos([here / "splits" / name for name in outer], **QUICK)
    assert pooled.classes == fit_photos("classes", **QUICK).classes == sorted(COLOURS)

"""What a person decided holds in every command, and a model knows its photos again."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from photo_support import COLOURS, read_rows, save_photo, scene
from rnnp import PhotoModel, audit_photos, fit_photos, predict_photos, score_photos, sort_photos
from rnnp.labels.record import Record
from rnnp.labels.table import write_table
from rnnp.photos.example_set import ExampleSet
from rnnp.photos.judging import judge
from rnnp.util.console import say_once
from support import rnnp

pytestmark = pytest.mark.usefixtures("coloured_photos")
QUICK = {"backbone": "tiny.ckpt", "tester": "nnp"}
RELEASED = Path(__file__).parents[1] / "released/fitted"


def decided(labels):
    write_table(
        Path("t.csv"), ["path", "label", "checked"], [[*row, True] for row in labels.items()]
    )
    return "t.csv"


def test_a_checked_photo_gets_its_label_from_predict_and_sort(here):
    table = decided({"photos/red/red-0.png": "blue", "photos/red/red-1.png": "_none"})
    assert fit_photos(["photos", table], "m", **QUICK).classes == sorted(COLOURS)
    Image.open("photos/red/red-0.png").save("new/moved.bmp")
    (answer,) = predict_photos("m", Image.open("new/moved.bmp").convert("RGB"), top_k=2)
    assert (answer.labels, answer.confidences) == (("blue", "red"), (1, 0))
    assert rnnp("predict", "m", "photos/red", "-o", "p.csv") == 0
    write_table(here / "stale.csv", ["path", "label"], [["photos/red/red-0.png", "red"]])
    places = {
        photo.name: p.parent.name for photo, p in sort_photos(["p.csv", "stale.csv"], "out").places
    }
    assert (places["red-0.png"], places["red-1.png"]) == ("blue", "_none")


def test_a_dropped_photo_stays_out(here):
    gone, table = here / "photos/red/green-6.png", decided({"photos/red/green-6.png": ""})
    for number, sources in enumerate([["photos", table], [table, "photos"], "0/labels.csv"]):
        audit = audit_photos(sources, str(number), **QUICK)
        assert (len(audit.examples), [file.path for file in audit.skipped]) == (19, [gone])
    assert len(fit_photos(["photos", "0/labels.csv"], **QUICK).classifier.given_) == 19

    fit_photos("photos", "m", **QUICK)
    fit_photos(["m", table], "m2")
    assert len(PhotoModel.load("m2").classifier.given_) == 19
    assert rnnp("predict", "m2", "photos", "-o", "p.csv", "--review", "page.html") == 0
    assert dict(sort_photos("p.csv", "out").places)[gone] == Path("out/_unlabelled/green-6.png")
    assert len(fit_photos(["m2", "photos"]).classifier.given_) == 19
    assert len(fit_photos(["m", "m2"]).classifier.given_) == 19
    assert len(fit_photos(["m2", decided({gone: "green"})]).classifier.given_) == 20


def test_a_renamed_folder_renames_a_models_checked_photos():
    fit_photos(["photos", decided({"photos/blue/red-6.png": "red"})], "m", **QUICK)
    Path("photos/red").rename("photos/crimson")
    examples = fit_photos(["m", "photos"]).examples
    assert ({*examples.labels}, [*examples.labels[examples.checked]]) == (
        {"blue", "crimson", "green"},
        ["crimson"],
    )


def test_the_count_of_votes_decides_the_label_and_its_quality(here):
    def verdict(red, blue):
        rows = [["photos/red/red-0.png", name] for name in ["red"] * red + ["blue"] * blue]
        write_table(here / "v.csv", ["path", "label"], rows)
        audit_photos(["photos", "v.csv"], "out", **QUICK, overwrite=True)
        return next(r for r in read_rows(here / "out/labels.csv") if "red-0" in r["path"])

    sure, outvoted, contested = verdict(9, 1), verdict(1, 19), verdict(0, 2)
    assert (sure["label"], sure["note"]) == ("red", "votes: 9 for red, 1 for blue")
    assert (outvoted["label"], outvoted["flagged"]) == ("blue", "False")
    assert float(contested["label_quality"]) < float(sure["label_quality"])


def test_judging_again_needs_neither_photos_nor_cache():
    audit = audit_photos("photos", backbone="tiny.ckpt")
    for folder in "photos", "cache":
        shutil.rmtree(folder)
    (first, second), paths, examples = audit.flagged, [*audit.photos], audit.parts.examples
    records = [*examples.records]
    records[paths.index(first.path)] = Record(first.suggested_label, checked=True)
    again = judge(examples.with_records(records), audit.classifier).verdicts
    assert [paths[row] for row, verdict in again.items() if verdict.flagged] == [second.path]


def save_scenes(folder, seeds, change=lambda photo: photo, taken=None, **options):
    for seed in seeds:
        colour = [*COLOURS][seed % 2]
        photo = Image.blend(scene(seed), Image.new("RGB", (128, 96), COLOURS[colour]), 0.5)
        exif = Image.Exif()
        if taken:
            exif.get_ifd(0x8769)[0x9003] = f"2026:01:01 {seed:02}:00:{taken:02}"
        Path(folder, colour).mkdir(parents=True, exist_ok=True)
        change(photo).save(Path(folder, colour, f"{seed}.jpg"), exif=exif, **options)


def test_score_leaves_out_copies_that_were_saved_again():
    save_scenes("train", range(8))
    save_scenes("test", [0, 1, *range(8, 12)], quality=50)
    save_scenes("test", [2], lambda photo: photo.reduce(2))
    save_scenes("test", [3], lambda photo: photo.rotate(90, expand=True))
    fit_photos("train", "m", **QUICK)
    scores = score_photos("m", "test")
    assert (scores.total, sorted(file.path.stem for file in scores.skipped)) == (4, [*"0123"])


def test_a_checked_photo_keeps_its_label_after_it_is_saved_again():
    save_scenes("train", range(8), quality=98)
    save_scenes("test", [0, 1, 2, 8], quality=97)
    table = decided({"train/red/0.jpg": "green", "train/green/1.jpg": "_none"})
    fit_photos(["train", table], "m", **QUICK)
    photos = "test/red/0.jpg", "test/green/1.jpg", "test/red/2.jpg", "test/red/8.jpg"
    corrected, stranger, *others = predict_photos("m", photos, top_k=2)
    assert (corrected.labels, corrected.confidences) == (("green", "red"), (1, 0))
    assert (corrected.note, corrected.checked) == ("copy of a checked photo", False)
    assert stranger.familiarity == 0
    assert [(each.labels[0], "copy" in each.note) for each in others] == [("red", False)] * 2
    assert score_photos("m", "test").counts == {("red", "red"): 1}


def test_a_frame_among_many_like_it_is_no_copy_of_the_checked_one():
    model, rng = fit_photos("photos", **QUICK), np.random.default_rng(0)
    frames = (1 + rng.normal(0, 0.01, (7, 64))).astype("f4")
    records = [Record("red", checked=True), *[Record("red")] * 5]
    model = replace(model, examples=ExampleSet.of_features(frames[:6], records))
    assert model.checked_photos().find(torch.tensor(frames[[0, 6]])).tolist() == [0, -1]


def test_score_leaves_out_what_a_person_took_out_of_the_classes():
    table = decided({"photos/red/green-6.png": "", "photos/blue/red-6.png": "_none"})
    fit_photos(["photos", table], "m", **QUICK)
    save_photo(Path("photos/red/new.png"), "red", 20)
    assert score_photos("m", "photos").counts == {("red", "red"): 1}


def test_dropping_a_spare_copy_leaves_the_photo_its_answer():
    spare = shutil.copy("photos/red/red-0.png", "photos/blue/spare.png")
    for model in fit_photos(["photos", decided({spare: ""})], "m", **QUICK), "m":
        assert next(predict_photos(model, "photos/red/red-0.png")).labels == ("red",)


def test_an_audit_keeps_a_models_decisions_beyond_the_sample_of_its_pile(here, monkeypatch):
    labels = {"photos/red/green-6.png": "", "photos/red/red-0.png": "blue"}
    fit_photos(["photos", decided(labels)], "m", **QUICK)
    shutil.copytree("photos/red", "pile")
    monkeypatch.setattr("rnnp.photos.collection.most_landmarks", lambda *_: 0)
    audit_photos(["m", "pile"], "out")
    rows = [row for row in read_rows(here / "out/labels.csv") if row["checked"] == "True"]
    assert [(Path(row["path"]).stem, row["label"]) for row in rows] == [
        ("green-6", ""),
        ("red-0", "blue"),
    ]


def test_a_fixed_cameras_new_frame_is_no_copy_of_one_like_it():
    sketches = np.tile(np.arange(32, dtype="u1"), (4, 1))
    sketches[1:3, 0] = 1, 3  # The first and the last are equal, and the others nearly so.
    frames = replace(ExampleSet.of_features(np.eye(4), [Record("a")] * 4), sketches=sketches)
    assert frames.where(np.arange(3)).find_related(frames.where([3])).tolist() == [-1]
    assert frames.where([0]).find_related(frames.where([3])).tolist() == [0]


def test_a_model_keeps_the_capture_times():
    save_scenes("first", range(6), taken=1)
    save_scenes("later", [0], taken=30, quality=80)  # The same view, on another occasion.
    save_scenes("later", [1], taken=1, quality=80)  # A copy.
    fit_photos("first", "m", **QUICK)
    examples = fit_photos(["m", "later"]).examples
    assert sorted(examples.times % 60) == [1] * 7 + [30]
    sizes = {
        time % 60: np.sum(examples.groups == group)
        for time, group in zip(examples.times[:2], examples.groups[:2], strict=True)
    }
    assert sizes == {30: 1, 1: 2}


def test_a_burst_goes_on_from_a_model_only_by_the_clock():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(14, 32))
    features[10:] = features[0] + rng.normal(0, 0.1, (4, 32))
    every = replace(
        ExampleSet.of_features(features, map(Record, "a" * 13 + "b")),
        hashes=np.arange(1, 15),
        sketches=rng.integers(256, size=(14, 32), dtype="u1"),
        times=np.array([*range(0, 1000, 100), 1, 50, np.nan, 1]),
    )
    joined = every.where(np.arange(10)).updated(every.where(np.arange(10, 14)))
    assert joined.hashes[joined.groups == joined.groups[0]].tolist() == [11, 1]
    assert len(set(joined.groups)) == 13


def test_a_model_without_hashes_knows_its_photos_in_16_bits_but_not_their_neighbours():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(8, 64))
    features[4:] = features[4] + rng.normal(0, 0.02, (4, 64))  # From a fixed camera.
    old = ExampleSet.of_features(features, [Record("a")] * 8)
    asked = features[[0, 1, 4]] + rng.normal(0, [[0.03], [0.3], [0.02]], (3, 64))
    assert old.find_same(asked, np.arange(1, 4)).tolist() == [0, -1, -1]


def test_a_model_keeps_the_scale_of_deep_images_and_says_when_it_clips(capsys):
    say_once.cache_clear()
    for name, peak in ("deep/dim", 1000), ("deep/bright", 4000), ("deeper/bright", 16000):
        Path(name).mkdir(parents=True)
        ramp = np.linspace(0, peak, 400).reshape(20, 20)
        Image.fromarray(ramp.astype("u2")).save(f"{name}/1.png")
    fit_photos("deep", "m", **QUICK)
    assert "scale" not in capsys.readouterr().err
    assert fit_photos(["m", "deeper"]).encoder.scales == {"integers": [0, 4095]}
    assert "beyond the model's scale of 0 to 4,095" in capsys.readouterr().err


def test_an_output_that_is_a_link_is_judged_by_its_target(here, capsys):
    fit_photos("photos", "m", **QUICK)
    (here / "far/away").mkdir(parents=True)
    (here / "far/away/.p.csv.0a1b2c3d.partial").write_text("left by a kill")
    for link, target in {"p.csv": "far/away/p.csv", "q.csv": "new/blue.jpg"}.items():
        Path(link).symlink_to(target)
    assert rnnp("predict", "m", "new", "-o", "q.csv", "--overwrite") == 1
    assert "a photo" in capsys.readouterr().err
    assert rnnp("predict", "m", "new", "-o", "p.csv", "--overwrite") == 0
    assert [path.name for path in (here / "far/away").iterdir()] == ["p.csv"]
    assert read_rows(here / "p.csv")[0]["path"] == "../../new/blue.jpg"


def test_a_name_that_is_not_utf_8_survives_the_table():
    Path("photos/red/red-0.png").rename(os.fsdecode(b"photos/red/caf\xe9.png"))
    Path("photos/blue").rename(os.fsdecode(b"photos/bl\xe5"))
    audit = audit_photos("photos", "review", **QUICK)
    assert len(sort_photos("review/labels.csv", "out").places) == 20
    assert fit_photos(["photos", "review/labels.csv"], **QUICK).classes == audit.classes


def test_a_large_class_is_searched_in_parts_for_copies(monkeypatch):
    monkeypatch.setattr("rnnp.util.neighbours.MOST_COMPARED", 40)
    rng = np.random.default_rng(0)
    features = rng.normal(size=(200, 32))
    known = ExampleSet.of_features(features, [Record("a")] * 200)
    asked = np.r_[features[::20] + rng.normal(0, 0.02, (10, 32)), rng.normal(size=(5, 32))]
    found = known.find_related(ExampleSet.of_features(asked, [Record("a")] * 15))
    assert found.tolist() == [*range(0, 200, 20), *[-1] * 5]

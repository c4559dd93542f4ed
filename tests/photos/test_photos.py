import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image

from photo_support import MISFILED, TINY, contents, make_checkpoint, read_rows, save_photo
from rnnp import PhotoModel, audit_photos, embed_photos, fit_photos, predict_photos
from rnnp.errors import InputError
from rnnp.photos import predict
from rnnp.photos.collection import Collection
from rnnp.photos.embedding import inputs
from rnnp.photos.embedding.encoder import Encoder
from support import rnnp

pytestmark = pytest.mark.usefixtures("coloured_photos")


def test_audit_puts_the_misfiled_photos_first_and_changes_none(here):
    before = contents("photos")
    assert rnnp("audit", "photos", "-o", "review", *TINY) == 0
    rows = read_rows(here / "review/labels.csv")
    found = {row["path"]: row["suggested_label"] for row in rows[:2]}
    assert found == {f"../photos/{path}": colour for path, colour in MISFILED.items()}
    assert [row["flagged"] for row in rows] == ["True"] * 2 + ["False"] * 18
    qualities = [float(row["label_quality"]) for row in rows]
    assert qualities == sorted(qualities)
    assert contents("photos") == before


def test_the_audits_table_is_an_input_too():
    from_folder = audit_photos("photos", "review", backbone="tiny.ckpt")
    from_table = audit_photos("review/labels.csv", backbone="tiny.ckpt")
    qualities = [{e.path: e.label_quality for e in a.examples} for a in (from_folder, from_table)]
    assert qualities[0] == pytest.approx(qualities[1], abs=1e-4)
    assert sorted(from_folder.confused_pairs()) == [("blue", "red", 1), ("green", "red", 1)]


def test_every_file_left_out_is_listed(here, capsys):
    whole = (here / "photos/red/red-0.png").read_bytes()
    bad = {"red/cut.png": whole[:200], "red/empty.jpg": b"", "blue/a.mov": b"x", "loose.png": b""}
    for name, content in {**bad, "red/.DS_Store": b"x", "red/red-0.xmp": b"x"}.items():
        (here / "photos" / name).write_bytes(content)
    Image.new("RGB", (1, 5000)).save("photos/red/strip.png")
    (here / "photos/red/gone.jpg").symlink_to("nowhere")
    assert rnnp("audit", "photos", "-o", "review", *TINY) == 0
    noted = {row["path"] for row in read_rows(here / "review/labels.csv") if row["note"]}
    noted -= {f"../photos/{name}" for name in MISFILED}  # Their notes say what they look like.
    summary, page = capsys.readouterr().err, (here / "review/review.html").read_text()
    assert noted == {f"../photos/{name}" for name in [*bad, "red/gone.jpg", "red/strip.png"]}
    assert all(name in summary and name in page for name in bad)
    assert "20 photos in 3 classes: 2 flagged as doubtful, 6 more left out" in summary


def test_the_same_photo_under_two_labels_is_reported(here, capsys):
    Image.open("photos/red/red-0.png").save("photos/green/copy.bmp")
    assert rnnp("audit", "photos", "-o", ".", *TINY) == 0
    noted = {row["path"]: row for row in read_rows(here / "labels.csv") if "same" in row["note"]}
    assert noted["photos/green/copy.bmp"]["note"] == "same photo as photos/red/red-0.png (red)"
    assert [row["flagged"] for row in noted.values()] == ["True", "True"]
    assert capsys.readouterr().err.count("two labels") == 1


def test_copies_of_a_misfiled_photo_do_not_vouch_for_it():
    for copy in range(8):
        shutil.copy("photos/red/green-6.png", f"photos/red/copy-{copy}.png")
    assert len(audit_photos("photos", backbone="tiny.ckpt").flagged) == 10


def test_only_new_pixels_or_new_weights_are_embedded_again(here, monkeypatch):
    audit_photos("photos", backbone="tiny.ckpt")
    opened, read = [], inputs.read_photo
    monkeypatch.setattr(
        inputs, "read_photo", lambda p, *more: opened.append(p.name) or read(p, *more)
    )
    Path("photos/red/green-6.png").rename("photos/green/moved.png")
    replaced = here / "photos/blue/red-6.png"
    old = replaced.stat()
    os.utime(save_photo(replaced, "blue", 7), ns=(old.st_atime_ns, old.st_mtime_ns))
    assert not audit_photos("photos", backbone="tiny.ckpt").flagged
    assert opened == ["red-6.png"]
    audit_photos("photos", backbone=make_checkpoint(here / "tiny.ckpt", seed=1))
    assert len(opened) == 21


@pytest.mark.parametrize(("kind", "tester"), [("protonet", "sieve"), ("feat", "rnnp")])
def test_a_model_needs_neither_photos_nor_checkpoint_nor_cache(here, kind, tester):
    backbone = make_checkpoint(here / "tiny.ckpt", kind)
    fitted = fit_photos("photos", "m.safetensors", backbone=backbone, tester=tester)
    before = list(predict_photos(fitted, "new", top_k=3))
    for folder in "photos", "cache":
        shutil.rmtree(folder)
    backbone.unlink()
    loaded = PhotoModel.load("m.safetensors")
    assert list(predict_photos(loaded, "new", top_k=3)) == before
    assert (loaded.classifier.adapter_ is not None) == (kind == "feat")


def test_a_model_keeps_its_testers_weights():
    fitted = fit_photos("photos", backbone="tiny.ckpt")
    next(fitted.classifier.tester_.parameters()).data += 1
    fitted.save("m.safetensors")
    loaded = PhotoModel.load("m.safetensors").classifier.tester_
    torch.testing.assert_close(loaded.state_dict(), fitted.classifier.tester_.state_dict())


def test_feats_published_layout_is_a_backbone_too():
    weights = {}
    for block in range(4):
        layers = torch.nn.Sequential(
            torch.nn.Conv2d(64 if block else 3, 64, 3), torch.nn.BatchNorm2d(64)
        )
        weights |= layers.state_dict(prefix=f"encoder.encoder.{block}.")
    torch.save({"params": weights}, "feat.pth")
    assert Encoder.named("feat.pth").network.backbone.preprocessing.channels == "rgb"


def test_tranfs_works_on_its_own_backbone_only():
    fit_photos("photos", "m.safetensors", backbone="bundled", tester="tranfs")
    assert len(list(predict_photos("m.safetensors", "new"))) == 3
    with pytest.raises(InputError, match="another backbone"):
        fit_photos("photos", backbone="tiny.ckpt", tester="tranfs")


def test_the_bundled_backbone_needs_no_network():
    assert embed_photos(np.zeros((2, 84, 84, 3), np.uint8), backbone="bundled").shape == (2, 64)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content[:-9], "damaged"),
        (lambda content: content[:-9] + b"123456789", "damaged"),
        (lambda content: content.replace(b"green", b"greed"), "damaged"),
        (lambda content: safetensors.torch.save({"x": torch.ones(1)}), "not a model"),
        (
            lambda content: safetensors.torch.save({}, {"rnnp": json.dumps({"format": 99})}),
            "upgrade",
        ),
    ],
)
def test_bad_models(here, damage, message):
    fit_photos("photos", "m.safetensors", backbone="tiny.ckpt")
    (here / "bad").write_bytes(damage((here / "m.safetensors").read_bytes()))
    with pytest.raises(InputError, match=message):
        PhotoModel.load("bad")


def test_predict_writes_or_prints_a_row_for_every_photo(here, capsys, monkeypatch):
    monkeypatch.setattr(predict, "ROWS_PER_TURN", 2)
    Path("photos/red").rename("photos/007")
    (here / "new/broken\x1b.jpg").write_bytes(b"x")
    assert rnnp("fit", "photos", "-o", "m.safetensors", *TINY) == 0
    assert rnnp("predict", "m.safetensors", "new", "new/blue.jpg", "-o", "p.csv", "--top-k", 9) == 0
    assert "3 classified, 1 unreadable" in capsys.readouterr().err
    rows = read_rows(here / "p.csv")
    assert [row["label"] for row in rows] == ["blue", "", "green", "'007"]
    assert rows[1]["note"].startswith("unreadable")
    chances = [float(rows[0][f"confidence{rank}"]) for rank in ("", "_2", "_3")]
    assert chances == sorted(chances, reverse=True)
    assert sum(chances) == pytest.approx(float(rows[0]["familiarity"]), abs=1e-3)
    with pytest.raises(InputError, match="guesses, not labels"):
        fit_photos("p.csv", backbone="tiny.ckpt")
    lines = zip(Path("p.csv").read_text().splitlines(), ["checked", "x", "", "", "x"], strict=True)
    Path("p.csv").write_text("\n".join(map(",".join, lines)))
    assert fit_photos("p.csv", backbone="tiny.ckpt").classes == ["007", "blue"]

    assert rnnp("predict", "m.safetensors", "new") == 0
    lines = [line.split()[:2] for line in capsys.readouterr().out.splitlines()]
    assert lines[0] == ["path", "label"]
    assert lines[2][0] == "new/broken\\x1b.jpg"
    assert lines[4] == ["new/red.HEIC", "007"]


@pytest.mark.parametrize(
    "command",
    [("audit", "photos", *TINY), ("fit", "photos", *TINY), ("predict", "m.safetensors", "new")],
)
def test_an_output_is_replaced_only_on_request(here, command, capsys):
    fit_photos("photos", "m.safetensors", backbone="tiny.ckpt")
    (here / "labels.csv").write_text("precious")
    output = "." if command[0] == "audit" else "labels.csv"
    assert rnnp(*command, "-o", output) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert (here / "labels.csv").read_text() == "precious"
    assert rnnp(*command, "-o", output, "--overwrite") == 0
    assert (here / "labels.csv").read_bytes() != b"precious"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("audit nowhere -o out", "neither a folder nor a CSV"),
        ("audit photos/red -o out", "no labelled photos"),
        ("audit photos -o tiny.ckpt", "not a folder"),
        ("audit photos -o out --tester jocor", "works on images"),
        ("audit photos -o out --backbone runs/none", "no checkpoint"),
        ("audit gone.csv -o out --backbone tiny.ckpt", "start from its own folder"),
        ("fit photos -o photos/red/red-0.png --overwrite", "a photo"),
        ("fit gone.csv -o gone.csv --overwrite", "holds the labels"),
        ("audit labels.csv -o . --overwrite", "holds the labels"),
        ("audit labels.csv -o new/.. --overwrite", "holds the labels"),
        ("fit photos -o tiny.ckpt --backbone tiny.ckpt --overwrite", "is the backbone"),
        ("predict m.safetensors new gone.csv -o gone.csv --overwrite", "to be classified"),
        ("audit photos -o out/deeper --image-size 100000", "--image-size=100000 is over the limit"),
        ("fit photos -o m --image-size 15", "16 or more"),
        ("fit photos -o m --device tpu", "choose from auto"),
        ("predict m.safetensors new --device cuda:99", "no device cuda:99"),
        ("predict m.safetensors new -o m.safetensors --overwrite", "is the model"),
        ("predict m.safetensors nowhere", "nothing at nowhere"),
        ("predict m.safetensors gone.csv -o out.csv", "No photo is readable"),
        ("predict m.safetensors new --top-k 0", "1 or more"),
        ("predict new m.safetensors", "no model at new"),
        ("predict m.safetensors new -o out --review out", "a file of its own"),
        ("predict m.safetensors new --review m.safetensors --overwrite", "is the model"),
        ("audit m.safetensors -o out", "holds no photos"),
        ("fit m.safetensors photos -o m.safetensors --overwrite", "holds the labels"),
        ("fit m.safetensors photos -o out --backbone bundled", "leave out --backbone"),
        ("fit m.safetensors gone.csv -o out", "None of the new photos"),
        ("fit gone.csv -o out --root new", "holds none of the photos"),
        ("score m.safetensors photos", "fitted on all of these"),
        ("score m.safetensors gone.csv", "none of the model's"),
        ("sort gone.csv -o out", "no photo to sort"),
        ("sort photos -o out", "not a CSV file"),
        ("sort gone.csv -o out --min-confidence 80", "from 0 to 1"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(here, command, message, capsys):
    if "m.safetensors" in command:
        fit_photos("photos", "m.safetensors", backbone="tiny.ckpt")
    (here / "gone.csv").write_text("path,label\n1.jpg,owl\n2.jpg,wren\n")
    shutil.copy("gone.csv", "labels.csv")
    before = contents(".")
    assert rnnp(*command.split()) == 1
    (line,) = [line for line in capsys.readouterr().err.splitlines() if "Computing" not in line]
    assert message in line
    assert not Path("out").exists()
    assert {path for path, _ in contents(".").items() ^ before.items()} <= set(contents("cache"))


@pytest.mark.parametrize(
    ("module", "step", "command"),
    [
        (Collection, "audit", ("audit", "photos", *TINY)),
        (Collection, "audit", ("fit", "photos", *TINY)),
        (predict, "find_unlabelled", ("predict", "m.safetensors", "new")),
    ],
)
def test_of_two_commands_to_one_place_the_second_is_refused(
    module, step, command, monkeypatch, capsys
):
    fit_photos("photos", "m.safetensors", backbone="tiny.ckpt")
    work, second = getattr(module, step), []

    def meanwhile(*arguments):
        monkeypatch.setattr(module, step, work)
        second.append(rnnp(*command, "-o", "out/result", "--overwrite"))
        return work(*arguments)

    monkeypatch.setattr(module, step, meanwhile)
    assert (rnnp(*command, "-o", "out/result"), second) == (0, [1])
    assert "Another command is writing" in capsys.readouterr().err
    assert {path.name for path in contents("out")} in ({"result"}, {"labels.csv", "review.html"})


def test_no_class_goes_missing_without_a_word(here, capsys):
    (here / "photos/empty/inner").mkdir(parents=True)
    for name in ".git/HEAD", "cut/1.jpg":
        (here / "photos" / name).parent.mkdir()
        (here / "photos" / name).write_text("x")
    for folder in "photos/.22 LR", "photos/red/.old", "new/.22 LR":
        save_photo(here / folder / "1.png", "red")
    assert rnnp("fit", "photos", "-o", "m.safetensors", *TINY) == 0
    assert rnnp("predict", "m.safetensors", "new") == 0
    said = capsys.readouterr().err
    for words in "photos/empty (", "photos/.22 LR (", "red/.old (", "class cut (", "new/.22 LR (":
        assert words in said
    assert ".git" not in said
    assert "Computing on " in said


def test_running_out_of_memory_gets_one_line(monkeypatch):
    def convolve(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(torch.nn.Conv2d, "forward", convolve)
    with pytest.raises(InputError, match="try another --image-size or --device"):
        audit_photos("photos", backbone="tiny.ckpt")


def test_a_model_holds_no_path(here):
    content = torch.load("tiny.ckpt")
    content["rnnp"]["backbone"]["weights"] = str(here / "start.pth")
    torch.save(content, "tiny.ckpt")
    fit_photos(here / "photos", "m.safetensors", backbone=here / "tiny.ckpt")
    assert here.name.encode() not in Path("m.safetensors").read_bytes()

"""`rnnp export`, and the program that its page shows."""

import json
import re
import subprocess
import sys
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from PIL import ExifTags, Image

from backbone_support import publish_stand_ins, use_stand_ins
from photo_support import make_photos, save_photo
from rnnp import PhotoModel, export_model, fit_photos, predict_photos
from rnnp.errors import InputError
from rnnp.nets.backbone import Geometry
from rnnp.photos.export import export, onnx_graph
from support import rnnp

PAGE = (Path(__file__).parents[2] / "docs/export.md").read_text()
QUICK = {"preset": "ultrafast"}
PROGRAM, CENTRE_CROP = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)


def save_deep(path, peak):
    Image.fromarray(np.linspace(0, peak, 1200).astype("u2").reshape(30, 40)).save(path)
    return path


def heic_with_a_stale_thumbnail():
    """Its fine stripes are lost in the thumbnail."""
    stripes = np.zeros((640, 640, 3), np.uint8)
    stripes[..., 0], stripes[:, ::16, 1] = 220, 255
    Image.fromarray(stripes).save("edited.heic", thumbnails=[256], quality=10, enc_params=QUICK)
    return "edited.heic"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """It holds a stand-in for `best`, with Sieve, as m.safetensors and as m.onnx."""
    folder = tmp_path_factory.mktemp("exported")
    photos = make_photos(folder / "photos", {"red": 'grün, "rot"'})
    save_deep(photos / "green/deep.png", 4000)
    publish_stand_ins(folder / "hub")
    with pytest.MonkeyPatch.context() as patch:
        use_stand_ins(folder / "hub", patch)
        table = folder / "checked.csv"
        table.write_text("path,label,checked\nphotos/blue/blue-0.png,green,x")
        fit_photos([photos, table], folder / "m.safetensors", backbone="best", image_size=64)
        assert rnnp("export", folder / "m.safetensors", "-o", folder / "m.onnx") == 0
        yield folder


@pytest.fixture
def model(folder):
    return PhotoModel.load(folder / "m.safetensors")


def test_the_pages_program_gives_predicts_answers_without_torch(folder, model, here):
    photos = [save_photo(here / f"{colour}.png", colour, 9) for colour in ("red", "green")]
    red, exif = Image.open(photos[0]), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    red.resize((1400, 1100)).save("turned.jpg", exif=exif)
    red.resize((600, 3000)).save("tall.png")
    red.putalpha(240)
    red.save("sheer.png")
    photos += ["turned.jpg", "tall.png", "sheer.png"]
    photos += [heic_with_a_stale_thumbnail(), save_deep("dim.png", 900)]
    photos += [folder / "photos/blue/blue-0.png"]
    start = (
        "import sys, pillow_heif; pillow_heif.register_heif_opener(); sys.modules['torch'] = None"
    )
    Path("classify.py").write_text(f"{start}\n{PROGRAM}")
    command = [sys.executable, "-X", "utf8", "classify.py", folder / "m.onnx", *photos]
    lines = subprocess.check_output(command, encoding="utf-8").splitlines()
    answers = list(predict_photos(model, photos, top_k=2))
    for line, answer in zip(lines, answers, strict=True):
        _, label, *chances, sure = line.split("\t")
        assert (label, sure) == (answer.labels[0], str(answer.sure))
        expected = answer.confidences[0], answer.familiarity
        assert [*map(float, chances)] == pytest.approx(expected, abs=2e-4)
    assert sum(answer.confidences[answer.fits_no_class] > 0.05 for answer in answers) > 3
    assert lines[-1].endswith("green\t1.0\t1.0\tTrue")  # As a person checked it.


def test_the_pages_centre_crop_is_that_of_a_released_model():
    geometry = Geometry(64, 67, "bicubic")
    names = {"rule": asdict(geometry), "method": Image.Resampling.BICUBIC}
    exec(CENTRE_CROP, names)
    noise = Image.effect_noise((40, 40), 50).convert("RGB")
    for photo in map(noise.resize, [(64, 64), (300, 200), (101, 333)]):
        np.testing.assert_array_equal(names["frame"](photo), geometry.crop(photo))


def test_the_file_is_valid_and_holds_no_path(folder, model):
    content = (folder / "m.onnx").read_bytes()
    onnx.checker.check_model(content)
    for private in folder.name, sys.prefix, "site-packages", '.py"':
        assert private.encode() not in content
    metadata = {entry.key: entry.value for entry in onnx.load(folder / "m.onnx").metadata_props}
    assert json.loads(metadata["classes"]) == model.classes
    session = onnxruntime.InferenceSession(content)
    blank = {"pixels": np.zeros((1, 224, 224, 3), np.uint8)}
    classes, (rule,) = session.run(["classes", "preprocessing"], blank)
    assert (classes.tolist(), rule) == (model.classes, metadata["preprocessing"])
    assert json.loads(rule)["scales"] == {"integers": [0, 4095]}


def test_the_file_has_nothing_that_older_onnx_runtimes_fail_on(folder):
    exported = onnx.load(folder / "m.onnx")
    assert exported.ir_version <= 10
    assert [(each.domain, each.version) for each in exported.opset_import] == [("", 20)]
    texts = {each.name for each in exported.graph.initializer if each.string_data}
    assert texts == {"classes", "preprocessing"}
    assert not any(texts & {*node.input} for node in exported.graph.node)
    (scan,) = (node for node in exported.graph.node if node.op_type == "Scan")
    body = onnx.helper.get_node_attr_value(scan, "body")
    double = onnx.TensorProto.DOUBLE
    doubles = {v.name for v in body.value_info if v.type.tensor_type.elem_type == double}
    assert not doubles  # Up to version 1.25, it has no float64 kernel for a fused product.


@pytest.mark.parametrize("part", ["backbone", "tester", "familiarity"])
def test_an_export_that_differs_from_its_model_is_not_written(
    folder, model, part, here, monkeypatch
):
    monkeypatch.setattr(onnx_graph, "as_onnx", lambda _: onnx.load(folder / "m.onnx"))
    fitted, logits = model.classifier, model.classifier._tester_logits
    if part == "backbone":
        model.encoder.network.backbone.parts[0].shift += 5
    elif part == "tester":
        fitted._tester_logits = lambda query: logits(query) / 2
    else:
        fitted.fit_.strangeness.norm.limit.sub_(1)
    with pytest.raises(InputError, match="other answers"):
        export_model(model, "m.onnx")
    assert not any(here.iterdir())


def test_a_tester_that_cannot_be_traced_gets_one_line(model, here, capfd):
    model.classifier._tester_logits = lambda query: (
        torch.from_numpy(query.numpy()) if query.sum() > 0 else query
    )
    with pytest.raises(InputError, match=r"^The tester mine can't be exported.*--tester.*sieve.$"):
        export_model(replace(model, tester="mine"), "m.onnx")
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("m.safetensors -o m.onnx", "add --overwrite"),
        ("m.safetensors -o m.safetensors --overwrite", "is the model"),
        ("m.onnx -o new.onnx", "not a model"),
    ],
)
def test_bad_input_gets_one_line(folder, arguments, message, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    assert rnnp("export", *arguments.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(export, "find_spec", lambda name: None if name == "onnxscript" else name)
    with pytest.raises(InputError, match="pip install onnxscript"):
        export_model("m.safetensors", "m.onnx")

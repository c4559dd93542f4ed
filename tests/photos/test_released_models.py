"""A model that an earlier release saved keeps its examples, and is fitted again."""

import lzma
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone

from live_support import TABLE, labelling, saved
from photo_support import COLOURS, save_photo
from rnnp import PhotoModel, predict_photos
from rnnp.photos.judging import fit_to
from rnnp.photos.model_file import FORMAT, METADATA, read_tensors, write_tensors
from rnnp.testers import Sieve
from rnnp.util.console import say_once
from support import read_json

RELEASED = Path(__file__).parents[1] / "released"
COUNTS = read_json(RELEASED / "0.3.0/counts.json")
pytestmark = pytest.mark.usefixtures("coloured_photos")


def opened(name):
    Path("old").write_bytes(lzma.decompress((RELEASED / f"{name}.safetensors.xz").read_bytes()))
    say_once.cache_clear()
    return PhotoModel.load("old")


@pytest.mark.parametrize(
    ("name", "rows", "copies", "checked", "pile"),
    [
        ("sieve/fitted", 20, 0, 0, 0),
        ("fitted/format-2", 21, 1, 1, 0),
        ("0.3.0/sieve", COUNTS["rows"], 1, COUNTS["checked"], COUNTS["pile"]),
    ],
)
def test_it_opens_whole_and_answers_as_a_new_fit_would(name, rows, copies, checked, pile, capsys):
    old = opened(name)
    assert capsys.readouterr().err.count("fitted again") == 1
    old.save("again")
    say_once.cache_clear()
    photos = [save_photo(Path(f"{colour}.png"), colour, 9) for colour in COLOURS]
    today = fit_to(old.examples, old.encoder.classifier("sieve", None))
    for model in old, PhotoModel.load("again"):
        examples = model.examples
        assert (len(examples), examples.checked.sum()) == (rows, checked)
        assert (len(examples) - len({*examples.groups}), len(model.pile)) == (copies, pile)
        np.testing.assert_array_equal(model.classifier.label_quality_, today.label_quality_)
        assert [answer.labels[0] for answer in predict_photos(model, photos)] == [*COLOURS]
        assert next(predict_photos(model, "photos/red/green-6.png")).checked == bool(checked)
    assert "fitted again" not in capsys.readouterr().err


def test_a_users_own_sieve_stays_in_its_model():
    ours = opened("0.3.0/own_sieve").classifier.tester_.state_dict()
    for name, weights in Sieve(RELEASED / "format_2/sieve").state_dict().items():
        assert weights.equal(ours[name])


def test_a_limit_of_the_old_engine_is_not_taken_for_the_number_of_anchors():
    opened("0.3.0/sieve")
    metadata, tensors = read_tensors(Path("old"), METADATA, FORMAT)
    # Release 0.3.0 wrote this when it saved a model of 0.2.0 again.
    write_tensors(Path("old"), METADATA, metadata | {"most_at_once": 10_000}, tensors)
    assert PhotoModel.load("old").classifier.tester_.most_at_once == Sieve().most_at_once


def test_a_pickled_model_opens_whether_it_was_fitted_or_loaded():
    rows = np.load(RELEASED / "0.3.0/answers-0.3.0.npz")
    features, labels = rows["features"][:18], rows["labels"].astype(str)
    np.savez("rows", features=features)
    models = pickle.loads(lzma.decompress((RELEASED / "0.3.0/pickled-models.xz").read_bytes()))
    table = models[0].audit.to_frame()
    assert sorted(table["label"]) == sorted(labels)
    assert table["checked"].sum() == 1
    for model in models:
        assert model.examples.labels.tolist() == labels.tolist()
        answers = [*predict_photos(model, "rows.npz")]
        assert [answer.checked for answer in answers] == [row == 5 for row in range(18)]
        again = clone(model.classifier).fit(features, labels)
        np.testing.assert_array_equal(again.predict(features), model.classifier.predict(features))


def test_the_live_table_goes_on():
    shutil.copy(RELEASED / "0.3.0/live.csv", TABLE)
    save_photo(Path("pile/green-30.png"), "green", 30)
    answers = {"green-6.png": "green", "green-30.png": "green", "blue-1.png": ""}
    with labelling("photos", "pile") as page:
        assert (page.state["answered"], saved()) == (3, answers)
        page.post("undo")
    assert saved().keys() == {"green-6.png", "green-30.png"}

"""DataFrames and data sets as input, and results that are short to show and easy to query."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from torchvision.datasets import ImageFolder

from photo_support import COLOURS, MISFILED, read_rows
from rnnp import audit_photos, fit_photos, predict_photos, score_photos, sort_photos
from rnnp.errors import InputError
from support import blobs

pytestmark = pytest.mark.usefixtures("coloured_photos")
QUICK = {"backbone": "tiny.ckpt"}


def photos():
    return sorted(Path("photos").glob("*/*.png"))


class HubDataset:
    """Like one of Hugging Face's: its rows are dicts, and it keeps the labels' names apart."""

    def __init__(self):
        self.features = {"image": object(), "label": SimpleNamespace(names=[*COLOURS])}

    def __iter__(self):
        for path in photos():
            yield {"image": Image.open(path), "label": [*COLOURS].index(path.parent.name)}


FORMS = {
    "frame": lambda: pd.DataFrame({"path": photos(), "label": [p.parent.name for p in photos()]}),
    "arrays": lambda: ((np.asarray(Image.open(path)), path.parent.name) for path in photos()),
    "paths": lambda: [(str(path), np.str_(path.parent.name)) for path in photos()],
    "lists": lambda: [[str(path), path.parent.name] for path in photos()],
    "undecoded": lambda: pd.DataFrame(
        {"img": {"bytes": path.read_bytes(), "path": None}, "label": path.parent.name}
        for path in photos()
    ),
    "hub": HubDataset,
}


@pytest.mark.parametrize("form", FORMS)
def test_photos_in_memory_are_judged_as_their_folder_is(form):
    expected, audit = (audit_photos(each, **QUICK) for each in ("photos", FORMS[form]()))
    for ours, theirs in zip(
        *(sorted(a.examples, key=lambda e: e.row) for a in (audit, expected)), strict=True
    ):
        assert ours.label == theirs.label
        assert ours.label_quality == pytest.approx(theirs.label_quality, abs=1e-3)
        assert ours.path == theirs.path or ours.path.name.startswith(f"{ours.row}-")


def test_a_torch_data_set_is_fitted_and_answered():
    model = fit_photos(ImageFolder("photos"), **QUICK)
    frame = predict_photos(model, ImageFolder("photos")).to_frame()
    assert model.classes == ["0", "1", "2"]
    assert (frame.label.astype(int) != ImageFolder("photos").targets).sum() == len(MISFILED)


def test_the_audits_frame_is_its_table_and_gives_the_reason_for_a_flag(here):
    Path("photos/red/empty.png").touch()
    audit = audit_photos("photos", ".", **QUICK)
    frame, table = audit.to_frame(), read_rows(here / "labels.csv")
    assert [*frame] == [*table[0]]
    assert frame.label_quality[1:].tolist() == [float(row["label_quality"]) for row in table[1:]]
    assert np.isnan(frame.label_quality[0])
    for row in table[1:]:
        assert row["label_neighbour"] != row["path"]
        assert row["label_neighbour"].startswith(f"photos/{row['label']}/")
        assert row["rival_neighbour"].startswith(f"photos/{row['rival']}/")
    notes = {row["path"]: row["note"] for row in table}
    for path, colour in MISFILED.items():
        assert notes[f"photos/{path}"].startswith(f"looks like {colour}: compare photos/{colour}/")


def test_frames_go_back_in_and_every_result_is_short():
    audit = audit_photos("photos", **QUICK)
    frame = audit.to_frame()
    frame.loc[frame.flagged, "checked"] = True
    model = fit_photos(frame.assign(label=frame.suggested_label), **QUICK)
    assert model.classifier.checked_.sum() == len(MISFILED)
    assert not model.audit.flagged
    new = pd.DataFrame(
        [(path, path.stem) for path in Path("new").iterdir()], columns=["image", "y"]
    )
    scores, answers = score_photos(model, new, label_column="y"), predict_photos(model, new)
    assert scores.to_frame()["count"].tolist() == [1, 1, 1]
    done = sort_photos(answers.to_frame(), "sorted", min_confidence=0)
    assert all(Path(place).parent.name == Path(place).stem for place in done.to_frame().place)
    for result in audit, model, scores, answers, done:
        assert len(repr(result)) < 100
    assert len(repr(audit.examples[0])) < 600


def test_a_frame_beside_a_feature_file_names_its_rows():
    features, labels = blobs(classes=2, per_class=6)
    np.savez("f", features=features, texts=[f"text {row}" for row in range(12)])
    given = pd.DataFrame({"id": range(12), "label": [*labels[:-1], None]})
    frame = audit_photos(["f.npz", given]).to_frame()
    assert (frame.text == "text " + frame.id).all()
    assert {*frame.label} == {"0", "1", ""}
    assert frame.note[frame.id == "11"].item() == "no label"


def test_a_strangers_answer_fits_the_frame_though_top_k_exceeds_the_classes():
    features, labels = blobs(classes=2, per_class=12, noise=0.3)
    np.savez("known", features=features, labels=labels)
    np.savez("new", features=-features[:1])
    frame = predict_photos(fit_photos("known.npz"), "new.npz", top_k=5).to_frame()
    assert [*frame.filter(like="label")] == ["label", "label_2"]
    assert (frame.label[0], frame.note[0]) == ("_none", "fits no class")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([Image.new("RGB", (9, 9))], "pairs of a photo and its label"),
        (pd.DataFrame({"file": ["a.png"], "label": ["a"]}), "no column named path"),
        ([(np.zeros((9, 9)), "a")], "is not a photo"),
        (pd.DataFrame(), "empty"),
        ({"a.png": "a"}, "A dict is not a source"),
    ],
)
def test_what_is_no_source_gets_a_remedy(given, message):
    with pytest.raises(InputError, match=message):
        audit_photos(given, **QUICK)

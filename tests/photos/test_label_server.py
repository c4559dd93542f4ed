import contextlib
import json
import os
import shutil
import socket
import threading
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from backbone_support import publish_stand_ins, use_stand_ins
from live_support import (
    TABLE,
    Client,
    colour_of,
    labelling,
    make_pile,
    save_as_a_spreadsheet,
    saved,
    until,
)
from photo_support import COLOURS, MISFILED, TINY, contents, read_rows, save_photo
from process_support import running
from rnnp import audit_photos, fit_photos
from rnnp.cli import main
from rnnp.errors import InputError
from rnnp.photos.embedding import feature_rows
from rnnp.photos.labelling import finishing, outlook, table, table_file
from rnnp.photos.model import PhotoModel
from support import blobs, rnnp

pytestmark = pytest.mark.usefixtures("coloured_photos")
CLASSES = [*COLOURS]


@pytest.fixture
def pile(coloured_photos):
    make_pile("pile")


def names_in(folder):
    return {str(path.relative_to(folder)) for path in contents(folder)}


def test_a_pile_goes_from_no_labels_to_what_fit_and_sort_would_make(pile):
    Path("pile/broken.jpg").write_text("not a photo")
    with labelling("pile", classes=CLASSES) as page:
        assert page.state["estimate"] is None
        page.answer_rightly(6)
        assert {*saved().values()} == {*CLASSES}  # The first questions are varied.
        state = page.settled()
        assert (state["unreadable"], state["undecided"]) == (1, 18)
        assert all(c["options"][0]["name"] == colour_of(c["name"]) for c in state["queue"])
        assert len(read_rows(TABLE)) == 6  # No guess is in it.
        page.answer_rightly(10)
        assert page.settled()["estimate"] < 3
        outputs = page.post("outputs")
        for job in "fit", "sort":
            page.post(job, output=outputs[job])
            assert page.settled()["results"][job]["problem"] == ""
        assert "exists" in page.refusal("fit", output=outputs["fit"])
        assert "not empty" in page.refusal("sort", output=outputs["sort"])
        assert "among the photos" in page.refusal("sort", output="pile/sorted")
        assert page.post("outputs")["sort"].endswith("sorted-2")

    assert rnnp("fit", "pile", TABLE, "-o", "same.safetensors", *TINY) == 0
    ours, theirs = (PhotoModel.load(f"{name}.safetensors") for name in ("labels", "same"))
    assert (ours.classifier.unlabelled_proba_ == theirs.classifier.unlabelled_proba_).all()
    assert rnnp("predict", "same.safetensors", "pile", "-o", "guesses.csv") == 0
    assert rnnp("sort", "guesses.csv", TABLE, "-o", "by-hand") == 0
    assert names_in("sorted") == names_in("by-hand")
    assert len(names_in("sorted")) == 25
    assert "_unlabelled/broken.jpg" in names_in("sorted")


def test_the_estimate_counts_photos_of_a_kind_that_has_no_class_yet(pile):
    with labelling("pile", classes=["red", "green"]) as page:
        for seed in range(7):
            for colour in "red", "green":
                page.answer(f"{colour}-{seed}", colour)
        assert page.settled()["estimate"] >= 8 / 2  # Each blue photo is an even bet at best.


def test_one_queue_holds_doubtful_labels_and_unlabelled_photos(pile):
    with labelling("photos", "pile") as page:
        state = page.state
        assert {card["name"] for card in state["queue"][:2]} == {f"photos/{p}" for p in MISFILED}
        assert state["undecided"] == 20 + 24
        for card in state["queue"][:2]:
            assert card["options"][0]["name"] == colour_of(card["name"]) != card["label"]
        page.post("sort", output="sorted")
        page.settled()
        assert "_doubtful/red/green-6.png" in names_in("sorted")
        page.answer_rightly(2)
    rows = [(r["label"], r["original_label"]) for r in read_rows(TABLE) if r["checked"] == "True"]
    assert sorted(rows) == [("green", "red"), ("red", "blue")]
    assert (fit_photos(TABLE, backbone="tiny.ckpt").classifier.originals_ >= 0).sum() == 2


def test_none_of_these_is_learned_and_a_dropped_photo_is_not(pile):
    for seed in range(6):
        Image.effect_noise((40, 40), 30 + seed).save(f"pile/grey-{seed}.png")
    with labelling("photos", "pile") as page:
        for seed in range(3):
            page.answer(f"grey-{seed}", None)
        assert page.settled()["classes"][-1]["guessed"] == 3  # As `predict` would call them.
        for seed in range(3):
            page.answer(f"grey-{seed}", "_none")
        page.settled()
        strangers = page.post("listing", view="class", text="_none", start=0, count=9)["cards"]
        assert {card["name"] for card in strangers} >= {f"pile/grey-{n}.png" for n in (3, 4, 5)}
        assert len(strangers) <= 5


def test_the_first_guesses_come_from_the_names(pile, tmp_path, monkeypatch):
    publish_stand_ins(tmp_path / "hub")
    use_stand_ins(tmp_path / "hub", monkeypatch)
    with labelling("pile", classes=CLASSES, backbone="siglip2", image_size=32) as page:
        card = page.state["queue"][0]
        assert sum(option["chance"] for option in card["options"]) == pytest.approx(1)
        assert read_rows(TABLE) == []
        page.answer_rightly(7)  # These names mean nothing to the stand-in, and yet it gets there.
        assert {*saved().values()} == {*CLASSES}


def test_a_kill_loses_no_answer_and_the_same_command_goes_on(pile):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = f"label pile -o {TABLE} --classes red,green,blue --port {port} --no-browser".split()
    with running(main_printing_to, Path.cwd(), [*command, *TINY]) as process:
        address = until(lambda: Path("out").exists() and Path("out").read_text().strip())
        assert address.startswith(f"http://127.0.0.1:{port}/")
        page = Client(address)
        page.settled()
        assert rnnp(*command, *TINY) == 1  # The table is in use.
        page.answer("red-0", "red")
        page.answer("green-0", None)
        page.answer("blue-0", "sky", isNew=True)
        process.kill()
    assert saved() == {"red-0.png": "red", "green-0.png": "", "blue-0.png": "sky"}
    with labelling("pile", classes=CLASSES) as page:
        assert page.state["undecided"] == 21
        assert [each["name"] for each in page.state["classes"]] == [*CLASSES, "sky", "_none"]
        assert [card["name"] for card in page.post("undo")["cards"]] == ["blue-0.png"]
        page.post("undo")
        assert saved() == {"red-0.png": "red"}


def main_printing_to(folder, arguments):
    os.chdir(folder)
    with Path("out").open("w") as file, contextlib.redirect_stdout(file):
        main(arguments)


def test_renaming_and_merging_last_and_can_be_undone():
    def classes():
        return {each["name"]: each["labelled"] for each in page.settled()["classes"][:-1]}

    with labelling("photos", classes=["red", "pink"]) as page:
        page.post("rename", old="red", new="Red")
        page.post("rename", old="pink", new="rose")
        page.post("rename", old="green", new="blue")
        assert classes() == {"Red": 7, "rose": 0, "blue": 13}
        page.post("undo")
        assert classes() == {"Red": 7, "rose": 0, "blue": 7, "green": 6}
        page.post("rename", old="green", new="blue")
        assert "no longer a class" in page.refusal("answer", photos=[0], label="green")
        for name in "ＢＬＵＥ", "_None", " ", "a\nb", '["a', '{"a":1}':  # noqa: RUF001
            page.refusal("add", names=[name])
    with labelling("photos", classes=["red", "pink"]) as page:
        assert classes() == {"Red": 7, "rose": 0, "blue": 13}
    assert rnnp("fit", "photos", TABLE, "-o", "m.safetensors", *TINY) == 0
    assert PhotoModel.load("m.safetensors").classes == ["Red", "blue"]


@pytest.mark.parametrize("name", ["NA", "007", "=1+1", "'x", "a,b;c", "unlabelled", "قطة"])
def test_the_table_gives_any_name_back(name):
    photo = Path("photos/red/red-0.png").resolve()
    first = table.AnswerTable(TABLE, {})
    first.answer([photo], name, is_new=True)
    again = table.AnswerTable(TABLE, {})
    assert (again.lines, again.news.text) == (first.lines, "")
    TABLE.with_suffix(".history.jsonl").unlink()
    assert table.AnswerTable(TABLE, {}).lines[photo].record == first.lines[photo].record


def test_edits_to_a_source_or_to_the_table_are_kept():
    def write_source(label):
        rows = [f"photos/{c}/{c}-{n}.png,{c}" for c in CLASSES for n in (1, 2)]
        Path("given.csv").write_text(
            "\n".join(["path,label", f"photos/red/red-0.png,{label}", *rows])
        )

    write_source("green")
    with labelling("given.csv") as page:
        page.answer("red-1", "red")
    write_source("red")
    with labelling("given.csv") as page:
        assert read_rows(TABLE)[0]["label"] == "red"
        rows = read_rows(TABLE)
        rows[-1] |= {"label": "green", "checked": "TRUE"}
        save_as_a_spreadsheet(rows)
        page.answer("red-2", "red")
    assert saved() == {"red-1.png": "red", "red-2.png": "red", "blue-2.png": "green"}


def test_edits_to_most_of_a_class_leave_the_rest_and_reach_the_saved_model():
    with labelling("photos") as page:
        edited = TABLE.read_text("utf-8").replace('.png","green"', '.png","lime"', 4)
        TABLE.write_text(edited, "utf-8")
        page.post("fit", output="m.safetensors")
        sizes = {each["name"]: each["labelled"] for each in page.settled()["classes"]}
    assert (sizes["lime"], sizes["green"]) == (4, 2)
    assert PhotoModel.load("m.safetensors").classes == ["blue", "green", "lime", "red"]


def test_a_class_can_be_respelled_in_the_table(pile):
    with labelling("pile", classes=CLASSES) as page:
        page.answer("red-0", "red")
    TABLE.write_text(TABLE.read_text("utf-8").replace('"red"', '"Red"'), "utf-8")
    with labelling("pile", classes=CLASSES) as page:
        assert page.session.classes == ["Red", "green", "blue"]


def test_answers_follow_a_class_folder_that_is_renamed():
    with labelling("photos") as page:
        page.answer("red/green-6", "green")
        page.answer("red/red-0", "red")
    Path("photos/red").rename("photos/crimson")
    with labelling("photos") as page:
        assert [page.state[key] for key in ("photos", "unreadable", "answered")] == [20, 0, 2]
        assert page.session.classes == ["blue", "crimson", "green"]
    assert saved() == {"green-6.png": "green", "red-0.png": "crimson"}


def test_a_pile_of_one_class_is_sorted_once_every_photo_has_an_answer():
    make_pile("pile", 1)
    with labelling("pile", classes=["red"]) as page:
        page.answer("red-0", "red")
        page.answer("green-0", "_none")
        page.post("sort", output="sorted")
        assert "two classes" in page.settled()["results"]["sort"]["problem"]
        page.answer("blue-0", "_none")
        page.post("sort", output="sorted")
        page.settled()
    assert names_in("sorted") == {"red/red-0.png", "_none/green-0.png", "_none/blue-0.png"}


def test_sort_judges_the_photos_beyond_the_sample_too(pile, monkeypatch):
    monkeypatch.setattr(outlook, "SAMPLE", 10)
    monkeypatch.setattr(outlook, "KEPT", 2)
    monkeypatch.setattr(finishing, "PHOTOS_PER_FIT", 8)
    with labelling("photos", "pile") as page:
        Path("photos/red/red-1.png").write_bytes(Path("pile/blue-1.png").read_bytes())
        page.post("sort", output="sorted", setApart=False)
        [warning] = page.settled()["results"]["sort"]["warnings"]
    assert "red-1.png (replaced)" in warning
    wrong = {name for name in names_in("sorted") if Path(name).parent.name != colour_of(name)}
    assert (wrong, len(names_in("sorted"))) == ({*MISFILED}, 20 + 24 - 1)


def test_half_a_line_that_a_kill_left_in_the_history_is_dropped():
    photos = [Path(f"photos/red/red-{n}.png").resolve() for n in range(2)]
    for photo in photos:
        table.AnswerTable(TABLE, {}).answer([photo], "red", is_new=True)
        with TABLE.with_suffix(".history.jsonl").open("a") as history:
            history.write('{"kind": "ans')
    assert table.AnswerTable(TABLE, {}).answered == photos[::-1]


def test_a_table_saved_without_its_other_columns_takes_no_answer_back():
    photos = [Path(f"photos/red/red-{n}.png").resolve() for n in range(2)]
    answers = table.AnswerTable(TABLE, {})
    for photo, label in zip(photos, ["red", None], strict=True):
        answers.answer([photo], label, is_new=True)
    TABLE.write_text("path,label\nphotos/red/red-0.png,red\nphotos/red/red-1.png,")
    answers.follow_edits()
    assert saved() == {"red-0.png": "red", "red-1.png": ""}


def test_the_classes_file_of_format_1_still_counts():
    TABLE.write_text("path,label\nphotos/red/red-0.png,owl")
    named = {"format": 1, "current": ["wren", "owl"], "from_options": ["robin", "owl"]}
    Path("labels.classes.json").write_text(json.dumps(named))
    assert table.AnswerTable(TABLE, {}, ["robin", "owl"]).classes == ["wren", "owl"]


def test_it_stops_even_if_told_to_just_as_a_fit_begins():
    with labelling("photos") as page:
        session = page.session
        [learner] = [each for each in threading.enumerate() if "_keep_learning" in each.name]
        clear = session._is_outdated.clear
        session._is_outdated.clear = lambda: (session._stop.set(), clear())
        page.answer("red-0", "red")
        learner.join(20)
        assert not learner.is_alive()


def test_undo_brings_back_a_label_that_was_typed_into_the_table(pile):
    TABLE.write_text(",path,label\n0,pile/red-0.png,owl")
    with labelling("pile") as page:
        page.answer("red-0", "wren", isNew=True)
    with labelling("pile") as page:
        page.post("undo")
    with labelling("pile"):
        assert [(row["label"], row["checked"]) for row in read_rows(TABLE)] == [("owl", "False")]


def test_a_photo_that_is_deleted_meanwhile_does_not_stop_the_sorting(pile):
    with labelling("photos", "pile") as page:
        Path("pile/red-0.png").unlink()
        page.post("sort", output="sorted")
        [warning] = page.settled()["results"]["sort"]["warnings"]
    assert "red-0.png (not there)" in warning
    assert len(names_in("sorted")) == 20 + 23


@pytest.mark.parametrize(
    "rows",
    ["path,label,site\na,owl,7", "path,label,\na,owl,a note", "path,label\na,owl\na,wren", "x"],
)
def test_a_table_that_would_lose_something_is_refused(rows):
    TABLE.write_text(rows)
    with pytest.raises(InputError), labelling("photos"):
        pass
    assert TABLE.read_text() == rows


def test_a_list_of_photos_can_be_its_own_table(pile):
    TABLE.write_text("path,label\npile/red-0.png,\npile/red-1.png,\npile/blue-0.png,blue")
    with labelling(TABLE) as page:
        page.answer("red-0", "red", isNew=True)
    with labelling(TABLE) as page:
        page.post("undo")
    assert sorted(row["label"] for row in read_rows(TABLE)) == ["", "", "blue"]


def test_an_answer_that_cannot_be_written_is_not_accepted(pile, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    with labelling("pile", classes=CLASSES) as page:
        monkeypatch.setattr(table_file, "write_table", full_disk)
        assert "not saved (No space" in page.refusal("answer", photos=[0], label="red")
        assert (page.state["answered"], page.state["canUndo"]) == (0, False)


def test_folders_of_cameras_copies_and_models_as_sources():
    make_pile("pile/camera 1", 2)
    shutil.copy("pile/camera 1/red-0.png", "pile/twin.png")
    with labelling(unlabelled=["pile"]) as page:
        assert (len(page.state["classes"]), page.state["undecided"]) == (1, 7)
    assert rnnp("fit", "photos", "-o", "m.safetensors", *TINY) == 0
    with labelling("m.safetensors", unlabelled=["pile"], backbone=None) as page:
        state = page.state
        assert [each["name"] for each in state["classes"]] == [*sorted(CLASSES), "_none"]
        assert state["undecided"] == 7
        page.answer("twin", "red")
        assert page.settled()["undecided"] == 5
        assert "fitted model" in page.refusal("rename", old="red", new="pink")
        page.post("sort", output="sorted", setApart=False)
        page.settled()
    assert {"red/twin.png", "red/red-0.png"} < names_in("sorted")


def test_a_labelled_photo_and_its_copy_in_the_pile_count_as_one():
    shutil.copy("photos/red/red-0.png", "new/twin.png")
    with labelling("photos", unlabelled=["new"]) as page:
        page.answer("twin", "red")
        page.settled()
        fitted = page.session.outlook.advice.fitted
    first, second = fitted.groups_[fitted.checked_]
    assert first == second


def test_checking_one_of_a_speakers_rows_leaves_the_others_flagged():
    features, labels = blobs(classes=3, per_class=12, noise=0.4)
    labels[0] = 1  # This wrong label shares its speaker with the right one of row 12.
    rows = np.arange(36)
    np.savez("said.npz", features=features, labels=labels, groups=rows % 6, checked=rows == 12)
    assert [example.id for example in audit_photos("said.npz").flagged] == ["0"]
    with labelling("said.npz", backbone=None) as page:
        grid = page.post("listing", view="class", text="1", start=0, count=36)["cards"]
    assert {int(card["name"]) for card in grid} == {*range(13, 24)}


def test_a_models_rows_are_known_after_rounding():
    features, labels = blobs(classes=3, per_class=12, noise=0.4)
    np.savez("exact.npz", features=features, labels=labels, checked=np.arange(36) < 30)
    np.savez("rounded.npz", features=np.float16(features), labels=labels)
    fit_photos("exact.npz", "m.safetensors")
    with labelling("m.safetensors", "rounded.npz", backbone=None) as page:
        assert page.state["undecided"] == 6
        assert len(page.session.outlook.advice.examples) == 36


def test_it_asks_while_photos_are_still_being_read_and_judges_a_sample(monkeypatch):
    make_pile("pile", 20)
    go_on, embed_files = threading.Event(), feature_rows.embed_files

    def slowly(*arguments, **options):
        for number, outcome in enumerate(embed_files(*arguments, **options)):
            assert number != 30 or go_on.wait(60)
            yield outcome

    monkeypatch.setattr(feature_rows, "embed_files", slowly)
    monkeypatch.setattr(outlook, "SAMPLE", 20)
    monkeypatch.setattr(outlook, "KEPT", 5)
    with labelling("pile", classes=CLASSES, wait=False) as page:
        try:
            for _ in range(6):
                card = until(lambda: not (state := page.state)["isLearning"] and state["queue"])[0]
                page.post("answer", photos=[card["id"]], label=colour_of(card["name"]))
            assert page.state["read"] <= 30
        finally:
            go_on.set()
        state = page.settled()
        assert len(page.session.outlook.queue) == 20
        assert state["undecided"] == 54
        assert sum(each["guessed"] for each in state["classes"]) == pytest.approx(54, abs=2)
        before = page.session.outlook.queue
        page.answer_rightly(1)
        page.settled()
        # The most useful stay in the sample, and others come into it.
        assert {*before[1:5]} < (after := {*page.session.outlook.queue})
        assert len(after - {*before}) > 3


def test_it_serves_only_its_own_page_and_photos():
    Path("secret.txt").write_text("a secret")
    save_photo(Path("other.png"), "red")
    Path("given.csv").write_text("path,label\nsecret.txt,red\nphotos/red/red-0.png,red")
    with labelling("given.csv") as page:
        key, here = page.url.path, page.url.netloc
        assert page.url.hostname == "127.0.0.1"
        assert len(key) > 30
        for path in "/", "/state", "/photo/1", f"{key[:-2]}/state", f"{key[:-1]}x/", "/%C3%A9/":
            assert page.send(path)[0] == 403
        answer = {"photos": [1], "label": "red"}
        assert page.send("/answer", answer)[0] == 403
        for host in "example.test", f"example.test:{page.url.port}", "127.0.0.1:1":
            assert page.send("state", Host=host)[0] == 403
        for origin in "http://example.test", "null", "http://127.0.0.1:1", f"https://{here}":
            assert page.send("answer", answer, Origin=origin)[0] == 403
        for path in (
            "photo/0",
            "preview/0",
            "photo/2",
            "photo/-1",
            "photo/../../other.png",
            "secret.txt",
        ):
            assert page.send(path)[0] == 404
        for body in [1], {"photos": [1]}, answer | {"photos": [0]}, answer | {"label": 3}:
            assert page.send("answer", body)[0] in (400, 404)
        assert saved() == {}

        assert page.send("photo/1")[1].startswith(b"\xff\xd8")
        assert json.loads(page.send("answer", answer, Origin=f"http://{here}")[1])["state"]
        assert page.send("", Host=f"localhost:{page.url.port}")[0] == 200


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("-o t.csv", "Give the photos"),
        ("nowhere -o t.csv", "neither a folder"),
        ("photos -o m.safetensors", "ends in .csv"),
        ("photos -o t.csv --classes Red", "differ only by case"),
        ("photos -o t.csv --describe owl=bird", "--describe"),
        ("photos -o t.csv --port {port}", "can't be used"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(words, message, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        words = words.format(port=taken.getsockname()[1]).split()
        assert rnnp("label", *words, "--no-browser", *TINY) == 1
    assert message in capsys.readouterr().err
    assert not [*Path().glob("t.*")]

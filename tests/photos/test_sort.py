import random
import shutil
import subprocess
import sys
from pathlib import Path, PureWindowsPath

import pytest

from feature_tasks import find_labelled
from photo_support import contents, save_photo
from rnnp import sort_photos
from rnnp.errors import InputError
from rnnp.images.decoding import is_clutter
from rnnp.labels.folder_names import SET_APART, class_name, folder_name
from rnnp.labels.table import write_table
from support import rnnp


@pytest.fixture(autouse=True)
def _pile(here):
    for number in range(6):
        save_photo(here / f"pile/{number}.png", "red", number)


def table(name, header, *rows):
    write_table(Path(name), ["path", *header], [[f"pile/{n}.png", *cells] for n, *cells in rows])
    return name


def tree(folder):
    return {path.relative_to(folder).as_posix() for path in contents(folder)}


PREDICTED = (0, "owl", 0.9, 0.95), (1, "owl", 0.6, 0.9), (2, "wren", 0.1, 0.2), (3, "", "", "")


def test_predictions_are_sorted_by_confidence_and_familiarity(capsys):
    table("p.csv", ["label", "confidence", "familiarity"], *PREDICTED, (9, "owl", 1, 1))
    before = contents("pile")
    assert rnnp("sort", "p.csv", "-o", "out") == 0
    assert tree("out") == {
        "owl/0.png",
        "_doubtful/owl/1.png",
        "_none/2.png",
        "_unlabelled/3.png",
    }
    assert "9.png (not there)" in capsys.readouterr().err
    assert contents("pile") == before
    assert Path("out/owl/0.png").read_bytes() == before[Path("pile/0.png")]
    assert {photo.label for photo in find_labelled(Path("out"))} == {"owl"}
    sort_photos("p.csv", "lax", min_confidence=0.5, link=True)
    assert Path("lax/owl/1.png").readlink() == Path("pile/1.png").resolve()


def test_numbers_as_a_spreadsheet_saves_them(here):
    (here / "p.csv").write_text("path;label;confidence\npile/0.png;a;0,9\npile/1.png;a;60%")
    sort_photos("p.csv", "out")
    assert tree("out") == {"a/0.png", "_doubtful/a/1.png"}


def test_an_audits_verdict_and_a_persons_choice_outrank_the_numbers():
    header = ["label", "flagged", "familiarity", "checked"]
    rows = (0, "owl", False, 0.2, False), (1, "owl", True, 0.9, False), (2, "owl", True, 0.2, True)
    table("labels.csv", header, *rows)
    table("p.csv", ["label", "confidence"], (2, "wren", 1), (0, "", ""))
    sort_photos(["labels.csv", "p.csv"], "out")
    assert tree("out") == {"owl/0.png", "_doubtful/owl/1.png", "owl/2.png"}


def test_a_photo_that_was_dropped_in_review_is_not_sorted_by_its_guess():
    table("p.csv", ["label", "confidence"], (0, "owl", 1), (1, "owl", 1))
    sort_photos([table("labelled.csv", ["label", "checked"], (0, "", True)), "p.csv"], "out")
    assert tree("out") == {"_unlabelled/0.png", "owl/1.png"}


def test_nothing_is_replaced_and_only_photos_are_handed_on(here):
    save_photo(here / "pile/more/0.png", "blue")
    save_photo(here / "pile/most/0.PNG", "green")
    (here / "secret").write_text("x")
    paths = "pile/0.png", "pile/more/0.png", "pile/most/0.PNG", "secret"
    write_table(here / "t.csv", ["path", "label"], [[path, "owl"] for path in paths])
    (here / "out").mkdir()
    assert [file.reason for file in sort_photos("t.csv", "out").skipped] == ["not a photo"]
    before = contents("out")
    assert tree("out") == {"owl/0.png", "owl/0 (2).png", "owl/0 (3).PNG"}
    with pytest.raises(InputError, match="new or an empty folder"):
        sort_photos("t.csv", "out")
    assert contents("out") == before


def test_a_full_disk_leaves_nothing(monkeypatch):
    def copy(photo, place):
        if photo.name == "1.png":
            raise OSError(28, "No space left on device")
        shutil.copy(photo, place)

    monkeypatch.setattr(shutil, "copy2", copy)
    assert rnnp("sort", table("t.csv", ["label"], (0, "owl"), (1, "wren")), "-o", "a/out") == 1
    assert not Path("a").exists()


def test_a_rerun_clears_what_a_killed_sort_left(here):
    table("t.csv", ["label"], (0, "owl"), (1, "wren"))
    program = (
        "import os, shutil; from rnnp import sort_photos; copy = shutil.copy2; "
        "shutil.copy2 = lambda *paths: (copy(*paths), os._exit(9)); sort_photos('t.csv', 'out')"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 9
    assert any(name.endswith("owl/0.png") for name in tree("out"))
    sort_photos("t.csv", "out")
    assert tree("out") == {"owl/0.png", "wren/1.png"}


def test_votes_without_a_majority_are_doubtful_and_a_label_outranks_a_guess():
    table("v.csv", ["label"], (0, "wren"), (0, "owl"), (0, "owl"), (1, "owl"), (1, "wren"))
    table("p.csv", ["label", "confidence", "familiarity"], (0, "gull", 1, 1))
    sort_photos(["v.csv", "p.csv"], "out")
    assert tree("out") - {"_doubtful/owl/1.png", "_doubtful/wren/1.png"} == {"owl/0.png"}


def test_no_class_leads_out_of_its_folder(here):
    names = "../up", str(here / "root"), "..", "_doubtful", "C:\\x", "é" * 300
    sort_photos(table("t.csv", ["label"], *enumerate(names)), "out")
    assert {path.name for path in here.iterdir()} == {"pile", "t.csv", "out"}
    assert len({photo.label for photo in find_labelled(here / "out")} - {""}) == len(names)


def test_every_name_gets_a_plain_folder_of_its_own():
    rng, parts = random.Random(0), [*"./\\%2eE :a", "nul", "_doubtful", "thumbs.db", "%2F"]
    names = {"".join(rng.choices(parts, k=rng.randint(1, 4))) for _ in range(3000)}
    folders = {folder_name(name) for name in names}
    assert {*map(class_name, folders)} == names
    for folder in folders:
        assert PureWindowsPath(folder).parts == (folder.rstrip(". "),)
        assert not is_clutter(folder)
        assert folder.split(".")[0] != "nul"
    assert folders.isdisjoint(SET_APART)
    assert folder_name("owl, barn (50% grown) 雀") == "owl, barn (50% grown) 雀"

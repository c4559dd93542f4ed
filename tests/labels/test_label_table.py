import random
from itertools import chain

import pytest
from PIL import Image

from feature_tasks import find_labelled
from rnnp import fit_photos
from rnnp.data.sources.own_folder import OwnFolder
from rnnp.errors import InputError
from rnnp.labels import sources
from rnnp.labels.sources import read_source
from rnnp.labels.table import TableLayout, read_labels, write_table
from rnnp.spreadsheet import as_text, from_text
from rnnp.util.console import say_once
from support import TINY_TRAINING, rnnp

COLUMNS = {"path_column": "photo", "label_column": "BIRD"}


@pytest.mark.parametrize(
    "text",
    [
        "path,label\na/1.jpg,été\n2.jpg,owl",
        "\ufeffPath;LABEL\r\na/1.jpg;été\r\n\r\n;\r\n2.jpg;owl\r\n",
        'Birds, 2024\n\n"label","size","path"\n"été",3,"a/1.jpg"\nowl,4,2.jpg,,\n',
        'path, label\na/1.jpg, été \n2.jpg , "owl"\n',
        "path\tlabel\ra\\1.jpg\te\u0301te\u0301\r./a/../2.jpg\towl\r",
        "Here it is:\n```csv\npath,label\na/1.jpg,été\n2.jpg,owl\n```\n",
        'path,text,label\na/1.jpg,"```\ncode\n```",été\n2.jpg,,owl',
        "sep=;\npath;label\na/1.jpg;été\n2.jpg;owl\n2.jpg;owl\n",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    (tmp_path / "labels.csv").write_bytes(text.encode())
    expected = [(tmp_path / "a/1.jpg", "été"), (tmp_path / "2.jpg", "owl")]
    assert find_labelled(tmp_path / "labels.csv") == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("path,label\n1.jpg,été".encode("cp1252"), "CSV UTF-8"),
        ("path,label\n1.jpg,owl".encode("utf-16"), "CSV UTF-8"),
        (b"1.jpg,owl\n2.jpg,wren", "no header"),
        (b"", "no header"),
        (b"path,label,checked\n1.jpg,owl,May 4\n", "Line 2 .* write True or False"),
        (b'image,choice\n1.jpg,"{""choices"":[""a"",""b""]}"\n', "several labels"),
        (b"id,label\n1,7\n2,8\nGrand Total,15\n\n", "Line 4 .* a total"),
        (b"path,label,Label\n", "two columns named label"),
        (b"path,label\n1.jpg,owl, barn\n", "Line 2 .* more cells"),
        (b"path,label\n1.jpg,owl\n,wren\n", "Line 3 .* needs a path"),
        (b'path,label\n1.jpg,"owl\n2.jpg,wren\n', "never closed"),
        (b"path,label\n1.jpg,owl\n2.jpg,owl\n", "only the class 'owl'"),
        (b"path,label\n1.jpg,owl\n2.jpg,Owl\n", "'Owl' and 'owl'"),
        (b"path,label\n1.jpg,owl\n2.jpg, owl\n", "' owl' and 'owl'"),
    ],
)
def test_bad_tables(tmp_path, content, message):
    (tmp_path / "labels.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        fit_photos(tmp_path / "labels.csv")


@pytest.mark.parametrize(
    ("text", "layout"),
    [
        ("file_name,label\npics/a/1.jpg,owl\npics/b/é 2.jpg,wren", {}),
        ("id,choice,image\n7,owl,pics/a/1.jpg\n8,wren,pics/b/é 2.jpg", {}),
        (
            "image,choice\n/data/local-files/?d=pics/a/1.jpg,owl\n"
            "http://localhost:8080/data/local-files/?d=pics%5Cb%5C%C3%A9%202.jpg,wren",
            {},
        ),
        ("Photo,label,Bird\npics/a/1.jpg,x,owl\npics/b/é 2.jpg,y,wren", COLUMNS),
        ("path,label\na/1.jpg,owl\nb/é 2.jpg,wren", {"root": "pics"}),
        ("path,label\n/home/a/pics/a/1.jpg,owl\n/home/a/pics/b/é 2.jpg,wren", {}),
        ("path,label\n../../pics/a/1.jpg,owl\n../../pics/b/é 2.jpg,wren", {}),
        ("path,label\nC:\\birds\\a\\1.jpg,owl\nC:\\birds\\b\\é 2.jpg,wren", {"root": "pics"}),
        ("path,label\nHERE/old/a/1.jpg,owl\nHERE/old/b/é 2.jpg,wren", {"root": "pics"}),
    ],
)
def test_tables_from_other_tools_and_other_machines(here, text, layout):
    names = "a/1.jpg", "b/é 2.jpg"
    for path in (here / folder / name for folder in ("pics", "old") for name in names):
        path.parent.mkdir(parents=True)
        path.touch()
    (here / "labels.csv").write_text(text.replace("HERE", str(here)), "utf-8")
    expected = [(here / "pics" / names[0], "owl"), (here / "pics" / names[1], "wren")]
    assert find_labelled(here / "labels.csv", TableLayout(**layout)) == expected


def test_label_studios_uploads_are_found_with_or_without_their_code(here):
    for name in "0a1b2c3d-1.jpg", "2.jpg":
        (here / name).touch()
    rows = "/data/upload/3/0a1b2c3d-1.jpg,owl\n/data/upload/3/ffffffff-2.jpg,wren"
    (here / "labels.csv").write_text("image,choice\n" + rows)
    found = [photo.path for photo in find_labelled(here / "labels.csv")]
    assert found == [here / "0a1b2c3d-1.jpg", here / "2.jpg"]


def test_a_root_takes_only_the_paths_that_it_can_mend(here):
    for name in "pics/1.jpg", "pics/2.jpg", "own.jpg":
        (here / name).parent.mkdir(exist_ok=True)
        (here / name).touch()
    (here / "theirs.csv").write_text("path,label\n/usb/1.jpg,a\n/ann/1.jpg,b\n/ann/2.jpg,c")
    (here / "ours.csv").write_text("path,label\nown.jpg,d")
    found = [find_labelled(here / name, TableLayout("pics")) for name in ("theirs.csv", "ours.csv")]
    assert [photo.label for photo in chain(*found) if photo.path.exists()] == [*"bcd"]


def test_a_lost_photo_is_not_replaced_by_another_of_its_name(here):
    (here / "1.jpg").touch()
    (here / "labels.csv").write_text("path,label\n/gone/owl/1.jpg,owl\n/gone/wren/1.jpg,wren")
    assert not any(photo.path.exists() for photo in find_labelled(here / "labels.csv"))


@pytest.mark.parametrize(
    ("cells", "labels", "note"),
    [
        ("\uff10\uff0e\uff10 \uff11\uff12 2 \u22121.0", ["0", "12", "2", ""], "no label"),
        ("0 2 \u20131 #REF!", ["0", "2", "", ""], "no label"),
        ("\u22122 \u22121 2", ["-2", "-1", "2"], "as a class"),
        ("0 1 10\u00b2", ["0", "1", "10\u00b2"], "classes too: 10\u00b2"),
        ("+1 0 -1", ["+1", "0", "-1"], "as a class"),
        ("0 2 (1)", ["0", "2", "(1)"], "classes too: (1)"),
    ],
)
def test_numbers_in_other_spellings(here, cells, labels, note, capsys):
    say_once.cache_clear()
    rows = "".join(f"{row},{cell}\n" for row, cell in enumerate(cells.split()))
    (here / "labels.csv").write_text(f"id,label\n{rows}", "utf-8")
    assert [row.label for _, row in read_labels(here / "labels.csv")] == labels
    assert note in capsys.readouterr().err


def test_the_checked_column(here):
    cells = ["True", "TRUE", " yes", "x", "1.0", "False", "", "0"]
    rows = "".join(f"{number}.jpg,owl,{cell}\n" for number, cell in enumerate(cells))
    (here / "labels.csv").write_text(f"path,label,Checked\n{rows}bare.jpg,,True\n0.jpg,owl,no")
    records = read_source(here / "labels.csv").values()
    assert [each.checked for each in records] == [True] * 5 + [False] * 4


@pytest.mark.parametrize(("photos", "classes"), [(3001, 2), (2001, 2001)])
def test_limits_on_labelled_photos(tmp_path, monkeypatch, photos, classes):
    monkeypatch.setattr("rnnp.defaults.MAX_EXAMPLES", 3000)
    rows = (f"{number}.jpg,class {number % classes}\n" for number in range(photos))
    (tmp_path / "labels.csv").write_text("path,label\n" + "".join(rows))
    with pytest.raises(InputError, match="limit"):
        find_labelled(tmp_path / "labels.csv")


def test_the_limit_on_new_photos(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MAX_PREDICTIONS", 2)
    for name in "abc":
        (tmp_path / f"{name}.jpg").touch()
    with pytest.raises(InputError, match="limit"):
        sources.find_unlabelled([tmp_path])


def test_a_folder_of_splits_is_not_taken_for_classes(tmp_path):
    for split in "train", "test":
        (tmp_path / split / "owl").mkdir(parents=True)
        (tmp_path / split / "owl/1.jpg").touch()
    with pytest.raises(InputError, match="splits"):
        find_labelled(tmp_path)


@pytest.mark.parametrize(
    "name",
    [
        *(
            "=1+1",
            " =A1",
            "+x",
            "-x",
            "@x",
            "\tx",
            "007",
            "1e5",
            "1-2",
            "1.10",
            "1,5",
            "3/4",
            "50%",
        ),
        *("12:30", "2 pm", "MARCH1", "2024-01-02", "true", "$5", "123456789012", "'007"),
    ],
)
def test_what_a_spreadsheet_would_change_is_guarded(name):
    assert as_text(name) == f"'{name}"


@pytest.mark.parametrize("name", ["owl", "7", "0", "120", "May", "e5", "3d", "'tis", "1.jpg", ""])
def test_other_names_are_left_alone(name):
    assert as_text(name) == from_text(name) == name


def test_any_name_comes_back_from_a_table(tmp_path):
    rng = random.Random(0)
    letters = "'=-01e.,;\" é雀\u2212\uff11\uff0e"
    names = ["".join(rng.choices(letters, k=rng.randint(1, 4))) for _ in range(2000)]
    names = [name for name in names if name.strip()]
    write_table(tmp_path / "names.csv", ["path", "label"], [["1.jpg", name] for name in names])
    assert [row.label for _, row in read_labels(tmp_path / "names.csv")] == names


@pytest.fixture
def corrected(here):
    """A table that moves the first photo of each of 15 folders to the next class."""
    rows = [["unlabelled.png", ""]]
    for folder in range(15):
        (here / str(folder)).mkdir()
        for shade in range(7):
            Image.new("L", (16, 16), 15 * folder + shade).save(here / f"{folder}/{shade}.png")
            rows.append([f"{folder}/{shade}.png", f"{(folder + (shade == 0)) % 15:03}"])
    write_table(here / "corrected.csv", ["path", "label"], rows)
    return here / "corrected.csv"


def test_a_corrected_table_feeds_training(corrected):
    source, classes = OwnFolder(name="folder", path=str(corrected)), {}
    for split in "train", "val", "test":
        listing = source.locate(split).load()
        assert classes.keys().isdisjoint(listing.classes)
        for row, name in enumerate(listing.classes):
            classes.setdefault(name, set()).add(listing.read(row).getpixel((0, 0))[0])
    assert len(classes) == 15
    assert classes["001"] == {0, *range(16, 22)}
    data = "data=folder", f"data.path={corrected}", "backbone.image_size=16"
    assert rnnp("train", *data, *TINY_TRAINING, "trainer.max_epochs=1", "wandb.mode=disabled") == 0


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("lost.png,001", "lost.png"),
        ("corrected.csv,001 ", "spaces"),
    ],
)
def test_a_table_that_would_mislead_training_is_refused(corrected, row, message):
    with corrected.open("a") as table:
        table.write(row)
    with pytest.raises(InputError, match=message):
        OwnFolder(name="folder", path=str(corrected)).check()

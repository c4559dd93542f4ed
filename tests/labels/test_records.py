"""One record for each photo, one rule for merging them, and other tools' conventions."""

import json
import os
import shutil
import unicodedata
from itertools import permutations
from pathlib import Path

import pytest

from feature_tasks import find_labelled
from rnnp.data.sources.own_folder import OwnFolder
from rnnp.errors import InputError
from rnnp.labels.names import NONE, SPLITS
from rnnp.labels.record import Record, Vote, merge, pseudonym
from rnnp.labels.sources import find_unlabelled, merge_sources, read_source
from rnnp.labels.table import TableLayout, write_table

pytestmark = pytest.mark.usefixtures("here")
CHECKED, DROPPED = Record("owl", checked=True), Record(dropped=True)


def touch(*names):
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()


def records(text, **layout):
    Path("t.csv").write_text(text, "utf-8")
    found = merge_sources([read_source(Path("t.csv"), TableLayout(**layout))])
    return {path.relative_to(Path.cwd()).as_posix(): record for path, record in found.items()}


def labels(text, **layout):
    return {name: record.label for name, record in records(text, **layout).items()}


@pytest.mark.parametrize("decision", [CHECKED, DROPPED, Record(NONE, checked=True)])
def test_a_persons_decision_wins_in_any_order(decision):
    for order in permutations([decision, Record("wren"), Record()]):
        assert merge_sources({Path("1"): record} for record in order) == {Path("1"): decision}


@pytest.mark.parametrize("pair", [(CHECKED, DROPPED), (Record("owl"), Record("wren"))])
def test_between_equals_the_later_source_wins(pair):
    for older, newer in permutations(pair):
        assert merge({1: older}, {1: newer}) == {1: newer}


def test_a_guess_is_no_label_unless_it_is_checked():
    found = records(
        "path,label,confidence,familiarity,note,checked\n"
        "1,owl,1,1,,\n2,owl,0.2,1,,x\n3,owl,1,1,checked,\n4,,,,,x"
    )
    assert [*found.values()] == [Record(), CHECKED, CHECKED, DROPPED]
    assert found["1"].guess == "owl"


def test_repeated_rows_are_votes_and_a_worker_votes_once():
    assert labels("path,label\n1,wren\n1,owl\n1,wren\n2,wren\n2,owl\n2,owl\n2,") == {
        "1": "wren",
        "2": "owl",
    }
    found = records("path,label,Annotator\n1,owl,a\n1,owl,a\n1,wren,b\n1,wren,a")
    assert found["1"] == Record("wren", (Vote("wren", "a"), Vote("wren", "b")))


def test_a_vote_in_another_case_is_refused():
    with pytest.raises(InputError, match="'Owl' and 'owl'"):
        labels("path,label\n1,owl\n1,owl\n1,Owl")


def test_workers_who_vote_again_may_rename_a_class_of_a_model():
    model = {n: Record("owl", (Vote("owl", pseudonym("ann")),)) for n in range(4)}
    table = {n: Record("Strix", (Vote("Strix", "ann"),)) for n in range(3)}
    assert {(r.label, len(r.votes)) for r in merge(model, table).values()} == {("Strix", 1)}


def test_two_workers_tables_are_pooled_and_a_check_keeps_their_votes():
    first, second = (Record(name, (Vote(name, name),)) for name in ("owl", "wren"))
    merged = merge(merge({1: first}, {1: second}), {1: CHECKED})
    assert merged == {1: Record("owl", first.votes + second.votes, checked=True)}


def test_a_renamed_class_takes_its_checked_photos_along(capsys):
    older = dict(enumerate([*[Record("owl")] * 3, CHECKED, CHECKED, *[Record("wren")] * 3]))
    newer = dict(enumerate([*[Record("barn owl")] * 4, *[Record("wren")] * 4]))
    assert [each.label for each in merge(older, newer).values()] == ["barn owl"] * 5 + ["wren"] * 3
    grown = newer | dict.fromkeys(range(8, 20), Record("barn owl"))
    assert merge(older, grown)[4] == Record("barn owl", checked=True)
    assert "owl is now called barn owl" in capsys.readouterr().err


@pytest.mark.parametrize(
    "older",
    [
        [CHECKED] * 4,  # A folder of unsorted photos, which a person has named.
        [CHECKED, Record("owl"), Record("wren"), Record("wren")],  # A class cut out of another.
    ],
)
def test_a_class_that_a_person_made_is_not_taken_for_a_renamed_one(older, capsys):
    merged = merge(dict(enumerate(older)), dict.fromkeys(range(4), Record("wren")))
    assert merged[0] == CHECKED
    assert "keep the label owl" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["{}.jpg".format, "day/{}.jpg".format, "{1}{0}.jpg".format])
def test_a_table_follows_a_renamed_folder(name, capsys):
    files = [(f"p/{label}/{name(n, label)}", label) for label in ("owl", "wren") for n in range(3)]
    touch(*dict(files))
    rows = [[*file, False] for file in files]
    rows[0][1:], rows[1][1:], rows[3][1:] = ("wren", True), ("", True), ("owl", True)
    write_table(Path("t.csv"), ["path", "label", "checked"], rows)
    Path("p/owl").rename("p/gull")
    for sources in ["t.csv"], ["p", "t.csv"], ["t.csv", "p"]:
        merged = merge_sources(read_source(Path(source)) for source in sources)
        assert all(path.exists() for path in merged)
        assert [each.label for each in merged.values()] == [
            "wren",
            "",
            "gull",
            "gull",
            "wren",
            "wren",
        ]
    assert "owl is now gull" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("lost", "others"),
    [
        ("train", ["test/1.jpg"]),  # It was no class.
        ("owl", ["gull/1.jpg", "tern/1.jpg"]),  # Either could be it.
        ("owl", ["gull/1.jpg", "gull/2.jpg", "wren/1.jpg"]),  # All classes have such a name.
        ("owl", ["wren/1.jpg"]),  # The table knows this folder as another.
    ],
)
def test_a_lost_folder_is_not_replaced_by_another(lost, others):
    touch("wren/9.jpg", *others)
    found = labels(f"path,label\n{lost}/1.jpg,owl\nwren/9.jpg,wren")
    assert found == {f"{lost}/1.jpg": "owl", "wren/9.jpg": "wren"}


def test_folders_that_are_no_class():
    unlabelled = "no_label", "_unlabeled", "Unlabeled", "_doubtful/owl", "No Label", "not-labelled"
    ignored = "#recycle/owl", "#snapshot/today/owl", "~snapshot/owl"
    touch(*(f"p/{name}/1.jpg" for name in ("NA", "AC%2FDC", NONE, *unlabelled, *ignored)))
    found = sorted(record.label for record in read_source(Path("p")).values())
    assert found == [*[""] * len(unlabelled), "AC/DC", "NA", NONE]
    assert [photo.label for photo in find_labelled(Path("p"))] == ["AC/DC", "NA"]


@pytest.mark.parametrize("word", ["NA", "N/A", "#N/A", "NaN", "NULL", "<NA>", "n/a", r"\N"])
def test_a_missing_label_is_none_and_a_class_of_that_name_stays_possible(word):
    found = labels(f'path,label,checked\n1,{word},{word}\n2,"{word}",\n3,\'{word},\n4,None,')
    assert found == {"1": "", "2": word, "3": word, "4": "None"}
    write_table(Path("t.csv"), ["path", "label"], [["1", word]])
    assert labels(Path("t.csv").read_text("utf-8").replace('"', "")) == {"1": word}
    assert labels("path,label\nNA/1,NA") == {"NA/1": "NA"}
    assert labels(f"path,label\n1, {word} ") == {"1": ""}


def test_a_column_for_each_class():
    text = (
        "filename, Barn owl, wren, Unlabeled\n1, 1, 0, 0\n2, 0, 1.0e+00, 0\n3, 0, 0, 1\n4, 0, 0, 0"
    )
    assert labels(text) == {"1": "Barn owl", "2": "wren", "3": "", "4": ""}
    assert labels("id,owl,wren\n1,x,\n2,no,Yes\n3,NA,NA") == {"1": "owl", "2": "wren", "3": ""}
    with pytest.raises(InputError, match=r"Line 2 .* several labels \(owl and wren\)"):
        labels("filename,owl,wren\n1,1,1")
    with pytest.raises(InputError, match="--label-column"):
        labels("filename,species,size\n1,owl,1")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("-1 0 1 2", " 0 1 2"),
        ("-1.0 0.0 2.0 NA", " 0 2 "),
        ("-1 owl wren _none", " owl wren _none"),
        ("-1.000e+00 1.0e+00 1.20e+01", " 1 12"),
        ('0.0 "1.0" "2,0" 1', "0 1 2 1"),
        ("0E-01 1.0E+00 2.0 unsure", "0 1 2 unsure"),
        ("-1 0 1", "-1 0 1"),
        ("-2.0 -1.0 3.0", "-2 -1 3"),
        ("-1 0.5 2", "-1 0.5 2"),
        ('"-1" "2" "3"', " 2 3"),
        ("'-1 -1 2", "-1 -1 2"),
        ("1.0 1.1 1.10", "1.0 1.1 1.10"),
        ("'1.0 2.0 007", "1.0 2 007"),
    ],
)
def test_numbers_are_read_as_in_a_feature_file(cells, expected):
    rows = (f"p{number},{cell}" for number, cell in enumerate(cells.split()))
    assert [*labels("\n".join(["path,label", *rows])).values()] == expected.split(" ")


def test_a_number_that_names_a_folder_is_a_class():
    found = labels("path,label\n-1/a,-1\n2.0/a,2.0\n2.0/b,-1\n-1/b,2.0")
    assert [*found.values()] == ["-1", "2.0", "-1", "2.0"]


def test_an_earlier_label_may_be_spelled_as_pandas_does():
    assert records("path,label,checked,original_label\na,2.0,x,1.0")["a"].original == "1"


@pytest.mark.parametrize("name", ["ann{}", "Annotator {}", "rater_x{}", "A000{}", "worker-{}"])
@pytest.mark.parametrize(
    ("no", "yes", "gap"), [("0", "1", ""), ("0.0", "1.0", "NA"), ("owl", "wren", ""), (2, 3, -1)]
)
def test_a_column_for_each_annotator_holds_votes(name, no, yes, gap):
    names = [*map(name.format, range(3))]
    rows = [no, gap, gap], [gap, yes, gap], [yes, no, yes], [gap] * 3
    lines = (",".join(map(str, [number, "note", *row])) for number, row in enumerate(rows))
    found = records("\n".join([",".join(["id", "text", *names]), *lines]))
    no, yes = (str(label).removesuffix(".0") for label in (no, yes))
    assert [each.label for each in found.values()] == [no, yes, yes, ""]
    assert found["2"].votes == tuple(map(Vote, [yes, no, yes], map(str.lower, names)))


def test_a_check_confirms_only_votes_that_agree():
    found = records("id,ann1,ann2,checked\n1,owl,owl,x\n2,owl,wren,x\n3,,,x")
    assert [(r.checked, r.dropped) for r in found.values()] == [(1, 0), (0, 0), (0, 1)]


@pytest.mark.parametrize(
    "text",
    [
        "id,ann,bob,cy\n1,1,,\n2,,0,",
        "id,ann,bob,cy\n1,1,0,NA",
        "id,ann,bob,cy\n1,1,0,1",
        "id,ann,bob,cy\n1,owl,wren,owl",
        "id,worker_1,worker_2\n1,1,0\n2,0,1",
    ],
)
def test_columns_that_could_be_classes_or_annotators_are_refused(text):
    with pytest.raises(InputError, match=r"classes.*annotator"):
        labels(text)


@pytest.mark.parametrize(
    ("file", "cell"),
    [
        ("train/7.JPG", "7"),
        ("train/scan.v2.png", "scan.v2"),
        ("train/IMG_1.JPG", "img_1.jpg"),
        (unicodedata.normalize("NFD", "train/été/") + "à.jpg", "été/a\u0300.jpg"),
        ("train/walk (1).jpg", "/data/upload/3/0a1b2c3d-walk_1.jpg"),
        (os.fsdecode(b"train/caf\xe9.jpg"), "caf\\udce9.jpg"),
        (os.fsdecode(b"train/caf\xe9.jpg"), "caf\ufffd.jpg"),
    ],
)
def test_a_photo_is_found_under_another_spelling(file, cell):
    touch(file, "train/7.txt")
    found = labels(f"id,label\n{cell},owl", root="train")
    assert [Path(name).samefile(file) for name in found] == [True]


def test_a_name_that_could_be_two_photos_is_refused():
    touch("7.jpg", "7.png")
    with pytest.raises(InputError, match=r"7\.jpg or 7\.png"):
        labels("id,label\n7,owl")


@pytest.mark.parametrize(
    ("answer", "label"),
    [
        ([{"taxonomy": [["owl"]]}], "owl"),
        ([{"taxonomy": [["bird", "other"]]}], "bird/other"),
        ({"choices": ["owl"]}, "owl"),
        (["owl"], "owl"),
        (["owl", "wren"], None),
        ([{"taxonomy": [["owl"], ["wren"]]}], None),
        ([{"x": 1, "rectanglelabels": ["owl"]}], None),
    ],
)
def test_label_studios_json_gives_a_plain_name_or_a_refusal(answer, label):
    text = 'image,taxonomy\n1,"{}"'.format(json.dumps(answer).replace('"', '""'))
    if label:
        assert labels(text) == {"1": label}
    else:
        with pytest.raises(InputError, match="Line 2"):
            labels(text)


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_an_archive_is_to_be_unpacked(kind):
    touch("p/owl/1.jpg")
    archive = Path(shutil.make_archive("photos", kind, "p"))
    for read in read_source, lambda path: find_unlabelled([path]), lambda p: OwnFolder(p).check():
        with pytest.raises(InputError, match="unpack it"):
            read(archive)


def classes_for_training(path):
    source = OwnFolder(path=path)
    source.check()
    return sorted(name for split in SPLITS for name in source.classes(split))


@pytest.mark.parametrize("pool", ["p", "p/train"])
def test_training_reads_folders_as_the_photo_commands_do(pool):
    touch(*(f"{pool}/{n}/1.jpg" for n in ("AC%2FDC", "owl", "_doubtful/owl", "no_label", NONE)))
    assert classes_for_training("p") == ["AC/DC", "owl"]


@pytest.mark.parametrize(("table", "path"), [("images/t.csv", "images/t.csv"), ("train.csv", ".")])
def test_training_reads_tables_as_the_photo_commands_do(table, path):
    touch(*(f"images/{name}" for name in "1234"))
    Path(table).write_text("path,label,confidence,familiarity\n1,owl,1,1")
    with pytest.raises(InputError, match="guesses, not labels"):
        classes_for_training(path)
    rows = "1,owl,\n1,owl,\n1,wren,\n2,NA,\n3,_none,\n4,gull,\n4,,x"
    Path(table).write_text(f"path,label,checked\n{rows}")
    assert classes_for_training(path) == ["owl"]

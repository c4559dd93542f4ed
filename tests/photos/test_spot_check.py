import random
import shutil
from fractions import Fraction
from functools import cache
from math import comb
from pathlib import Path

import numpy as np
import pytest

from live_support import TABLE, colour_of, labelling, make_pile
from photo_support import COLOURS, MISFILED, contents, read_rows, save_photo
from rnnp import fit_photos
from rnnp.errors import InputError
from rnnp.photos.labelling import outlook, spot_check
from rnnp.photos.labelling.spot_check import GUESSES, SpotCheck, most_wrong
from support import blobs


def naive_most_wrong(total, drawn, mistakes):
    def chance(wrong):
        ways = (comb(wrong, k) * comb(total - wrong, drawn - k) for k in range(mistakes + 1))
        return Fraction(sum(ways), comb(total, drawn))

    return max(wrong for wrong in range(total + 1) if chance(wrong) > Fraction(1, 20))


@pytest.mark.parametrize(("total", "drawn"), [(1, 1), (7, 3), (12, 12), (61, 17), (997, 100)])
def test_the_bound_is_that_of_counting_every_sample(total, drawn):
    for mistakes in {0, 1, drawn // 3, drawn}:
        assert most_wrong(total, drawn, mistakes) == naive_most_wrong(total, drawn, mistakes)


@pytest.mark.parametrize("wrong", [12, 30, 120])
@pytest.mark.parametrize("skips", [0, 0.5])
def test_the_bound_holds_19_times_in_20_though_hard_photos_are_skipped(wrong, skips, monkeypatch):
    monkeypatch.setattr(spot_check, "random", rng := random.Random(wrong))
    monkeypatch.setattr(spot_check, "most_wrong", cache(most_wrong))
    truth = {str(n): "bee" if n < wrong else "ant" for n in range(300)}
    claims, broken = dict.fromkeys(truth, "ant"), 0
    for _ in range(500):
        check = SpotCheck.drawn(GUESSES, claims, 60)
        answered = [n for n in check.sample if truth[n] == "ant" or rng.random() >= skips]
        answers = {n: truth[n] for n in [*answered, "0", "1"]}  # Two were answered in a grid.
        undecided = {n: "ant" for n in claims if n not in answers}
        broken += sum(truth[n] != "ant" for n in undecided) > check.bound(undecided, answers).wrong
    assert broken <= 25 + 10  # Two standard deviations allow for the simulation's own luck.


def draw(page, size, **body):
    page.post("draw", size=size, **body)
    assert page.settled()["results"]["draw"]["problem"] == ""


def sorted_by(page, folder):
    page.post("sort", output=folder, setApart=False)
    page.settled()
    return {path.name: path.parent.name for path in contents(folder)}


def test_sort_keeps_the_frozen_guesses_whatever_the_model_learns(coloured_photos, monkeypatch):
    monkeypatch.setattr(spot_check, "random", random.Random(0))
    monkeypatch.setattr(outlook, "SAMPLE", 15)
    monkeypatch.setattr(outlook, "KEPT", 4)
    make_pile("pile")
    swapped = {"red": "green", "green": "red", "blue": "blue"}
    with labelling("pile", classes=COLOURS) as page:
        for colour in COLOURS:
            page.answer(f"{colour}-0", swapped[colour])
        draw(page, 12)
        frozen = sorted_by(page, "before")
        assert "under way" in page.refusal("draw", size=5)
        page.answer_rightly(5)
        assert page.state["spotCheck"]["bound"] is None
    Path("pile/moved").mkdir()
    for path in [*Path("pile").glob("*.png")]:
        path.rename(Path("pile/moved", path.name))
    with labelling(unlabelled=["pile"]) as page:
        assert page.state["spotCheck"]["left"] == 7
        page.answer_rightly(7)
        for colour in COLOURS:
            page.answer(f"{colour}-0", colour)
        state, places = page.settled(), sorted_by(page, "after")
        answers = {Path(row["path"]).name: row["label"] for row in read_rows(TABLE)}
        assert (state["queue"], places) == ([], frozen | answers)
        mistakes = sum(frozen[name] != answers[name] for name in answers if "-0" not in name)
        wrong = min(naive_most_wrong(21, 12, mistakes) - mistakes, 9)
        assert [*state["spotCheck"]["bound"].values()] == [wrong, 9, mistakes, 0, 0]
        page.post("end")
        assert sorted_by(page, "anew") == {name: colour_of(name) for name in places} != places


def test_new_photos_count_as_wrong_and_only_a_merge_ends_the_check(coloured_photos):
    make_pile("pile", 2)
    shutil.copy("pile/red-0.png", "pile/red-copy.png")
    with labelling("photos", "pile") as page:
        draw(page, 100)
        page.answer_rightly(6)
        page.post("rename", old="red", new="pink")
    save_photo(Path("pile/new.png"), "blue", 77)
    with labelling("photos", "pile") as page:
        assert [*page.state["spotCheck"]["bound"].values()] == [1, 1, 0, 0, 1]
        assert page.post("rename", old="green", new="blue")["state"]["spotCheck"] is None
        assert page.post("undo")["state"]["spotCheck"]["left"] == 0


def test_a_check_of_labels_counts_corrections_and_drops(coloured_photos):
    with labelling("photos") as page:
        assert "1 or more" in page.refusal("draw", size=0)
        page.post("draw", size=5)
        assert "no guesses left" in page.settled()["results"]["draw"]["problem"]
        draw(page, 20, labels=True)
        page.answer("red/red-0", None)
        for name in MISFILED:
            page.answer(name, colour_of(name))
        page.post("skip", photos=page.session.sample_left)
        assert [*page.state["spotCheck"]["bound"].values()] == [17, 17, 3, 17, 0]


def test_the_table_of_guesses_holds_the_frozen_ones_and_teaches_nothing(here):
    features, labels = blobs(classes=2, per_class=10, noise=0.1)
    np.savez("rows.npz", features=features)
    with labelling("rows.npz", classes=["0", "1"], backbone=None) as page:
        rows = [int(page.session.store.files.rows[p].id) for p in page.session.store.paths]
        truth = [str(labels[row]) for row in rows]
        for label in "01":
            page.post("answer", photos=[truth.index(label)], label=label)
        draw(page, 10)
        for photo in page.session.sample_left:  # These answers would turn the model round.
            page.post("answer", photos=[photo], label=str(1 - int(truth[photo])))
        page.post("sort", output="guesses.csv")
        assert page.settled()["spotCheck"]["bound"]["wrong"] == 8
    guesses = read_rows(Path("guesses.csv"))
    assert [row["label"] == str(labels[int(row["id"])]) for row in guesses] == [True] * 8
    with pytest.raises(InputError, match="a model's guesses"):
        fit_photos(["rows.npz", TABLE, "guesses.csv"], tester="nnp")


def test_dropping_photos_outside_the_sample_does_not_lower_the_bound():
    names = [*map(str, range(1000))]
    check = SpotCheck(GUESSES, dict.fromkeys(names, "ant"), names[:100])
    undecided, answers = dict.fromkeys(names[120:], "ant"), dict.fromkeys(names[:100], "ant")
    assert check.bound(undecided, answers | dict.fromkeys(names[100:120], None)).wrong == 28
    assert check.bound(undecided, answers | dict.fromkeys(names[100:120], "bee")).wrong == 8


def test_a_guess_of_no_class_is_never_sure(here):
    features, labels = blobs(classes=3, per_class=10, noise=0.05)
    given = np.where(np.arange(30) % 2, np.array(["ant", "bee", "_none"])[labels], "")
    np.savez("rows.npz", features=features, labels=given)
    with labelling("rows.npz", backbone=None) as page:
        page.post("sort", output="guesses.csv")
        page.settled()
    strangers = [row for row in read_rows(Path("guesses.csv")) if row["label"] == "_none"]
    assert max(float(row["confidence"]) for row in strangers) > 0.8
    assert {row["sure"] for row in strangers} == {"False"}

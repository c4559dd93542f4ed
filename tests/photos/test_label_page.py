import shutil
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from selenium.webdriver import Keys

from browser import DRIVER, FIREFOX, Tab, launch
from live_support import TABLE, colour_of, labelling, make_pile, save_as_a_spreadsheet, saved
from photo_support import COLOURS, MISFILED, contents, make_photos, read_rows, save_photo
from rnnp import embed_photos, fit_photos, predict_photos
from rnnp.photos.embedding.encoder import Encoder
from rnnp.photos.labelling import table_file
from rnnp.photos.model import PhotoModel
from support import blobs

pytestmark = pytest.mark.skipif(not shutil.which(DRIVER), reason=f"needs {DRIVER} on the PATH")


class Page(Tab):
    """The live page, on a server of its own."""

    def __init__(self, driver):
        super().__init__(driver)
        self.running = ExitStack()

    def open(self, *sources, **options):
        self.server = self.running.enter_context(labelling(*sources, **options))
        self.visit(self.server.address)

    def stop(self):
        self.driver.get("about:blank")
        self.running.close()

    def finish(self, job):
        """Press Sort or Save, and return what the dialog then says."""
        if not self.one("#finish", "e.open"):
            self.do("s")
        self.tap(f"#{job} button")
        self.until(lambda: self.each(f"#{job} output p"))
        return self.one(f"#{job} output")

    def class_sizes(self):
        sizes = self.each("#classes span", "e.innerText.split('+').reduce((a, b) => a + +b, 0)")
        return dict(zip(self.each("#classes bdi"), sizes, strict=True))


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with launch(tmp_path_factory.mktemp("downloads")) as driver:
        Tab(driver).resize(1440, 790)
        yield driver


@pytest.fixture
def page(browser, coloured_photos):
    make_pile("pile", 4)
    page = Page(browser)
    with page.running:
        yield page
        errors = page.errors()
        browser.get("about:blank")
    page.errors()
    assert not [error for error in errors if "Failed to load resource" not in error]


def test_a_pile_goes_from_no_labels_to_sorted_folders(page):
    page.open("pile")
    page.do("red, green,blue", Keys.ENTER)
    page.until(lambda: page.each("#options bdi") == [*COLOURS])
    expected = {}
    assert "No estimate yet" in page.one("#status")
    for _ in range(6):
        expected[page.asked] = colour = colour_of(page.asked)
        page.do(str(page.each("#options bdi").index(colour) + 1))
        assert saved() == expected
        page.server.settled()
    page.reload()
    assert page.one("#status").endswith("still wrong by the model's own count")
    assert page.one("#options .guess bdi") == colour_of(guessed := page.asked)
    page.do(Keys.ENTER)
    assert saved() == expected | {guessed: colour_of(guessed)}

    page.do("s")
    page.double_click("#fit button")
    page.until(lambda: "Saved as" in page.one("#fit output"))
    assert PhotoModel.load("labels.safetensors").classes == sorted(COLOURS)
    page.click("#sort [name=setApart]")
    page.click("#sort button")
    page.until(lambda: "Sorted into" in page.one("#sort output"))
    assert page.each("#sort td") == ["blue", "4", "green", "4", "red", "4"]
    assert all(path.parent.name == colour_of(path) for path in contents("sorted"))
    page.do(Keys.ESCAPE, "x", "s")
    assert ["out of date" in text for text in page.each("#sort, #fit")] == [True, True]


def test_a_spot_check_asks_its_sample_and_states_a_bound_in_every_tab(page):
    page.open("photos", "pile")
    page.do("s")
    page.run("document.querySelector('#draw input').value = 6")
    page.tap("#draw [name=guesses]")
    page.until(lambda: not page.one("#finish", "e.open"))
    page.idle()
    assert page.one("#status") == "Spot check: 0 of 6 answered"
    page.do(Keys.ENTER, Keys.ENTER, "u")
    page.reload()
    assert page.one("#status") == "Spot check: 1 of 6 answered"
    page.do(*[Keys.ENTER] * 4, Keys.RIGHT)
    # Of 924 samples, 112 would show at most one of 5 wrong photos, and only 37 at most one of 6.
    assert page.one("#status") == "At most 5 of 7 guesses wrong (71.5%), 19 times in 20"
    page.do("s")
    assert "Counted as wrong: 1 of the sample" in page.one("#draw output")
    page.server.answer_rightly(1)  # As another tab would.
    page.until(lambda: page.one("#standing").startswith("At most 3 of 6 guesses wrong"))
    assert len(saved()) == 6
    page.tap("#draw [name=end]")
    assert page.one("#status").endswith("by the model's own count")
    page.do(Keys.ESCAPE, "u")
    assert page.one("#status b") == "At most 3 of 6 guesses wrong"


def test_each_class_shows_its_photos_that_are_most_like_the_question(page):
    page.open("photos")
    store, fitted = page.server.session.store, page.server.session.outlook.advice.fitted
    names = [f"{path.parent.name}/{path.name}" for path in store.paths]
    row = names.index(page.one("#name"))
    page.until(lambda: len(page.each("#options .alike")) == 3)
    for rank, name in enumerate(page.each("#options bdi"), 1):
        [near] = fitted.neighbours(store.features[[row]], of_class=name, leave_out=[row])
        shown = page.each(f"#options > :nth-child({rank}) img", "e.alt")
        assert shown == [names[n] for n in near]
    assert {*page.each("#options .flagged", "e.alt")} <= {*MISFILED} - {names[row]}


def test_each_kind_of_answer_and_taking_it_back(page):
    page.open("pile", classes=COLOURS)
    first, asked = page.asked, []
    page.do(Keys.RIGHT, "u")
    assert page.asked == first
    for key in Keys.RIGHT, "x", "d", "2":
        asked.append(page.asked)
        page.do(key)
    assert saved() == dict(zip(asked[1:], ["_none", "", "green"], strict=True))
    assert page.each("#recent bdi") == ["green", "Dropped", "None of these"]
    page.reload()
    page.do("u")
    assert (page.asked, len(saved())) == (asked[3], 2)
    page.tap("#recent button:last-child")
    page.do("1")
    assert saved() == {asked[1]: "red", asked[2]: ""}
    page.double_click("#options button")
    page.idle()
    assert len(saved()) == 3


def test_enter_accepts_the_guess_after_a_click_and_after_an_undo(page):
    page.open("photos", "pile")
    page.tap("#other")
    page.do("red", Keys.ENTER)
    photo, offered = page.asked, page.one("#options")
    page.do(Keys.ENTER)
    assert len(answers := saved()) == 2
    page.server.settled()
    page.do("u")
    assert (page.asked, page.one("#options"), len(saved())) == (photo, offered, 1)
    page.do(Keys.ENTER)
    assert saved() == answers


def test_a_refused_answer_keeps_the_keys_unless_its_class_has_gone(page, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    page.open("photos", "pile")
    offered = page.one("#options")
    page.server.post("add", names=["grey"])
    with monkeypatch.context() as patch:
        patch.setattr(table_file, "write_table", full_disk)
        page.do("2")
    assert "not saved" in page.one("#notice")
    TABLE.chmod(0o444)
    page.do("2")
    assert "read-only" in page.one("#notice")
    TABLE.chmod(0o644)
    assert (page.one("#options"), saved()) == (offered, {})
    page.server.post("rename", old=page.each("#options bdi")[1], new="pink")
    page.until(lambda: "pink" in page.each("#options bdi"))
    assert saved() == {}


@pytest.mark.skipif(FIREFOX, reason="only Chromium's driver can hold a key down")
def test_a_held_key_answers_one_photo(page):
    page.open("pile", classes=COLOURS)
    page.run("document.querySelector('#none').focus()")
    for key, text in ("Enter", "\r"), ("1", "1"):
        for repeats in False, True, True:
            event = {"type": "keyDown", "key": key, "text": text, "autoRepeat": repeats}
            page.driver.execute_cdp_cmd("Input.dispatchKeyEvent", event)
            page.idle()
    assert [*saved().values()] == ["_none", "red"]


def test_a_screenful_is_not_confirmed_in_the_instant_that_it_appears(page):
    page.open("photos", "pile")
    page.run(
        """new MutationObserver(() => {
            if (document.querySelector("main").ariaBusy === "true" || window.pressed) return;
            window.pressed = dispatchEvent(new KeyboardEvent("keydown", {key: "a"}));
        }).observe(document.querySelector("main"), {attributes: true});
        // The photos are in the cache, as after a first visit.
        Object.defineProperty(Image.prototype, "complete", {value: true});
        Object.defineProperty(Image.prototype, "naturalWidth", {value: 1});"""
    )
    page.do("g")
    page.idle()
    assert page.run("return window.pressed")
    assert saved() == {}


@pytest.mark.parametrize("size", [(1440, 790), (390, 700)])
def test_a_screenful_confirms_only_what_was_seen_and_not_corrected(page, size):
    make_pile("many", 60)
    page.resize(*size)
    page.running.callback(page.resize, 1440, 790)
    page.open("photos", "many")
    page.do("g")
    count, first = page.ready_to_confirm(), page.tiles()
    assert count == len(first) > 8
    assert all(page.uncovered("#tiles img") + page.uncovered("#tiles .outcome"))
    assert page.one("html", "e.scrollWidth <= e.clientWidth")

    page.select(*first[:3])
    assert page.tiles("[aria-pressed=true].tile") == first[:3]
    page.select(first[2])
    page.tap("#choices [data-key=x]")
    page.select(wrong := first[2])
    assert (page.tiles(), page.ready_to_confirm()) == (first, count - 3)
    page.double_click("#confirm")
    page.idle()
    answers = dict.fromkeys(first[:2], "_none") | dict.fromkeys(first[3:], "blue")
    assert saved() == answers
    page.do("u")
    assert (page.tiles(), page.tiles("[aria-pressed=true].tile")) == (first, [wrong])
    page.ready_to_confirm()
    page.do("a")
    assert saved() == answers

    page.server.settled()
    page.reload()
    page.ready_to_confirm()
    second = page.tiles()
    page.do("a", "a")
    assert {*saved()} == {*answers, *second}
    page.reload()
    page.do("u")
    assert (page.tiles(), saved()) == (second, answers)
    page.driver.back()
    page.until(lambda: not page.one("#question", "e.hidden"))
    assert page.one("html", "e.scrollWidth <= e.clientWidth")
    assert all(word in page.one("#others .legend") for word in ("Skip", "Drop", "None of these"))


def test_a_rejected_guess_is_never_confirmed_or_sorted_and_a_class_offers_the_next(page):
    page.open("photos", "pile")
    page.open_class("blue")
    wrong, moved = "blue-0.png", ["blue-4.png", "blue-5.png"]
    page.select(*moved)
    page.do("c", "sky", Keys.ENTER)
    assert saved() == dict.fromkeys(moved, "sky")
    page.do("u", "u", "u")
    names = page.each(".tile", "e.card.name")
    page.click(f"#tiles > :nth-child({names.index(f'pile/{wrong}') + 1}) .tile")
    page.until(lambda: page.server.session.table.rejected.get(Path("pile", wrong).resolve()))
    page.stop()
    page.open("photos", "pile")
    page.open_class("blue")
    assert page.ready_to_confirm() == len(names) - 1
    page.do("a")
    assert f"pile/{wrong}" not in {row["path"] for row in read_rows(TABLE)}
    assert page.one("#finished button span") == "Next: green"
    page.tap("#finished button")
    assert page.one("#heading h2") == "green"
    page.finish("sort")
    assert sum(path.parent.name == "blue" for path in contents("sorted/blue")) == len(names) - 1


def test_an_old_copy_of_the_table_changes_only_the_rows_that_were_edited(page):
    page.open("pile", classes=COLOURS)
    page.do("1", "1")
    copy = read_rows(TABLE)
    page.tap("#recent button:last-child")
    page.do("2", "3", "3")
    answers, edited = saved(), Path(copy[1]["path"]).name
    copy[1]["label"] = "owl"
    save_as_a_spreadsheet(copy)
    page.until(lambda: "owl" in page.each("#recent bdi"))
    assert f"changed pile/{edited}. The answers that it lacked (2)" in page.one("#notice")
    assert (len(answers), saved()) == (4, answers | {edited: "owl"})
    TABLE.write_text("")
    page.until(lambda: "lacked (4)" in page.one("#notice"))
    page.do("u")
    assert saved() == answers


def test_a_grid_keeps_a_label_that_was_typed_into_the_table(page):
    page.open("photos")
    page.do("g")
    page.ready_to_confirm()
    rows, typed = read_rows(TABLE), page.tiles()[0]
    [row] = [row for row in rows if row["path"].endswith(typed)]
    row |= {"label": "green", "checked": "TRUE"}
    page.run("Object.defineProperty(document, 'hidden', {value: true})")  # It now sees nothing.
    save_as_a_spreadsheet(rows)
    page.do("a")
    assert saved()[typed] == "green"
    assert len(saved()) == 6


def test_an_answer_follows_its_photo_and_not_its_name(page):
    page.open("pile", classes=COLOURS)
    page.server.answer("red-0", "red")
    page.server.answer("red-1", None)
    page.stop()
    Path("pile/red-0.png").rename("pile/moved.png")
    Path("pile/red-1.png").rename("pile/renamed.png")
    save_photo(Path("pile/red-0.png"), "blue", 77)
    page.open("pile", classes=COLOURS)
    assert page.each("#recent img", "e.alt") == ["renamed.png", "moved.png"]
    assert saved() == {"moved.png": "red", "renamed.png": ""}
    page.do("u")
    assert page.asked == "renamed.png"


def test_undo_takes_back_a_correction_a_renaming_and_a_merge_after_a_restart(page):
    page.open("photos")
    page.server.answer("red/red-0", "green")
    page.server.answer("red/red-0", "red")
    page.server.post("rename", old="red", new="Red")
    page.server.post("rename", old="green", new="blue")
    page.stop()
    save_photo(Path("photos/green/new.png"), "green", 77)
    page.open("photos")
    assert page.class_sizes() == {"Red": 7, "blue": 14}
    page.do("u")
    assert page.class_sizes() == {"Red": 7, "blue": 7, "green": 7}
    page.do("u")
    assert (page.each("#classes bdi"), saved()) == (sorted(COLOURS), {"red-0.png": "red"})
    page.do("u")
    assert saved() == {"red-0.png": "green"}


def test_photos_of_no_class_have_one_name_and_a_lost_class_is_not_left_out(page):
    for seed in range(3):
        Image.effect_noise((40, 40), 30 + seed).save(f"pile/grey-{seed}.png")
    page.open("photos", "pile")
    page.open_class("None of these")
    strangers = page.tiles()
    assert len(strangers) == 3
    page.finish("sort")
    assert {path.name for path in contents("sorted/_none")} == {*strangers}
    page.finish("fit")
    answers = predict_photos("labels.safetensors", [f"pile/{name}" for name in strangers])
    assert [answer.labels for answer in answers] == [("_none",)] * 3

    shutil.rmtree("photos/green")
    page.do(Keys.ESCAPE, "s")
    page.tap("#fit button")
    page.until(lambda: "would lack green" in page.one("#fit output"))


def test_a_class_with_no_answer_is_sorted_as_shown_and_gets_no_figure(page, monkeypatch):
    looks = embed_photos([f"photos/{c}/{c}-0.png" for c in COLOURS], backbone="tiny.ckpt")
    names = dict(zip(COLOURS, looks - looks.mean(0), strict=True))
    monkeypatch.setattr(Encoder, "descriptions", lambda _, asked, __: {n: names[n] for n in asked})
    page.open("pile", classes=COLOURS)
    unseen, *others = COLOURS
    for name in others:
        page.server.answer(f"{name}-0", name)
    page.server.settled()
    page.reload()
    assert page.one("#status") == f"No estimate yet: nothing is labelled {unseen}"
    sizes = page.class_sizes()
    assert sizes[unseen]
    assert f"would lack {unseen}" in page.finish("fit")
    page.click("#sort [name=setApart]")
    page.finish("sort")
    folders = {"None of these": "_none"}
    assert {name: len(contents(f"sorted/{folders.get(name, name)}")) for name in sizes} == sizes
    page.do(Keys.ESCAPE)
    page.open_class(unseen)
    page.tap("#remove")
    assert unseen not in page.each("#classes bdi")


@pytest.mark.parametrize("ids", [{}, {"ids": [f"0{n}" for n in range(30)]}])
def test_a_feature_file_is_labelled_by_its_texts(page, ids):
    features, labels = blobs(classes=3, per_class=10, noise=0.3)
    texts = np.array([f"<b>{label}</b> post {row}" for row, label in enumerate(labels)])
    np.savez("posts.npz", features=features, texts=texts, **ids)
    page.open("posts.npz", classes=["0", "1", "2"], backbone=None)
    answers = {}
    for _ in range(3):
        text = page.one("#picture")
        answers[text] = text[3]
        page.do(str(page.each("#options bdi").index(text[3]) + 1))
        page.server.settled()
    page.reload()
    page.until(lambda: {*page.each("#options .alike q")} == {*answers})
    assert "Saved as" in page.finish("fit")
    assert "guesses.csv" in page.finish("sort")
    assert {row["text"] for row in read_rows(Path("guesses.csv"))} == {*texts} - {*answers}
    page.stop()
    reordered = {name: column[::-1] for name, column in ids.items()}
    np.savez("posts.npz", features=features[::-1], texts=texts[::-1], **reordered)
    page.open("posts.npz", backbone=None)
    assert dict(zip(page.each("#recent q"), page.each("#recent bdi"), strict=True)) == answers
    examples = fit_photos(["posts.npz", TABLE], tester="nnp").examples
    assert [*examples.labels] == [answers.get(text, "") for text in texts[::-1]]


def test_typing_never_saves_another_word_nor_a_second_spelling(page):
    page.open("pile", classes=["dừa", "カキ", "black"])
    typed = {"dứa": "dứa", "カギ": "カギ", "ｂｌａｃｋ": "black", "<b>": "<b>", "bl": "black"}  # noqa: RUF001
    for text, label in typed.items():
        photo = page.asked
        page.do("c", text, Keys.ENTER)
        assert saved()[photo] == label
    page.do("n", "bla", Keys.ENTER)
    assert page.each("#classes bdi") == ["dừa", "カキ", "black", "dứa", "カギ", "<b>", "bla"]
    assert "bla" in page.each("#options bdi")


def test_classes_are_renamed_and_merged_and_the_arrow_keeps_its_way(page):
    make_photos(Path("rtl"), {"red": "أحمر", "green": "ירוק"})
    page.open("rtl")
    page.do("/", "green-6")
    page.until(lambda: page.tiles() == ["green-6.png"])
    assert page.one(".outcome > :first-child") == "أحمر → ירוק?"
    label, guess = page.each(".outcome bdi", "e.getBoundingClientRect().x")
    assert label < guess
    page.do("zebra")
    page.until(lambda: page.one("#finished p") == "Nothing matches.")

    page.tap("#classes button")
    page.tap("#rename")
    page.do("sky", Keys.ENTER)
    assert page.each("#classes bdi") == ["sky", "ירוק", "أحمر"]
    page.tap("#rename")
    page.press("ירוק", Keys.ENTER)
    page.driver.switch_to.alert.accept()
    page.until(lambda: page.each("#classes b") == ["13", "7"])


def test_another_tab_a_finished_pile_and_a_stopped_server(page):
    page.open("pile", classes=COLOURS)
    shown = page.asked
    others = [n for n in range(12) if n != page.server.number_of(shown)]
    page.server.post("answer", photos=others, label="red")
    page.until(lambda: "11 answered" in page.one("#counts"))
    assert page.asked == shown  # A question never changes under the user's finger.
    page.server.answer(shown, "blue")
    page.do("2")
    assert "has answered this: blue" in page.one("#notice")
    assert saved()[shown] == "blue"
    page.do("2")
    page.until(lambda: page.one("#empty p") == "Every photo has an answer.")
    page.do("u", "u")
    page.running.close()
    page.do("1")
    assert "has stopped" in page.one("#problem")
    assert (page.asked, len(saved())) == (shown, 11)

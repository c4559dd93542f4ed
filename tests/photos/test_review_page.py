import csv
import io
import os
import shlex
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from selenium.webdriver import Keys

from browser import DRIVER, Tab, launch
from rnnp import audit_photos, fit_photos
from rnnp.labels.names import require_distinct
from rnnp.labels.table import read_labels
from rnnp.photos.embedding.embed import Embedded
from rnnp.photos.review import static_page
from rnnp.photos.review.static_page import Entry, Review, Summary, write_review
from rnnp.spreadsheet import as_text
from support import blobs

pytestmark = pytest.mark.skipif(not shutil.which(DRIVER), reason=f"needs {DRIVER} on the PATH")

CLASSES = ["ant", "bee", "sun bear"]
Image.new("RGB", (8, 6), "teal").save(_file := io.BytesIO(), "WEBP")
PREVIEW = _file.getvalue()


class Page(Tab):
    """A review page, made from entries whose photos lie in `root`."""

    def __init__(self, driver, downloads, folder):
        super().__init__(driver)
        self.downloads, self.file, self.root = downloads, folder / "review.html", folder / "photos"
        self.root.mkdir()

    def photo(self, name, label="ant", chance=0.99, suggested="", **more):
        features = np.array([len(label), chance, 1], np.float32)
        embedded = Embedded(features, PREVIEW, name.encode())
        verdict = suggested or label, chance, chance < 0.5
        return Entry(self.root / name, embedded, label, *verdict, **more)

    def doubtful(self, count):
        """Ants named 0, 1, 2... that look like bees."""
        return [self.photo(str(n), "ant", 0.1 + n / 1000, "bee") for n in range(count)]

    def guesses(self, count):
        """Photos with no label, named 0, 1, 2..., the least sure first."""
        return [self.photo(str(n), "", 0.5 + n / 1000, CLASSES[n % 2]) for n in range(count)]

    def open(self, entries, classes=CLASSES, **more):
        write_review(self.file, Review([self.root], classes, entries, **more))
        self.visit(self.file.as_uri())

    def answers(self):
        """The latest answers, by file name."""
        return dict(self.each("#recent button", "[e.firstChild.title, e.lastChild.textContent]"))

    def answered(self):
        return int(self.one("#lists [value=answered] b"))

    def offers(self):
        return self.each("#options bdi", "e.textContent")

    def save(self):
        """The table that the page's command names, and its rows by file name."""
        self.press("s")
        table = self.downloads / shlex.split(self.one("#notice pre"))[-3]
        self.until(lambda: table.exists() and table.stat().st_size)
        return table, {
            os.path.relpath(path, self.root): (row.label, row.says("checked"))
            for path, row in read_labels(table)
        }


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    downloads = tmp_path_factory.mktemp("downloads")
    with launch(downloads) as driver:
        yield driver, downloads


@pytest.fixture
def page(browser, tmp_path):
    (page := Page(*browser, tmp_path)).resize(1440, 790)
    yield page
    # Most of these photos have no file, and the page then shows their previews.
    assert not [each for each in page.errors() if "ERR_FILE_NOT_FOUND" not in each]


def test_the_saved_table_says_what_was_checked_and_each_save_has_its_own_name(page):
    broken = Entry(page.root / "broken", None, "bee", note="unreadable: empty")
    others = page.photo("old", "bee", 0.2, checked=True), page.photo("loose", "", 0.8, "bee")
    gone, stranger = (page.photo(n, k, checked=True) for n, k in (("x", ""), ("y", "_none")))
    page.open([*page.doubtful(5), *others, broken, gone, stranger])
    assert (page.asked, page.offers()) == ("0", ["bee", "ant", "sun bear"])
    page.do("2", Keys.ENTER, "c", "sun", Keys.ENTER, "d")
    page.reload()
    assert page.one("#status b") == "4 of 5 doubtful reviewed"
    assert page.asked == "4"
    first, rows = page.save()
    checked = {
        "0": "ant",
        "1": "bee",
        "2": "sun bear",
        "3": "",
        "old": "bee",
        "x": "",
        "y": "_none",
    }
    skipped = {"4": ("ant", False), "loose": ("", False), "broken": ("bee", False)}
    assert rows == {name: (label, True) for name, label in checked.items()} | skipped
    assert first.read_text("utf-8-sig").startswith(
        f'path,label,checked,flagged\n"{page.root}/0","ant",True,False'
    )
    assert f"--root FOLDER, where FOLDER is your copy of {page.root}" in page.one("#notice")

    page.tap("#lists [value=unreadable]")
    assert page.one(".tile", "e.title") == "unreadable: empty"
    page.select("broken")
    page.do("d", "q", Keys.RIGHT, Keys.ENTER)
    second, later = page.save()
    del rows["broken"]
    assert later == rows | {"loose": ("bee", True), "broken": ("", True)}
    assert first != second


def test_a_question_shows_the_rows_most_like_it_though_the_page_is_full(page, monkeypatch):
    monkeypatch.setattr(static_page, "MOST_ON_A_PAGE", 1)
    features, truth = blobs(classes=3, per_class=10, noise=0.3)
    labels = np.array([str(label) for label in truth])
    labels[0], labels[-1] = str((truth[0] + 1) % 3), ""
    texts = [f"<b>{row}" for row in range(30)]
    np.savez(file := page.root / "rows.npz", features=features, labels=labels, texts=texts)
    fitted = audit_photos(file, page.root).classifier
    page.visit((page.root / "review.html").as_uri())
    for row, own in (0, 0), (29, -1):  # The wrong label, and then a guess.
        for _ in range(30):
            if page.one("#picture") != texts[row]:
                page.do(Keys.RIGHT)
        assert page.each("#options div", "e.className") == ["alike", "alike", "typical"]
        for rank, name in enumerate(page.offers()[:2], 1):
            [near] = fitted.neighbours(features[[row]], of_class=name, leave_out=[own])
            assert page.each(f"#options > :nth-child({rank}) q") == [texts[n] for n in near]


def test_choices_are_kept_for_that_exact_page_alone(page):
    def asked_by(model, chance):
        entries = [page.photo(name, "", chance, "yes") for name in "01"]
        page.open(entries, ["no", "yes"], model=page.root / model)

    asked_by("is_blurred", 0.6)
    page.do(Keys.ENTER, "d")
    for model, chance in ("has_a_bird", 0.6), ("is_blurred", 0.7):
        asked_by(model, chance)
        assert page.answered() == 0
    page.do("x")
    page.click("#reset")
    page.driver.switch_to.alert.accept()
    page.until(lambda: page.each("#lists [value=answered] b") == ["0"])

    asked_by("is_blurred", 0.6)
    page.tap("#lists [value=answered]")
    assert page.each(".outcome") == ["✓ Dropped", "✓ yes"]


def test_a_double_click_or_a_double_press_confirms_only_what_was_seen(page):
    page.open(page.guesses(180), model=page.root / "model")
    page.do("g")
    first, seen = page.ready_to_confirm(), page.tiles()
    page.double_click("#confirm")
    page.idle()
    assert page.answered() == first
    page.ready_to_confirm()
    seen += page.tiles()
    page.do("a", "a")
    assert page.save()[1] == dict.fromkeys(seen, ("ant", True))


@pytest.mark.parametrize("scroll", [0, 130])
def test_nothing_covers_a_guess_that_is_confirmed(page, scroll):
    page.resize(390, 700)
    page.open(page.guesses(60), model=page.root / "model")
    page.do("g", *"s" * (not scroll))  # The notice of nothing to save covers some tiles.
    page.run("scrollTo(0, arguments[0])", scroll)
    count = page.ready_to_confirm()
    seen = zip(page.tiles(), page.uncovered(".photo img"), page.uncovered(".outcome"), strict=True)
    names = [name for name, photo, guess in seen if photo and guess]
    assert 0 < count < len(page.tiles())
    page.do("a")
    assert len(confirmed := page.save()[1]) == count
    assert {*confirmed} <= {*names}


def test_a_tile_shows_every_frame_that_it_confirms(page):
    page.open([page.photo(str(n), "", 0.6, "ant", group=0) for n in range(7)], model=page.root)
    page.do("g")
    assert page.uncovered(".tile img") == [True] * 7


def test_marked_tiles_stay_unconfirmed_and_several_take_one_class(page):
    page.open(page.guesses(12), model=page.root / "model")
    page.do("g")
    assert page.tiles() == ["10", "8", "6", "4", "2", "0"]
    page.select("8")
    last = page.find("#tiles > :nth-child(4) .tile")
    page.mouse().key_down(Keys.SHIFT).click(last).key_up(Keys.SHIFT).perform()
    page.do("c", "sun", Keys.ENTER)
    page.select("0")
    page.reload()
    assert page.ready_to_confirm() == 2
    page.do("a")
    assert page.one("#finished button span") == "Next: bee"
    labels = {name: label for name, (label, _) in page.save()[1].items()}
    assert labels == dict.fromkeys("864", "sun bear") | {"10": "ant", "2": "ant"}
    page.do("u")
    assert page.tiles() == ["10", "2"]
    page.driver.back()
    page.until(lambda: page.one("#question", "!e.hidden") and page.asked == "0")


def test_a_class_is_merged_in_the_saved_table_and_that_can_be_undone(page, monkeypatch):
    monkeypatch.setattr(static_page, "MOST_ON_A_PAGE", 2)
    page.open([*page.doubtful(4), page.photo("b", "bee")])
    page.open_class("ant")
    page.tap("#rename")
    page.press("bee", Keys.ENTER)
    page.driver.switch_to.alert.accept()
    page.until(lambda: page.each("#classes bdi") == ["bee", "sun bear"])
    assert {*page.save()[1].values()} == {("bee", False)}
    page.reload()
    page.do("u")
    assert page.each("#classes bdi") == CLASSES


def test_enter_keeps_a_flagged_label_that_is_probably_right(page):
    page.open([replace(page.photo("likely", "ant", 0.9, "bee"), flagged=True)])
    assert page.offers()[:2] == ["ant", "bee"]
    assert page.one("#remark") == "check its label"
    page.do(Keys.ENTER)
    assert page.save()[1] == {"likely": ("ant", True)}


def test_typing_never_saves_another_word_nor_a_second_spelling(page):
    classes = ["dừa", "カキ", "black", "elephant", "straße", "kır"]  # noqa: RUF001
    new = ["dứa", "カギ", "ant", "kir"]
    same = {"ｂｌａｃｋ": "black", "STRASSE": "straße", "Dứa": "dứa", "ele": "elephant"}  # noqa: RUF001
    typed = [*new, *same]
    page.open([page.photo(str(n), "dừa", n / 100) for n in range(len(typed))], classes)
    for text in typed:
        page.do("c", text)
        assert ("Add the class" in page.one("#matches")) == (text in [*new, "ele"])
        page.do(Keys.ENTER)
    labels = [label for label, _ in page.save()[1].values()]
    assert labels == [*new, *same.values()]
    require_distinct({*labels, *classes})


def test_the_command_after_saving_repeats_the_options(page, monkeypatch):
    monkeypatch.chdir(page.root)
    (page.root / "my net.ckpt").touch()
    options = {"--backbone": "my net.ckpt", "--image-size": 96, "--tester": "rnnp", "--x": None}
    page.open(page.doubtful(1), options=options | {"--describe": ["ant=an ant", "bee=a bee"]})
    page.press("s")
    assert shlex.split(page.one("#notice pre"))[2:-3] == [
        *("--backbone", str(page.root / "my net.ckpt"), "--image-size", "96", "--tester", "rnnp"),
        *("--describe", "ant=an ant", "--describe", "bee=a bee"),
    ]


@pytest.mark.parametrize("names", [["قطة", "كلب"], ["חתול", "כלב"]])
def test_the_arrow_of_a_tile_points_from_the_label_to_the_guess(page, names):
    page.open([page.photo("0", names[0], 0.1, names[1])], names)
    page.tap("#lists [value=doubtful]")
    assert page.one(".outcome > :first-child") == f"{names[0]} → {names[1]}?"
    label, guess = page.each(".outcome bdi", "e.getBoundingClientRect().x")
    assert label < guess


def test_a_double_click_saves_once(page):
    page.open(page.doubtful(1))
    page.run("window.saves = 0; URL.createObjectURL = () => (saves++, 'data:,')")
    page.double_click("#save")
    assert page.run("return saves") == 1


def test_an_empty_list_says_why(page):
    page.open(page.guesses(2), model=page.root / "model")
    page.do("1", "1")
    page.reload()
    assert page.one("#empty p") == "Every photo has an answer."
    page.do("/", "1")
    assert page.tiles() == ["1"]
    page.do("zebra")
    assert page.one("#finished p") == "Nothing matches."


def test_a_burst_is_one_card_until_it_is_split(page):
    burst = [replace(entry, group=0) for entry in page.doubtful(2)]
    burst.append(page.photo("2", "bee", group=0))
    twins = [replace(page.photo("twin", name), path=page.root / name) for name in ("ant", "bee")]
    page.open([*burst, *twins, page.photo("seen", "sun bear", checked=True, group=0)])
    assert page.each("#burst bdi") == ["ant", "ant", "bee"]
    page.do("2")
    assert (page.asked, page.one("#burst button", "e.hidden")) == ("ant", True)
    page.do(Keys.ENTER)
    labels = {name: label for name, (label, checked) in page.save()[1].items() if checked}
    assert labels == dict.fromkeys("012", "ant") | {"ant": "bee", "bee": "bee", "seen": "sun bear"}

    page.tap("#recent button:last-child")
    page.tap("#burst button")
    page.tap("#recent button:nth-child(2)")
    page.do("d")
    assert page.answers() == {"0": "Dropped", "1": "ant", "2": "ant", "ant": "bee"}
    page.reload()
    page.do("u", "u")
    assert page.answers() == {"0": "ant", "ant": "bee"}


def test_junk_invites_none_of_these_or_a_class_of_its_own(page):
    page.open([page.photo("junk", chance=0.7, unfamiliar=True), *page.doubtful(1)])
    assert page.each("#options small")[1] == "10% · its label"
    page.do("x")
    assert (page.one("#remark"), page.one(".guess", "e.id")) == ("may fit no class", "none")
    page.do("c", "=cougar", Keys.ENTER)
    page.reload()
    table, rows = page.save()
    assert rows == {"0": ("_none", True), "junk": ("=cougar", True)}
    assert '"\'=cougar"' in table.read_text()


def test_a_prediction_saves_only_what_a_person_decided(page, tmp_path):
    guesses = page.guesses(40)
    junk = page.photo("junk", "", 0.1, "ant", unfamiliar=True)
    page.open([*reversed(guesses), junk], model=tmp_path / "my model.safetensors")
    assert (page.asked, page.one(".guess", "e.id")) == ("junk", "none")
    assert page.each("#options button:first-child img", "e.alt") == ["38", "36", "34"]
    page.do("s")
    assert "nothing to save" in page.one("#notice")

    page.do(Keys.RIGHT, "c", "sun", Keys.ENTER, "d", "g")
    count = page.ready_to_confirm()
    assert 2 < count < 30
    page.do("a")
    confirmed = {str(n): ("ant", True) for n in range(38, 0, -2)[:count]}
    assert page.save()[1] == {"0": ("sun bear", True), "1": ("", True)} | confirmed
    assert shlex.split(page.one("#notice pre"))[2] == str(tmp_path / "my model.safetensors")
    page.do("u")
    assert page.one("#status b") == "2 of 41 photos decided"


def test_a_second_tab_shares_the_answers_and_says_before_it_replaces_one(page):
    page.open(page.doubtful(2))
    first = page.driver.current_window_handle
    page.driver.switch_to.new_window()
    page.visit(page.file.as_uri())
    page.do("d")
    page.driver.close()
    page.driver.switch_to.window(first)
    page.until(lambda: page.answers() == {"0": "Dropped"})
    page.idle()
    page.do("1")
    assert "has answered this: Dropped" in page.one("#notice")
    assert page.answers() == {"0": "Dropped"}
    page.do("1")
    assert page.answers() == {"0": "bee"}


def test_typing_and_double_clicks_choose_nothing_by_accident(page):
    page.open([*page.doubtful(13), page.photo("Café", "sun bear")])
    page.do("d", "c", Keys.ENTER, Keys.ESCAPE, "/", "12")
    assert page.tiles() == ["12"]
    page.do(Keys.BACKSPACE * 2, "cafe")
    assert page.tiles() == ["Café"]
    page.do(Keys.BACKSPACE * 4, Keys.ENTER)
    assert page.answers() == {"0": "Dropped"}

    # Lay the picker's last row over the Drop button.
    page.do("c")
    page.run("""
        const row = document.querySelector('#matches > :last-child').getBoundingClientRect();
        document.querySelector('#drop').style = `position: fixed; left: ${row.x}px; z-index: 9;
            top: ${row.y}px; width: ${row.width}px; height: ${row.height}px`""")
    page.double_click("#matches > :last-child")
    page.idle()
    assert page.answers() == {"0": "Dropped", "1": "sun bear"}


def test_the_header_counts_the_wrong_labels_left_and_the_questions_go_on(page):
    unsure = [page.photo(f"u{n}", chance=0.67 + n / 1000) for n in range(21)]
    stranger = replace(page.photo("stranger", "_none"), chance=None)
    entries = [stranger, *unsure, *page.doubtful(1)]
    page.open(entries)
    page.do(Keys.ENTER)
    assert page.one("#status") == "1 of 1 doubtful reviewed · at least 7 wrong labels left"
    assert (page.asked, page.one("#remark")) == ("u0", "check its label")
    page.do("1", "1", "1")
    assert "at least 6 wrong labels" in page.one("#status")
    page.open(entries, calibrated=False)
    assert "gives no chances" in page.one("#status")


def test_names_stay_whole_and_stay_text_in_a_narrow_window(page):
    names = ['=<img src=x onerror="alert(1)">;', "青い, <!--<script>", "Ursus_arctos_" * 12]
    names += ["007", "7", "'007", "''7", "May 4", "true", "1e5", " +1", "o'clock", "'a"]
    entries = [page.photo(f"{n}<b>", name, 0.1, names[2]) for n, name in enumerate(names)]
    summary = Summary([names[0]], [names[1]], ["class", "photos"], [[names[2], "1"]])
    page.resize(390, 700)
    page.open(entries, classes=names, summary=summary)
    assert page.each("#summary :is(p, td)") == [*names[:3], "1"]
    assert page.each("#classes bdi", "e.textContent") == names
    cut = "e.clientWidth && e.scrollWidth > e.clientWidth + 1 && e.outerHTML"
    assert not any(page.each("html, #options *, aside *", cut))
    page.run("scrollTo(0, 2000)")
    table, _ = page.save()
    box = "e.getBoundingClientRect()"
    assert page.one("#notice", f"e.contains(document.elementFromPoint(250, {box}.top + 5))")
    rows = csv.DictReader(io.StringIO(table.read_text("utf-8-sig")))
    assert sorted(row["label"] for row in rows) == sorted(map(as_text, names))


def test_a_photo_stands_beside_typical_photos_and_zooms_to_its_original(page):
    trusted = [page.photo(f"{name}{n}", name, group=n // 2 + 9 * len(name) + ord(name[0]))
               for name in CLASSES for n in range(8)]  # fmt: skip
    Image.new("RGB", (300, 200)).save(page.root / "x.png")
    page.open(
        [*trusted, page.photo("x.png", "ant", 0.2, "bee"), page.photo("y", "ant", 0.3, "sun bear")]
    )
    for rank, name in enumerate(["bee", "ant"], 1):
        shown = page.each(f"#options button:nth-child({rank}) img", "e.alt")
        assert [each[:3] for each in shown] == [name] * 3
        assert len({int(each[3]) // 2 for each in shown}) == 3
    page.press("z")
    page.until(lambda: page.one("#zoom img", "e.naturalWidth") == 300)
    page.press("d")
    page.driver.back()
    page.until(lambda: not page.one("#zoom", "e.open"))
    page.tap("#lists button:last-child")
    assert (page.tiles(), page.answered()) == (["y"], 0)


def test_a_page_of_texts_with_too_little_room_still_leads_to_a_whole_model(page, monkeypatch):
    monkeypatch.setattr(static_page, "MOST_ON_A_PAGE", 12)
    monkeypatch.setattr(static_page, "MOST_EXPLAINED", 0)
    features, labels = blobs(classes=3, per_class=10, noise=0.3)
    labels[0], file = 1, page.root / "posts.npz"
    texts = [f"<b>post</b> {row}" for row in range(30)]
    np.savez(file, features=features, labels=labels, texts=texts, ids=[f"0{n}" for n in range(30)])
    audit_photos(file, page.file.parent, review=4, tester="nnp")
    page.visit(page.file.as_uri())
    assert 12 < int(page.one("header p").split(" rows")[0]) <= 18
    assert page.one("header p").endswith("of 30 in all")
    assert page.one("#status b") == "0 of 4 doubtful reviewed"
    assert (page.asked, page.one("#picture")) == ("00", texts[0])
    page.press("z")
    assert page.one("#zoom q") == texts[0]
    page.do(Keys.ESCAPE, Keys.ENTER, "d", "s")
    _, _, *sources, _, _, name, _, _ = shlex.split(page.one("#notice pre"))
    page.until(lambda: (page.downloads / name).exists() and (page.downloads / name).stat().st_size)
    examples = fit_photos([*sources, page.downloads / name], tester="nnp").examples
    assert (examples.labels[0], examples.checked.sum(), examples.has_class.sum()) == ("0", 1, 29)


def test_the_saved_table_holds_the_labels_that_the_page_has_no_room_for(page, monkeypatch):
    monkeypatch.setattr(static_page, "MOST_ON_A_PAGE", 2)
    earlier = [page.photo(f"c{n}", "bee", checked=True) for n in range(3)]
    dropped = [page.photo(f"d{n}", "", checked=True) for n in range(3)]
    entries = [*page.doubtful(4), *earlier, *dropped]
    page.open(entries)
    page.tap("#lists [value=doubtful]")
    assert page.tiles() == ["0", "1"]
    assert page.save()[1] == {each.path.name: (each.label, each.checked) for each in entries}


def test_a_choice_covers_one_row_of_a_group_and_finds_it_after_it_moved(page):
    features, labels = blobs(classes=3, per_class=10, noise=0.3)
    given, file = np.r_[1, labels[1:]], page.root / "posts.npz"
    np.savez(file, features=features, labels=given, groups=np.arange(30) % 5)
    audit_photos(file, page.file.parent, review=1)
    page.visit(page.file.as_uri())
    page.do(Keys.ENTER)
    table, _ = page.save()
    np.savez(file, features=features[::-1], labels=given[::-1])
    assert [*map(int, fit_photos([file, table], tester="nnp").examples.labels)] == [*labels[::-1]]

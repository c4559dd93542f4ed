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
        self.driver.get(self.file.as_uri())

    def names(self, selector="article"):
        return self.each(selector, "e.querySelector('.name').textContent")

    def choices(self):
        pairs = self.each("article", "[e.querySelector('.name').textContent, e.dataset.choice]")
        return {name: choice for name, choice in pairs if choice}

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
    assert not page.errors()


def test_the_saved_table_says_what_was_checked_and_each_save_has_its_own_name(page):
    broken = Entry(page.root / "broken", None, "bee", note="unreadable: empty")
    others = page.photo("old", "bee", 0.2, checked=True), page.photo("loose", "", 0.8, "bee")
    gone, stranger = (page.photo(n, k, checked=True) for n, k in (("x", ""), ("y", "_none")))
    page.open([*page.doubtful(5), *others, broken, gone, stranger])
    assert page.names() == list("01234")
    page.press("1", "2", "3", "sun", Keys.ENTER, "4")
    page.driver.refresh()
    assert page.one("#status") == "4 of 5 doubtful photos reviewed"
    assert page.names(".current") == ["4"]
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

    page.click("[data-view=unreadable]")
    assert page.one(".note") == "unreadable: empty"
    page.press("1", "2", "3", "4")
    page.click("[data-view=unlabelled]")
    page.press("1", "2")
    second, later = page.save()
    del rows["broken"]
    assert later == rows | {"loose": ("bee", True), "broken": ("", True)}
    assert first != second


def test_choices_are_kept_for_that_exact_page_alone(page):
    def asked_by(model, chance):
        entries = [page.photo(name, "", chance, "yes") for name in "01"]
        page.open(entries, ["no", "yes"], model=page.root / model)

    asked_by("is_blurred", 0.6)
    page.press("2", "4")
    for model, chance in ("has_a_bird", 0.6), ("is_blurred", 0.7):
        asked_by(model, chance)
        assert page.choices() == {}
    page.press("x")
    page.click("#reset")
    page.driver.switch_to.alert.accept()
    page.until(lambda: page.choices() == {})

    asked_by("is_blurred", 0.6)
    page.click("[data-view=all]")
    assert page.choices() == {"0": "accept", "1": "drop"}


def test_a_double_click_or_a_double_press_confirms_only_what_was_seen(page):
    page.open(page.guesses(90), model=page.root / "model")
    page.press("g")
    first = page.ready_to_confirm()
    page.double_click("#confirm")
    assert len(page.choices()) == first
    second = page.ready_to_confirm()
    page.press("a", "a")
    assert [*page.choices()] == [str(n) for n in range(first + second)]


@pytest.mark.parametrize("scroll", [0, 60, 130, 190])
def test_nothing_covers_a_guess_that_is_confirmed(page, scroll):
    page.open(page.guesses(60), model=page.root / "model")
    page.press("g", *"s" * (scroll == 130))  # The notice of nothing to save covers some tiles.
    page.run("scrollTo(0, arguments[0])", scroll)
    count = page.ready_to_confirm()
    seen = zip(page.names(), page.uncovered(".photo img"), page.uncovered(".outcome"), strict=True)
    names = [name for name, photo, guess in seen if photo and guess]
    page.press("a")
    assert len(page.choices()) == count > 0
    assert {*page.choices()} <= {*names}


def test_a_tile_shows_every_frame_that_it_confirms(page):
    page.open([page.photo(str(n), "", 0.6, "ant", group=0) for n in range(7)], model=page.root)
    page.press("g")
    assert page.uncovered(".frames img") == [True] * 7


def test_typing_never_saves_another_word_nor_a_second_spelling(page):
    classes = ["dừa", "カキ", "black", "elephant", "straße", "kır"]  # noqa: RUF001
    new = ["dứa", "カギ", "ant", "kir"]
    same = {"ｂｌａｃｋ": "black", "STRASSE": "straße", "Dứa": "dứa", "ele": "elephant"}  # noqa: RUF001
    typed = [*new, *same]
    page.open([page.photo(str(n), "dừa", n / 100) for n in range(len(typed))], classes)
    for text in typed:
        page.press("3", text)
        assert ("Add the class" in page.one("#matches")) == (text in [*new, "ele"])
        page.press(Keys.ENTER)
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
    page.press("g")
    assert page.one(".outcome") == f"{names[0]} → {names[1]}?"
    label, guess = page.each(".outcome bdi", "e.getBoundingClientRect().x")
    assert label < guess


def test_a_reload_keeps_the_grid_and_the_photos_that_were_brought_in(page):
    page.open([page.photo(f"{n:02}") for n in range(30)])
    page.press("n", "g")
    page.driver.refresh()
    assert len(page.names(".grid article")) == 20
    assert page.ready_to_confirm()


def test_a_double_click_saves_once(page):
    page.open(page.doubtful(1))
    page.run("window.saves = 0; URL.createObjectURL = () => (saves++, 'data:,')")
    page.double_click("#save")
    assert page.run("return saves") == 1


def test_an_empty_list_says_why(page):
    page.open(page.guesses(2), model=page.root / "model")
    page.press("2", "2")
    page.driver.refresh()
    assert page.one("#end p").startswith("You have decided on every photo.")
    page.press("c", "ant", Keys.ENTER, "/", "1")
    assert page.one("#end p") == "The filters hide 1 photo with that name."
    page.click("#elsewhere button")
    assert page.names() == ["1"]
    page.press("/", "zebra")
    assert page.one("#end p") == "No file has that name."


def test_a_burst_is_one_card_until_it_is_split(page):
    burst = [replace(entry, group=0) for entry in page.doubtful(2)]
    burst.append(page.photo("2", "bee", group=0))
    twins = [replace(page.photo("twin", name), path=page.root / name) for name in ("ant", "bee")]
    page.open([*burst, *twins, page.photo("seen", "sun bear", checked=True, group=0)])
    assert page.names() == ["0", "ant"]
    rows = page.each(".current .frames figure", "[e.innerText, e.querySelectorAll('img').length]")
    assert rows == [["ant", 2], ["bee", 1]]
    assert page.one(".current [data-action=keep] span") == "Label all as ant"
    page.press("1", "2")
    labels = {name: label for name, (label, checked) in page.save()[1].items() if checked}
    assert labels == dict.fromkeys("012", "ant") | {"ant": "bee", "bee": "bee", "seen": "sun bear"}

    page.click("[data-action=split]")
    page.press("4")
    assert page.choices() == {"0": "drop", "1": "keep", "2": "other", "ant": "accept"}
    page.press("u", "u")
    assert page.choices() == {"0": "keep", "ant": "accept"}
    page.press("3", "sun", Keys.ENTER)
    page.driver.refresh()
    assert page.choices() == {"0": "other", "ant": "accept"}


def test_junk_invites_none_of_these_or_a_class_of_its_own(page):
    page.open([page.photo("junk", chance=0.7, unfamiliar=True), *page.doubtful(1)])
    assert page.each(".badge") == ["label 10% likely", "fits no class"]
    assert page.each(".natural", "e.closest('article').ariaLabel + e.dataset.action") == [
        "junknone"
    ]
    page.press("x", "3", "=cougar", Keys.ENTER)
    page.driver.refresh()
    table, rows = page.save()
    assert rows == {"0": ("_none", True), "junk": ("=cougar", True)}
    assert '"\'=cougar"' in table.read_text()


def test_a_prediction_saves_only_what_a_person_decided(page, tmp_path):
    guesses = page.guesses(40)
    junk = page.photo("junk", "", 0.1, "ant", unfamiliar=True)
    page.open([*reversed(guesses), junk], model=tmp_path / "my model.safetensors")
    assert page.names()[:3] == ["junk", "0", "1"]
    assert page.each(".current .rival img", "e.alt") == ["38", "36", "34"]
    page.press("s")
    assert "nothing to save" in page.one("#notice")

    page.press(Keys.ESCAPE, Keys.DOWN, "3", "sun", Keys.ENTER, "4", "g")
    count = page.ready_to_confirm()
    assert 2 < count < 30
    page.press("a")
    confirmed = {str(n): (CLASSES[n % 2], True) for n in range(2, 2 + count)}
    assert page.save()[1] == {"0": ("sun bear", True), "1": ("", True)} | confirmed
    assert shlex.split(page.one("#notice pre"))[2] == str(tmp_path / "my model.safetensors")
    page.press("u")
    assert page.one("#status") == "2 of 41 photos decided"


def test_keys_act_on_the_card_that_the_user_sees_or_has_focused(page):
    page.open(page.doubtful(60))
    assert len(page.names()) == 25
    page.run("document.querySelectorAll('article')[23].scrollIntoView()")
    page.until(lambda: page.names(".current") == ["23"])
    assert len(page.names()) > 25
    page.press("4")
    page.run("document.querySelectorAll('article')[9].querySelector('button').focus()")
    page.press("2")
    assert page.choices() == {"23": "drop", "9": "accept"}

    page.driver.refresh()
    page.press("1")
    assert page.one("[data-choice=keep]", "e.getBoundingClientRect().top") > 0
    page.mouse().key_down(Keys.SHIFT).send_keys(Keys.TAB).key_up(Keys.SHIFT).perform()
    assert page.each("aside :focus")


def test_a_long_review_resumes_where_it_stopped(page):
    page.open([page.photo(f"{n:02}") for n in range(32)])
    page.click("[data-view=all]")
    page.run("for (let n = 0; n < 30; n++) dispatchEvent(new KeyboardEvent('keydown', {key: '1'}))")
    page.driver.refresh()
    page.click("[data-view=all]")
    assert (page.names()[0], *page.names(".current")) == ("05", "30")
    page.click("#earlier")
    assert (page.names()[0], *page.names(".current")) == ("00", "04")


def test_two_tabs_share_their_choices(page):
    page.open(page.doubtful(2))
    first = page.driver.current_window_handle
    page.driver.switch_to.new_window()
    page.driver.get(page.file.as_uri())
    page.press("4")
    page.driver.close()
    page.driver.switch_to.window(first)
    page.until(lambda: page.choices() == {"0": "drop"})


def test_typing_and_double_clicks_choose_nothing_by_accident(page):
    page.open([*page.doubtful(13), page.photo("Café", "sun bear")])
    page.press("4", "3", Keys.ENTER, Keys.ESCAPE)
    page.press("/", "12")
    assert page.names() == ["12"]
    page.press(Keys.BACKSPACE * 2, "cafe")
    assert page.names() == ["Café"]
    page.press(Keys.BACKSPACE * 4, Keys.ENTER, "c", "sun", Keys.ENTER)
    assert page.each("#views b", "e.textContent")[-1] == "1"
    page.press("c", Keys.DOWN, Keys.ENTER)
    assert page.choices() == {"0": "drop"}
    assert not page.each("#notice:not([hidden])")

    # Lay the picker's last row over the next card's Drop button.
    page.press("3")
    page.run("""
        const row = document.querySelector('#matches > :last-child').getBoundingClientRect();
        const drop = document.querySelector('.current + * [data-action=drop]');
        drop.style = `position: fixed; left: ${row.x}px; top: ${row.y}px;
                      width: ${row.width}px; height: ${row.height}px; z-index: 9`""")
    page.double_click("#matches > :last-child")
    assert page.choices() == {"0": "drop", "1": "other"}


def test_the_end_counts_the_wrong_labels_left_and_offers_the_next(page):
    unsure = [page.photo(f"u{n}", chance=0.67 + n / 1000) for n in range(21)]
    stranger = replace(page.photo("stranger", "_none"), chance=None)
    entries = [stranger, *unsure, *page.doubtful(1)]
    page.open(entries)
    page.press("2", "4")
    assert page.choices() == {"0": "accept"}
    assert page.one("#end p").startswith("About 7 wrong labels probably remain among the 22 photos")
    page.press("n")
    assert page.names() == ["0", *(f"u{n}" for n in range(20))]
    page.press("1", "1", "1", "n")
    assert page.one("#end p").startswith("About 6 wrong labels")
    colours = page.each(".badge", "getComputedStyle(e).color")
    assert len({colours[0], colours[1], colours[-1]}) == 3
    page.open(entries, calibrated=False)
    assert "gives no chances" in page.one("#end p")


def test_names_stay_whole_and_stay_text_in_a_narrow_window(page):
    names = ['=<img src=x onerror="alert(1)">;', "青い, <!--<script>", "Ursus_arctos_" * 12]
    names += ["007", "7", "'007", "''7", "May 4", "true", "1e5", " +1", "o'clock", "'a"]
    entries = [page.photo(f"{n}<b>", name, 0.1, names[2]) for n, name in enumerate(names)]
    summary = Summary([names[0]], [names[1]], ["class", "photos"], [[names[2], "1"]])
    page.resize(500, 700)
    page.open(entries, classes=names, summary=summary)
    assert page.each("#summary :is(p, td)") == [*names[:3], "1"]
    assert page.each(".given bdi", "e.textContent") == names
    cut = "e.clientWidth && e.scrollWidth > e.clientWidth + 1 && e.outerHTML"
    assert not any(page.each("html, article *, aside *", cut))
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
    for figure, name in (".given", "ant"), (".rival", "bee"):
        shown = page.each(f".current {figure} img", "e.alt")
        assert [each[:3] for each in shown] == [name] * 3
        assert len({int(each[3]) // 2 for each in shown}) == 3
    page.press("z")
    page.until(lambda: page.one("#zoom img", "e.naturalWidth") == 300)
    page.press("4", "z")
    page.click("#pairs button:last-child")
    assert page.names() == ["y"]
    assert page.choices() == {}


def test_a_page_of_texts_with_too_little_room_still_leads_to_a_whole_model(page, monkeypatch):
    monkeypatch.setattr(static_page, "MOST_ON_A_PAGE", 12)
    features, labels = blobs(classes=3, per_class=10, noise=0.3)
    labels[0], file = 1, page.root / "posts.npz"
    texts = [f"<b>post</b> {row}" for row in range(30)]
    np.savez(file, features=features, labels=labels, texts=texts, ids=[f"0{n}" for n in range(30)])
    audit_photos(file, page.file.parent, review=4, tester="nnp")
    page.driver.get(page.file.as_uri())
    assert 12 < int(page.one("header p").split(" of 30 rows")[0]) <= 18
    assert page.one("#status") == "0 of 4 doubtful rows reviewed"
    assert (page.names()[0], page.each(".photo")[0]) == ("00", texts[0])
    page.press("z")
    assert page.one("#zoom p") == texts[0]
    page.press(Keys.ESCAPE, "2", "4", "s")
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
    assert page.names() == ["0", "1"]
    assert page.save()[1] == {each.path.name: (each.label, each.checked) for each in entries}


def test_a_choice_covers_one_row_of_a_group_and_finds_it_after_it_moved(page):
    features, labels = blobs(classes=3, per_class=10, noise=0.3)
    given, file = np.r_[1, labels[1:]], page.root / "posts.npz"
    np.savez(file, features=features, labels=given, groups=np.arange(30) % 5)
    audit_photos(file, page.file.parent, review=1)
    page.driver.get(page.file.as_uri())
    page.press("2")
    table, _ = page.save()
    np.savez(file, features=features[::-1], labels=given[::-1])
    assert [*map(int, fit_photos([file, table], tester="nnp").examples.labels)] == [*labels[::-1]]

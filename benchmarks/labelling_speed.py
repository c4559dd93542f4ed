"""Time the live page in a browser, from a key to the next photo, its examples and the next fit.

    python benchmarks/labelling_speed.py [--photos 2000 100000] [--labels 200]

The second half of the keys answer a spot check's sample, each while the model is being fitted.

It needs Selenium, and chromedriver on the PATH. No backbone runs: the features are generated, as
wide as those of `best`, and every file is a link to one JPEG of 12 megapixels.
"""

import argparse
import io
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
from PIL import Image

from measuring import print_table
from rnnp.photos.embedding.embed import Embedded
from rnnp.photos.embedding.encoder import Encoder
from rnnp.photos.labelling.server import listen, serving
from rnnp.photos.labelling.session import open_session

VIEWS, CLASSES = [384, 384, 384, 768], [f"class {number}" for number in range(10)]
CENTRES = 0.12 * np.random.default_rng(0).standard_normal((len(CLASSES), sum(VIEWS)), np.float32)
HEADER = [
    *("photos", "first question, s", "next photo, ms", "its examples, ms", "during a fit, ms"),
    *("caught up, s", "drawing a sample, s"),
]
# Notes how long after each key the next photo was painted, and the examples most like it came.
STOPWATCH = """
    [window.delays, window.reasons] = [[], []];
    addEventListener("keydown", ({ timeStamp }) => (window.pressed = timeStamp), true);
    new MutationObserver(() =>
        requestAnimationFrame(() => setTimeout(() => delays.push(performance.now() - pressed)))
    ).observe(document.querySelector("#picture"), { childList: true });
    new PerformanceObserver((list) => {
        for (const { name, responseEnd } of list.getEntries())
            if (name.includes("/alike/")) reasons.push(responseEnd - pressed);
    }).observe({ type: "resource" });
"""


def class_of(photo: Path) -> int:
    return int(photo.stem) % len(CLASSES)


def make_photos(root: Path, photos: int, labels: int, side: int) -> None:
    """Links in `root/photos`, and `root/labels.csv` with answers for the first of them."""
    blots = np.random.default_rng(0).integers(256, size=(300, 400, 3), dtype="u1")
    Image.fromarray(blots).resize((side, 3 * side // 4)).save(root / "photo.jpg")
    (root / "photos").mkdir()
    for number in range(photos):
        (root / f"photos/{number}.jpg").symlink_to(root / "photo.jpg")
    rows = (f"photos/{n}.jpg,{CLASSES[n % len(CLASSES)]},True" for n in range(labels))
    (root / "labels.csv").write_text("\n".join(["path,label,checked", *rows]))


def generated(photos: Sequence[Path], *_: object, **__: object) -> Iterator[Embedded]:
    """Stands in for `embed_files`."""
    rng, previews = np.random.default_rng(1), []
    for pixels in rng.integers(256, size=(min(len(photos), 256), 12, 16, 3), dtype="u1"):
        Image.fromarray(pixels).resize((256, 192)).save(file := io.BytesIO(), "WEBP")
        previews.append(file.getvalue())
    for number, photo in enumerate(photos):
        features = CENTRES[class_of(photo)] + rng.standard_normal(sum(VIEWS), np.float32)
        yield Embedded(features, previews[number % len(previews)], rng.bytes(16))


@contextmanager
def without_a_backbone() -> Iterator[None]:
    encoder = replace(Encoder.named("bundled"), views=VIEWS, probe=[0.0] * sum(VIEWS))
    names = dict(zip(CLASSES, CENTRES[:, -VIEWS[-1] :], strict=True))
    with (
        patch("rnnp.photos.embedding.feature_rows.embed_files", generated),
        patch("rnnp.photos.collection.Collection.encoder", return_value=encoder),
        patch.object(Encoder, "descriptions", return_value=names),
    ):
        yield


def measure(photos: int, labels: int, keys: int, side: int) -> list[str]:
    from browser import Tab, launch

    with tempfile.TemporaryDirectory() as scratch, launch(scratch) as driver, without_a_backbone():
        make_photos(root := Path(scratch), photos, labels, side)
        (tab := Tab(driver)).resize(1440, 790)
        started = time.perf_counter()
        with (
            listen(0) as listener,
            open_session([root / "photos"], root / "labels.csv") as session,
            serving(session, listener) as address,
        ):
            driver.get(address)
            tab.until(lambda: tab.each("#picture img"))
            first = time.perf_counter() - started
            session.store.finished.wait()
            tab.run(STOPWATCH)

            def answer() -> None:
                tab.until(lambda: tab.each("main[aria-busy=false]"))
                truth, count = (
                    CLASSES[class_of(Path(tab.one("#name")))],
                    tab.run("return delays.length"),
                )
                offered = tab.each("#options bdi")
                tab.press(str(offered.index(truth) + 1) if truth in offered else "d")
                tab.until(lambda: tab.run("return delays.length") > count)

            catching_up = []
            for _ in range(keys):
                session.wait_for_the_model()
                answer()
                session.wait_for_the_model()
                catching_up.append(
                    time.time() - tab.run("return performance.timeOrigin + pressed") / 1000
                )
            delays, reasons = tab.run("return [delays, reasons]")

            tab.do("s")
            tab.run("document.querySelector('#draw input').value = arguments[0]", keys + 1)
            started = time.perf_counter()
            tab.click("#draw [name=guesses]")
            while tab.one("#finish", "e.open"):
                time.sleep(0.1)
            drawing = time.perf_counter() - started
            tab.idle()
            for _ in range(keys):
                answer()
            hurried = tab.run("return delays")[-keys:]
            driver.get("about:blank")

    def spread(values: Sequence[float], digits: int) -> str:
        return f"{statistics.median(values):.{digits}f} ({max(values):.{digits}f})"

    times = *(spread(each, 0) for each in (delays, reasons, hurried)), spread(catching_up, 2)
    return [f"{photos:,}", f"{first:.1f}", *times, f"{drawing:.0f}"]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--photos", type=int, nargs="+", default=[2000, 100_000])
    parser.add_argument("--labels", type=int, default=200)
    parser.add_argument("--keys", type=int, default=20)
    parser.add_argument("--side", type=int, default=4000, help="the photos' width in pixels")
    options = parser.parse_args(arguments)

    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    print("Medians, with the slowest in brackets.\n")
    print_table(
        HEADER,
        [measure(count, options.labels, options.keys, options.side) for count in options.photos],
    )


if __name__ == "__main__":
    main()

"""Remake docs/images/review.png: draw a pile of leaves, label some, and photograph the page.

    python benchmarks/photos_picture.py

It needs Selenium, and chromedriver on the PATH. Every leaf is drawn here, so all may be published.
"""

import argparse
import io
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from rnnp.photos.collection import Options
from rnnp.photos.labelling.server import listen, serving
from rnnp.photos.labelling.session import open_session

REPOSITORY = Path(__file__).parents[1]
PICTURE = REPOSITORY / "docs/images/review.png"
SIDE = 768
COLOURS = [
    (62, 122, 48),
    (98, 142, 44),
    (50, 104, 60),
    (206, 162, 40),
    (200, 104, 32),
    (164, 54, 38),
]
GROUNDS = [(238, 232, 218), (222, 226, 228), (226, 210, 184), (244, 243, 238)]
KINDS = "birch", "clover", "ginkgo", "maple", "oak", "willow"

# A leaf is an outline and veins, in the complex plane. Its stalk meets it at 0, and it points to 1.
Leaf = tuple[np.ndarray, list[np.ndarray]]
ALONG = np.linspace(0, 1, 400)


def feathered(edge: np.ndarray, ribs: int) -> Leaf:
    """A leaf that is mirrored about a midrib, from which `ribs` veins slant to each edge."""
    half = ALONG + 0.35 * edge + 1j * edge
    tips = half[((np.arange(ribs) + 0.5) / ribs * len(half)).astype(int)]
    veins = [np.array([max(0, tip.real - 0.9 * tip.imag), tip - 0.02j]) for tip in tips]
    return np.r_[half, half.conj()[::-1]], [ALONG * 0.97 + 0j, *veins, *(v.conj() for v in veins)]


def fanned(spread: float, reach: np.ndarray, ribs: int) -> Leaf:
    """A leaf that reaches out from the stalk over `spread` radians to each side."""
    edge = reach * np.exp(1j * spread * (2 * ALONG - 1))
    tips = edge[((np.arange(ribs) + 0.5) / ribs * len(edge)).astype(int)]
    return np.r_[0, edge], [np.array([0, 0.92 * tip]) for tip in tips]


def shape(kind: str, rng: np.random.Generator) -> Leaf:
    bulge, middle = np.sin(np.pi * ALONG).clip(0), 1 - np.abs(2 * ALONG - 1)
    width = rng.uniform(0.85, 1.15)
    if kind == "oak":
        lobes = int(rng.integers(4, 7))
        waves = 0.4 + 0.6 * np.abs(np.sin(np.pi * lobes * ALONG)) ** 0.8
        return feathered(0.3 * width * np.sin(np.pi * ALONG**1.3).clip(0) ** 0.6 * waves, lobes)
    if kind == "birch":
        teeth = 0.92 + 0.08 * (ALONG * 24 % 1)
        return feathered(0.36 * width * np.sin(np.pi * ALONG**0.6).clip(0) ** 1.2 * teeth, 7)
    if kind == "willow":
        return feathered(0.085 * width * bulge, 12)
    if kind == "maple":
        points = (
            1
            - 0.5 * np.abs(2 * (ALONG * 5 % 1) - 1) ** 0.8
            + 0.06 * np.abs(2 * (ALONG * 25 % 1) - 1)
        )
        return fanned(2.3, 0.85 * points * (0.55 + 0.45 * middle**0.7), 5)
    if kind == "ginkgo":
        notch = 1 - 0.3 * middle**30 + 0.015 * np.sin(60 * ALONG + rng.uniform(0, 6))
        return fanned(1.05 * width, 0.8 * notch * (0.8 + 0.2 * bulge**0.4), 21)
    return fanned(2.9, 0.56 * np.abs(np.sin(3 * np.pi * ALONG)) ** 0.55, 3)


def photograph(kind: str, rng: np.random.Generator) -> Image.Image:
    outline, veins = shape(kind, rng)
    stalk = -0.25 * ALONG if kind in ("oak", "birch", "willow") else -0.55 * ALONG
    bend, turn = rng.normal(0, 0.1), np.exp(1j * rng.normal(-np.pi / 2, 0.6))
    centre = (outline.real.max() + stalk.min()) / 2
    scale = SIDE * rng.uniform(0.78, 0.9) / (outline.real.max() - stalk.min())

    def place(points: np.ndarray) -> list[tuple[float, float]]:
        points = (points + 1j * bend * points.real**2 - centre) * turn * scale + SIDE * (0.5 + 0.5j)
        return list(zip(points.real, points.imag, strict=True))

    def mottled(colour: np.ndarray, amount: float) -> Image.Image:
        patches = colour * rng.normal(1, amount, (5, 5, 1)) + rng.normal(0, 40 * amount, (5, 5, 3))
        return Image.fromarray(patches.clip(0, 255).astype(np.uint8)).resize((SIDE, SIDE))

    mask = Image.new("L", (SIDE, SIDE))
    ImageDraw.Draw(mask).polygon(place(outline), 255)
    ImageDraw.Draw(mask).line(place(stalk + 0j), 255, 10)
    colour = rng.choice(COLOURS[:3] if kind == "clover" else COLOURS)
    blade = mottled(colour, 0.12)
    for vein in veins:
        path = np.linspace(vein[0], vein[-1], 30)
        ImageDraw.Draw(blade).line(place(path), tuple((0.7 * colour + 70).astype(int)), 4)
    photo = mottled(rng.choice(GROUNDS), 0.015)
    photo.paste(
        "black", (8, 12), mask.filter(ImageFilter.GaussianBlur(12)).point(lambda v: 0.35 * v)
    )
    photo.paste(blade, mask=mask)
    return photo.resize((512, 512), Image.Resampling.LANCZOS)


def make_pile(folder: Path, per_class: int) -> dict[str, str]:
    """Draw the leaves, and return the kind that each file shows."""
    rng = np.random.default_rng(0)
    kinds = rng.permutation(KINDS * per_class).tolist()
    truth = {f"IMG_{1001 + number}.jpg": kind for number, kind in enumerate(kinds)}
    folder.mkdir()
    for name, kind in truth.items():
        photograph(kind, rng).save(folder / name, quality=92)
    return truth


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--output", type=Path, default=PICTURE)
    parser.add_argument("--per-class", type=int, default=25)
    parser.add_argument("--answers", type=int, default=25)
    parser.add_argument("--backbone", default="bundled", help="a weak one leaves something to ask")
    options = parser.parse_args(arguments)

    sys.path.append(str(REPOSITORY / "tests"))
    from browser import Tab, launch

    with tempfile.TemporaryDirectory() as scratch, launch(scratch) as driver:
        truth, tab = make_pile(pile := Path(scratch, "leaves"), options.per_class), Tab(driver)
        given = Options(options.backbone)
        with (
            listen(0) as listener,
            open_session([pile], Path(scratch, "labels.csv"), KINDS, options=given) as session,
            serving(session, listener) as address,
        ):

            def wait_for_the_page() -> None:
                while session.is_learning or not session.store.finished.is_set():
                    time.sleep(0.05)
                tab.until(lambda: tab.each("body:not(.learning) [aria-busy=false] #picture img"))

            window = {"width": 1280, "height": 720, "deviceScaleFactor": 1, "mobile": False}
            driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", window)
            session.store.finished.wait()
            driver.get(address)
            for _ in range(options.answers):
                wait_for_the_page()
                tab.press(str(tab.each("#options bdi").index(truth[tab.one("#name")]) + 1))
            wait_for_the_page()
            driver.refresh()
            wait_for_the_page()
            time.sleep(0.3)  # For the large photo.
            tab.run("document.querySelector('#table').replaceWith('labels.csv')")  # Not its folder.
            picture = Image.open(io.BytesIO(driver.get_screenshot_as_png())).convert("RGB")
    picture.save(options.output, optimize=True)
    print(f"{options.output}: {options.output.stat().st_size // 1000} kB")


if __name__ == "__main__":
    main()

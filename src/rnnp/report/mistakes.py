"""Figures of a method's mistakes: the classes that it confuses, and one episode's images."""

import io
import textwrap
from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from PIL import Image

from rnnp.report import plotting
from rnnp.report.classes import Breakdown
from rnnp.report.plotting import Drawing, Grid

MOST_CLASSES = 25
MOST_WAYS, MOST_SUPPORTS, MOST_QUERIES = 10, 10, 4  # The most that an episode's picture shows.
TILE_INCHES = 0.62  # A tile is the width that one image takes, with its margin.
IMAGE_SIDE, LINE_PITCH = 0.88, 1.4  # Both are measured in tiles.
WRONG = "#d7191c"


def confusion_map(breakdown: Breakdown) -> Iterator[Drawing]:
    shown = breakdown.hardest_first[:MOST_CLASSES]
    shares = breakdown.shares(breakdown.method)[np.ix_(shown, shown)]
    np.fill_diagonal(shares, np.nan)  # Right answers would take up the whole colour scale.
    names = [_cut(name, 28) for name in breakdown.answers.classes[shown]]
    side = max(1.6, 0.21 * len(shown))
    grid = Grid([breakdown.condition], (side, side))
    [panel] = grid.panels
    most = max(1, np.nanmax(shares))
    plotting.draw_cells(panel, shares, names, ".0f", cmap="Oranges", vmin=0, vmax=most)
    panel.set_xticks(np.arange(len(shown)) + 0.5, names, rotation=90)
    panel.set(xlabel="taken for", ylabel="true class", ylim=(len(shown), 0))
    grid.add_scale("% of the class's queries")
    among = f", among the {len(shown)} hardest classes" if shown != breakdown.hardest_first else ""
    yield grid.finish("confusions", f"The wrong answers of {breakdown.method}{among}.")


def episode_images(breakdown: Breakdown) -> Iterator[Drawing]:
    """Draw a line of images for each class: the supports with its label, then some queries."""
    answers, episode = breakdown.answers, breakdown.answers.pictured
    if answers.support_images is None or answers.query_images is None:
        return
    given, target = answers.given[episode], answers.target[episode]
    names = answers.classes[answers.ways[episode]]
    ways = min(max(*given, *target) + 1, MOST_WAYS)  # Padding, in an uneven episode, is negative.
    gap = min(np.bincount(given[given >= 0]).max(), MOST_SUPPORTS) + 0.4
    width = gap + min(np.bincount(target[target >= 0]).max(), MOST_QUERIES)
    grid = Grid([""], (TILE_INCHES * width, TILE_INCHES * LINE_PITCH * ways))
    [panel] = grid.panels
    shown = 0
    for way in range(ways):
        for x, index in enumerate(np.flatnonzero(given == way)[:MOST_SUPPORTS]):
            is_wrong, shown = answers.truth[episode, index] != way, shown + 1
            true = answers.classes[answers.support_class[episode, index]] if is_wrong else None
            quality = answers.label_quality
            belief = "" if quality is None else f"{quality[episode, index]:.0%}"
            _draw_tile(panel, answers.support_images[index], x, way, true, belief)
        for x, index in enumerate(np.flatnonzero(target == way)[:MOST_QUERIES]):
            answer = answers.answer[episode, index]
            taken = names[answer] if answer != way else None
            _draw_tile(panel, answers.query_images[index], gap + x, way, taken, "")
    labels = [textwrap.fill(name, 14, max_lines=3, placeholder="…") for name in names[:ways]]
    panel.set_yticks(np.arange(ways) * LINE_PITCH + IMAGE_SIDE / 2, labels)
    panel.set_xticks([0, gap], ["supports", "queries"], ha="left")
    panel.set(xlim=(-0.05, width - 0.05), ylim=(ways * LINE_PITCH - 0.05, -0.05))
    panel.tick_params(length=0, labeltop=True, labelbottom=False)
    panel.spines[:].set_visible(False)

    where = f" under {breakdown.condition}" * bool(breakdown.condition)
    caption = (
        f"The episode with the median gain of {breakdown.method}{where}. Each line has the "
        "supports with its label, and queries of its class. A red frame marks a wrong label or a "
        "wrong answer. The red text is the support's true class, or the query's answer."
    )
    if answers.label_quality is not None:
        caption += " A percentage is the tester's belief that the label is right."
    if shown < (given >= 0).sum():
        caption += f" It shows {shown} of the {(given >= 0).sum()} supports."
    yield grid.finish("episode", caption)


def _draw_tile(panel: Axes, jpeg: bytes, x: float, way: int, fault: str | None, note: str) -> None:
    top = way * LINE_PITCH
    extent = x, x + IMAGE_SIDE, top + IMAGE_SIDE, top
    panel.imshow(np.asarray(Image.open(io.BytesIO(jpeg)).convert("RGB")), extent=extent)
    if fault is not None:
        panel.add_patch(Rectangle((x, top), IMAGE_SIDE, IMAGE_SIDE, fill=False, ec=WRONG, lw=2.2))
    text = "\n".join(filter(None, [fault and _cut(fault, 11), note]))
    colour = "black" if fault is None else WRONG
    panel.text(x + IMAGE_SIDE / 2, top + 0.94, text, ha="center", va="top", size=6.5, color=colour)


def _cut(name: str, length: int) -> str:
    return name if len(name) <= length else f"{name[: length - 1]}…"

"""What all figures share: their look, their grid of panels, and their files."""

import io
import itertools
import logging
import math
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rnnp.report.cells import Picture
from rnnp.report.entries import Entry
from rnnp.report.standings import Standings

logging.getLogger("fontTools").setLevel(logging.WARNING)  # Otherwise it logs every PDF's glyphs.

DPI = 200
STYLE: dict[Any, Any] = {
    "figure.dpi": DPI,
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.titley": 1.0,  # A fixed height spares matplotlib a search for room on every draw.
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "grid.linewidth": 0.6,
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "lines.markersize": 3.8,
    "pdf.fonttype": 42,  # Conferences refuse the default Type 3 fonts.
    "text.parse_math": False,  # A dollar sign in a user's name must not start a formula.
}
GREY, PALE = "#666666", "#c4c4c4"
# These come from Okabe and Ito's palette and Tol's, which suit colour-blind readers.
COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#332288", "#999933"),
    *("#882255", "#e69f00", "#56b4e9", "#8c564b", "#44aa99", "#aa4499"),
)
MARKERS = "osD^vPX<>ph"
DASHES = ("-", "--", ":")
OURS = ("rnnp", "sieve")  # These testers always have the first colours.
MOST_LINES, RIVALS_FEATURED = 8, 2
MOST_PANELS = 12
GAP = 0.14  # The labels of neighbouring panels are this many inches apart.


@dataclass(frozen=True)
class Drawing:
    name: str
    caption: str
    figure: Figure

    def picture(self, name: str) -> Picture:
        png, pdf = io.BytesIO(), io.BytesIO()
        frame = self.figure.get_tightbbox().padded(0.06)
        self.figure.savefig(png, format="png", bbox_inches=frame, pil_kwargs={"compress_level": 3})
        self.figure.savefig(pdf, format="pdf", bbox_inches=frame, metadata={"CreationDate": None})
        return Picture(name, self.caption, png.getvalue(), pdf.getvalue(), frame.width)


class Grid:
    """A figure with a panel of `size` inches for each title. It grows to hold their labels."""

    def __init__(
        self,
        titles: Sequence[str],
        size: tuple[float, float] = (1.9, 1.45),
        columns: int | None = None,
        **sharing: Any,
    ) -> None:
        self.size = np.array(size)
        self.columns = min(len(titles), columns or (2 if len(titles) == 4 else 3))
        self.counts = np.array([self.columns, math.ceil(len(titles) / self.columns)])
        self.figure = Figure(tuple(self.size * self.counts))
        FigureCanvasAgg(self.figure)
        self.figure.subplots_adjust(0, 0, 1, 1, 0, 0)
        axes = self.figure.subplots(self.counts[1], self.columns, squeeze=False, **sharing).ravel()
        for spare in axes[len(titles) :]:
            spare.remove()
        self.panels: list[Axes] = list(axes[: len(titles)])
        for panel, title in zip(self.panels, titles, strict=True):
            panel.set_title(_wrapped(title, max(24, int(14 * size[0]))))
        self.leftmost, self.lowest = self.panels[:: self.columns], self.panels[-self.columns :]
        self.legend: dict[str, Any] = {}

    def add_scale(self, label: str, **options: Any) -> None:
        """Add one colour bar for all the panels' heat maps, to the right of the first row."""
        height = min(self.size[1], 1.6) / self.size[1]
        place = (1 + 0.1 / self.size[0], 1 - height, 0.09 / self.size[0], height)
        bar = self.panels[self.columns - 1].inset_axes(place)
        colours = self.panels[0].collections[0]
        scale = self.figure.colorbar(colours, bar, label=label, ticks=MaxNLocator(4), **options)
        scale.outline.set_visible(False)  # type: ignore[operator]

    def finish(self, name: str, caption: str) -> Drawing:
        """Move the panels apart to make room for their labels, and put the legend under them."""
        margins = np.array(
            [panel.get_tightbbox().get_points() - panel.bbox.get_points() for panel in self.panels]  # type: ignore[union-attr]
        )
        (left, below), (right, above) = np.abs(margins).transpose(1, 2, 0) / DPI
        follows = [index for index in range(len(self.panels)) if index % self.columns]
        across = max((right[index - 1] + left[index] for index in follows), default=0)
        down = max(below[: -self.columns] + above[self.columns :], default=0)
        gaps = GAP + np.array([across, down])
        width, height = self.size * self.counts + gaps * (self.counts - 1)
        self.figure.set_size_inches(width, height)
        self.figure.subplots_adjust(wspace=gaps[0] / self.size[0], hspace=gaps[1] / self.size[1])
        if self.legend:
            fitting = max(1, int((width + 0.5) / (0.55 + 0.06 * max(map(len, self.legend)))))
            self.figure.legend(
                self.legend.values(),
                self.legend,
                loc="upper center",
                bbox_to_anchor=(0.5, -max(below[-self.columns :]) / height),
                ncols=math.ceil(len(self.legend) / math.ceil(len(self.legend) / fitting)),
            )
        return Drawing(name, caption, self.figure)


def pages(panels: list[Any], most: int = MOST_PANELS) -> Iterator[list[Any]]:
    """Split panels evenly among figures that each fit a printed page."""
    size = math.ceil(len(panels) / math.ceil(len(panels) / most)) if panels else 1
    return (panels[start : start + size] for start in range(0, len(panels), size))


def set_ticks(panel: Axes, places: Sequence[float], labels: Sequence[str], *, skip: bool) -> None:
    """Label the x axis. If labels would touch, `skip` some of them, or else turn them all."""
    panel.set_xticks(places, labels)
    boxes = [text.get_window_extent().padded(0.02 * DPI) for text in panel.get_xticklabels()]
    if skip:
        edge, kept = -math.inf, []
        for label, box in zip(labels, boxes, strict=True):
            kept.append(label if box.x0 > edge else "")
            edge = box.x1 if kept[-1] else edge
        panel.set_xticks(places, kept)
    elif any(first.x1 > second.x0 for first, second in itertools.pairwise(boxes)):
        panel.tick_params(axis="x", labelrotation=90)


def draw_cells(panel: Axes, values: np.ndarray, rows: list[str], style: str, **scale: Any) -> dict:
    """Draw `values` [rows, columns] as a heat map, with gaps for NaN. Return each cell's text."""
    colours = panel.pcolormesh(values, edgecolor="white", lw=0.6, **scale)
    panel.set_yticks(np.arange(len(rows)) + 0.5, rows)
    texts = {}
    for row, column in np.argwhere(np.isfinite(values)).tolist():
        value = values[row, column]
        ink = "black" if np.dot(colours.to_rgba(value)[:3], (0.3, 0.6, 0.1)) > 0.5 else "white"
        place: dict = {"ha": "center", "va": "center_baseline", "in_layout": False}
        text = panel.text(column + 0.5, row + 0.5, f"{value:{style}}", size=6.5, c=ink, **place)
        texts[row, column] = text
    panel.spines[:].set_visible(False)
    panel.tick_params(length=0)
    return texts


def omissions(standings: Standings, shown: Iterable[Entry], among: Iterable[Entry]) -> str:
    """Write a caption's last sentence, if the figure shows only some of the methods."""
    study = standings.study
    drawn, methods = len(study.rows(shown)), len(study.rows(among))
    how = "their best values" if study.on_validation else "one value each"
    held = f" Swept settings that are not drawn are held at {how}." if study.tuned_keys else ""
    return f" It shows {drawn} of the {methods} methods.{held}" if drawn < methods else ""


def styles(standings: Standings) -> dict[Entry, dict[str, Any]]:
    """Give each tester its own colour and marker, which it keeps in all of a study's figures.

    If there are many, only NNP, RNNP, Sieve, the baseline, the oracle and the best rivals get one.
    """
    study = standings.study
    ranks = {entry: n for n, row in enumerate(standings.ranked(study.entries)) for entry in row}
    families = study.group(study.entries, study.family_keys)
    families.sort(key=lambda own: min(ranks[entry] for entry in own))
    reserved = {name: nth_style(index) for index, name in enumerate(OURS)}
    free = map(nth_style, itertools.count(len(OURS)))
    places = MOST_LINES if len(families) <= MOST_LINES else RIVALS_FEATURED
    oracle = [{"color": "black", "marker": "*"}]
    chosen: dict[Entry, dict[str, Any]] = {}
    for own in families:
        if own[0].result.uses_truth and oracle:
            style = oracle.pop()
        elif own[0].is_plain_nnp:
            style = {"color": GREY, "marker": "o"}
        elif own[0].tester in reserved:
            style = reserved.pop(own[0].tester)
        elif places > 0 or any(map(standings.is_baseline, own)):
            style, places = next(free), places - 1
        else:
            style = {"color": PALE, "marker": ""}
        chosen |= dict.fromkeys(own, style)
    return chosen


def nth_style(index: int) -> dict[str, Any]:
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)]}


def _wrapped(title: str, width: int) -> str:
    """Break a title between phrases, and within one only if it is too long for a line."""
    phrases = [p.replace(" ", "\xa0") if len(p) < width else p for p in title.split(", ")]
    return textwrap.fill(", ".join(phrases), width, break_on_hyphens=False).replace("\xa0", " ")

"""What all figures share: their look, their grid of panels, and their files."""

import io
import logging
import math
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from rnnp.report.documents import Picture
from rnnp.report.jobs import BASELINE, Job
from rnnp.report.published import paper_settings
from rnnp.report.study import Study, unique

logging.getLogger("fontTools").setLevel(logging.WARNING)  # Or it lists every PDF's glyphs.

STYLE: dict[Any, Any] = {
    "figure.dpi": 200,
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.titley": 1.0,  # Left unset, each draw would search for a free place.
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
    "text.parse_math": False,  # Users' names are text, dollar signs and all.
}
GREY = "#666666"
# The first six are Okabe and Ito's, which colour-blind readers can tell apart.
COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"),
    *("#882255", "#999933", "#332288", "#8c564b", "#44aa99", "#aa4499"),
)
MARKERS = "osD^vPX<>ph"
MOST_PANELS = 12
OURS = ("rnnp", "sieve")


@dataclass(frozen=True)
class Drawing:
    name: str
    caption: str
    figure: Figure

    def picture(self, name: str) -> Picture:
        canvas, png, pdf = FigureCanvasAgg(self.figure), io.BytesIO(), io.BytesIO()
        canvas.draw()
        pixels = Image.frombuffer("RGBA", canvas.get_width_height(), bytes(canvas.buffer_rgba()))
        pixels.convert("RGB").save(png, "png", dpi=(self.figure.dpi,) * 2, compress_level=3)
        self.figure.set_layout_engine(None)  # The layout costs more than a draw, and is done.
        self.figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
        return Picture(
            name, self.caption, png.getvalue(), pdf.getvalue(), self.figure.get_figwidth()
        )


def pages(panels: list[Any], size: int = MOST_PANELS) -> Iterator[list[Any]]:
    """Split panels among figures that each fit a printed page."""
    return (panels[start : start + size] for start in range(0, len(panels), size))


def new_grid(
    titles: Sequence[str],
    size: tuple[float, float] = (2.2, 1.9),
    margin: tuple[float, float] = (0.4, 0.4),
    columns: int | None = None,
    **sharing: Any,
) -> tuple[Figure, list[Axes]]:
    """A panel for each title. `size` is one panel's in inches, and `margin` is added once."""
    columns = min(len(titles), columns or (2 if len(titles) == 4 else 3))
    rows = math.ceil(len(titles) / columns)
    scale = 1.35 if len(titles) == 1 else 1
    width, height = size[0] * scale, size[1]
    figure = Figure((columns * width + margin[0], rows * height + margin[1]))
    figure.set_layout_engine("constrained", h_pad=0.07, w_pad=0.06)
    axes = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
    for spare in axes[len(titles) :]:
        spare.remove()
    for panel, title in zip(axes, titles, strict=False):
        panel.set_title(textwrap.fill(title, int(14 * width)))
    return figure, axes[: len(titles)]


def add_legend(figure: Figure, entries: dict[str, Any]) -> None:
    """One legend under all the panels. The figure grows to hold it."""
    entry_inches = 0.55 + 0.065 * max(map(len, entries))
    fitting = max(1, int(figure.get_figwidth() / entry_inches))
    rows = math.ceil(len(entries) / fitting)
    figure.set_figheight(figure.get_figheight() + 0.17 * rows)
    columns = math.ceil(len(entries) / rows)
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=columns)


def tester_style(study: Study, job: Job) -> dict[str, Any]:
    """A tester's colour and marker, the same in all of a study's figures."""
    if job.tester == BASELINE:
        return {"color": GREY, "marker": "o"}
    if job.result.uses_truth:
        return {"color": "black", "marker": "*"}
    rivals = {other.tester for other in study.jobs if not other.result.uses_truth} - {BASELINE}
    others = [name for name in study.swept if name in rivals]
    return nth_style(sorted(others, key=sort_key).index(job.tester))


def sort_key(tester: str) -> int:
    """A sort key that gives this project's own testers the first colours and places."""
    return OURS.index(tester) if tester in OURS else len(OURS)


def nth_style(index: int) -> dict[str, Any]:
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)]}


def hold_settings(study: Study, jobs: list[Job], free: Sequence[str] = ()) -> tuple[list[Job], str]:
    """Keep one value of each swept setting that is not `free`, and say which, for a caption.

    It is the value with most jobs, then the paper's, then the middle one: never the best one.
    """
    kept, phrases = [], []
    for own in study.group(jobs, ["tester"]):
        held = [key for key in study.swept[own[0].tester] if key not in free]
        for key in held:
            groups = study.group(own, [key])
            largest = [group for group in groups if len(group) == max(map(len, groups))]
            papers = [group for group in largest if _is_papers(group[0], key)]
            own = papers[-1] if papers else largest[(len(largest) - 1) // 2]
        kept += own
        phrases.append(study.label(own[0], held))
    held_at = "; ".join(unique(filter(None, phrases)))
    return kept, f" Held at {held_at}." if held_at else ""


def label_left(panel: Axes, label: str) -> None:
    """Label the y axis of a panel that is first in its row."""
    if is_first_in_row(panel):
        panel.set_ylabel(label)


def is_first_in_row(panel: Axes) -> bool:
    place = panel.get_subplotspec()
    return place is not None and place.is_first_col()


def without(keys: Sequence[str], *dropped: str) -> list[str]:
    return [key for key in keys if key not in dropped]


def _is_papers(job: Job, key: str) -> bool:
    return job.settings.get(key) in paper_settings(job.settings["shots"]).get(key, ())

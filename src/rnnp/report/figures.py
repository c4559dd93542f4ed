"""A study's figures. Each kind draws itself only if the study has something for it to show."""

import warnings
from collections import Counter

import matplotlib.style

from rnnp.report import comparisons, curves, refinement
from rnnp.report.documents import Picture
from rnnp.report.plotting import STYLE
from rnnp.report.study import Study

KINDS = (
    curves.episode_curves,
    curves.setting_curves,
    curves.heat_maps,
    comparisons.gain_plots,
    comparisons.critical_difference_diagrams,
    refinement.support_labels,
    refinement.moving_prototypes,
)


def study_pictures(study: Study, prefix: str) -> list[Picture]:
    pictures: list[Picture] = []
    counts: Counter[str] = Counter()
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        # Such a character shows as a box in a figure, and as itself in the tables.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        for kind in KINDS:
            for drawing in kind(study):
                counts[drawing.name] += 1
                suffix = f"_{counts[drawing.name]}" if counts[drawing.name] > 1 else ""
                pictures.append(drawing.picture(prefix + drawing.name + suffix))
    return pictures

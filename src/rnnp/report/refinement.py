"""What refinement does inside an episode: the paper's Figures 5 and 1."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from rnnp import results
from rnnp.report import plotting
from rnnp.report.jobs import BASELINE, Job
from rnnp.report.plotting import Drawing
from rnnp.report.study import Study

EPISODES_SHOWN = 4
MOST_METHODS = 3


def support_labels(study: Study) -> Iterator[Drawing]:
    viewing = [job for job in study.jobs if job.result.support_accuracy is not None]
    jobs, held = _at_most_noise(study, viewing)
    if len(study.group(jobs, study.method_keys)) > MOST_METHODS:
        testers = {jobs[0].tester, *plotting.OURS}
        jobs = [job for job in jobs if job.tester in testers]
    method_keys = plotting.without(study.method_keys, *study.setting_keys)
    for page in plotting.pages(study.group(jobs, study.condition_keys)):
        titles = [study.label(own[0], study.condition_keys) for own in page]
        figure, axes = plotting.new_grid(titles, sharey=True)
        legend = {}
        for panel, own in zip(axes, page, strict=True):
            bars = {"as given": (100 * (1 - own[0].episodes["noise"]), "#b5b5b5")}
            for job in own:
                colour = plotting.tester_style(study, job)["color"]
                if "normalize" in method_keys and job.settings["normalize"]:
                    colour += "88"  # The same colour, paler.
                name = f"after {study.label(job, method_keys)}"
                bars[name] = job.episodes["support_accuracy"], colour
            shown = min(EPISODES_SHOWN, own[0].result.episodes)
            places, width = np.array([*range(shown), shown + 0.4]), 0.8 / len(bars)
            for index, (name, (right, colour)) in enumerate(bars.items()):
                x = places + (index - (len(bars) - 1) / 2) * width
                legend[name] = panel.bar(x, [*right[:shown], right.mean()], width, color=colour)
            panel.set_xticks(places, [*map(str, range(1, shown + 1)), "mean"])
            panel.set(xlabel="episode", ylim=(0, 100))
            panel.yaxis.set_major_locator(MaxNLocator(5))
            panel.grid(axis="y")
            plotting.label_left(panel, "right support labels (%)")
        plotting.add_legend(figure, legend)
        caption = (
            "Supports with a right label, before and after refinement, at the highest noise "
            f"tested: in the first episodes, and the mean of all.{held}"
        )
        yield Drawing("support_labels", caption, figure)


def moving_prototypes(study: Study) -> Iterator[Drawing]:
    recorded = [job for job in study.jobs if (job.folder / results.EXAMPLE).exists()]
    job = next((job for job in _at_most_noise(study, recorded)[0] if job.example), None)
    if job is None or (example := job.example) is None:
        return
    given, truth = example["given"], example["truth"]
    support, paths, targets = project(example["support"], truth, example["prototypes"])
    colours = np.array([plotting.nth_style(index)["color"] for index in range(paths.shape[1])])
    fills = np.where(truth < 0, "white", colours[truth])

    titles = ["as given", f"after {len(paths) - 1} iteration{'s' * (len(paths) != 2)}"]
    figure, axes = plotting.new_grid(titles, (3.3, 2.8), (0.1, 0.1), sharex=True, sharey=True)
    for panel, step in zip(axes, (0, -1), strict=True):
        _scatter(panel, support, s=34, c=fills, edgecolors=colours[given], linewidths=1.4)
        _scatter(panel, targets, s=45, c=colours[np.unique(truth[truth >= 0])], marker="x")
        _scatter(panel, paths[step], s=150, c=colours, marker="*", ec="black", lw=0.6, zorder=3)
        panel.set(xticks=[], yticks=[])
        panel.spines[:].set(visible=True, color="#bbbbbb")
    for path, colour in zip(paths.swapaxes(0, 1), colours, strict=True):
        axes[1].plot(*path.T, color=colour, marker=".", linewidth=1.2)

    def key(marker: str, size: float, face: str, edge: str, line: str = "") -> Line2D:
        return Line2D([], [], marker=marker, ms=size, mfc=face, mec=edge, color=edge, ls=line)

    legend = {
        "support": key("o", 6, colours[0], colours[0]),
        "wrong label": key("o", 6, colours[0], plotting.COLOURS[1]),
        "true mean": key("x", 6, plotting.GREY, plotting.GREY),
        "prototype": key("*", 10, plotting.GREY, "black"),
        "its path": key(".", 4, plotting.GREY, plotting.GREY, "-"),
    }
    legend["wrong label"].set_markeredgewidth(1.5)
    plotting.add_legend(figure, legend)
    caption = (
        f"The prototypes of the first episode ({study.label(job, study.keys)}), in the plane that "
        "best spreads its true class means. A support is filled with the colour of its true "
        "class, or white if it has none here, and ringed with that of its given label."
    )
    yield Drawing("prototypes", caption, figure)


def project(support: np.ndarray, truth: np.ndarray, paths: np.ndarray) -> list[np.ndarray]:
    """Supports [S, D], paths [steps, ways, D] and true class means, on those means' main plane."""
    means = np.stack([support[truth == label].mean(0) for label in np.unique(truth[truth >= 0])])
    centre = means.mean(0)
    # Two means span only a line: a trace of the supports' own spread gives the second axis.
    spread = np.concatenate([means - centre, 1e-3 * (support - centre)])
    axes = np.linalg.svd(spread, full_matrices=False)[2][:2]
    axes = np.pad(axes, [(0, 2 - len(axes)), (0, 0)])
    return [(points - centre) @ axes.T for points in (support, paths, means)]


def _scatter(panel: Axes, points: np.ndarray, **style: Any) -> None:
    panel.scatter(points[:, 0], points[:, 1], **style)


def _at_most_noise(study: Study, jobs: list[Job]) -> tuple[list[Job], str]:
    """The refining testers' noisy jobs at the highest rate, the paper's tester first."""
    noisy = [
        job
        for job in jobs
        if job.result.noise_realised and job.tester != BASELINE and not job.result.uses_truth
    ]
    most = max((job.settings["noise"] for job in noisy), default=0)
    kept, held = plotting.hold_settings(study, [j for j in noisy if j.settings["noise"] == most])
    return sorted(kept, key=lambda job: plotting.sort_key(job.tester)), held

"""Methods against each other on the same episodes: paired gains and critical differences."""

import math
from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from rnnp.report import plotting, statistics
from rnnp.report.jobs import BASELINE, Job
from rnnp.report.plotting import Drawing
from rnnp.report.study import Study

ROW_INCHES = 0.16
MOST_ROWS = 26
RANK_AXIS_INCHES = 1.4
RULE: dict = {"color": "#ececec", "linewidth": 0.6, "zorder": 0}


def gain_plots(study: Study) -> Iterator[Drawing]:
    """Methods down and a panel per condition; a lone method has its conditions down instead."""
    jobs, held = [job for job in study.jobs if not job.is_baseline], ""
    if not jobs:
        return
    if len(study.group(jobs, study.method_keys)) > MOST_ROWS:
        jobs, held = plotting.hold_settings(study, jobs, study.setting_keys[:1])
    down, across = study.method_keys, study.condition_keys
    if across and len(study.group(jobs, down)) == 1:
        down, across = across, down
    names = [study.label(own[0], down) for own in study.group(jobs, down)]
    size = (1.9, 0.55 + ROW_INCHES * len(names))
    for page in plotting.pages(study.group(jobs, across), 3 * max(1, int(9 / size[1]))):
        titles = [study.label(own[0], across) for own in page]
        margin = (0.2 + 0.065 * max(map(len, names)), 0.2)
        figure, axes = plotting.new_grid(titles, size, margin, sharex=True)
        for panel, own in zip(axes, page, strict=True):
            _draw_gains(panel, study, {job: names.index(study.label(job, down)) for job in own})
            first = plotting.is_first_in_row(panel)
            panel.set_yticks(range(len(names)) if first else [], names if first else [])
            panel.hlines(range(len(names)), 0, 1, transform=panel.get_yaxis_transform(), **RULE)
            panel.set_ylim(len(names) - 0.4, -0.6)
        caption = (
            "Paired gain over NNP, with its 95% interval. A filled mark differs from zero at "
            f"p < {statistics.LEVEL}, after Holm's correction.{held}"
        )
        yield Drawing("gains", caption, figure)


def critical_difference_diagrams(study: Study) -> Iterator[Drawing]:
    """The paper's Figure 6, for each condition."""
    # A ranking of settings names a best one, which is for validation classes to do. A grid of
    # settings has its heat map instead.
    rivals = [
        job
        for job in study.jobs
        if not job.result.uses_truth
        and job.result.episodes > 1
        and len(study.swept[job.tester]) <= (1 if job.on_validation else 0)
    ]
    panels = []
    for own in study.group(rivals, study.condition_keys):
        scores = {study.label(job, study.method_keys): job.episodes["accuracy"] for job in own}
        if not any(job.is_baseline for job in own):
            name = f"plain {BASELINE}" if BASELINE in scores else BASELINE
            scores[name] = own[0].episodes["baseline_accuracy"]
        if len(scores) > 1:
            panels.append((study.label(own[0], study.condition_keys), scores))
    if not panels:
        return
    rows = math.ceil(max(len(scores) for _, scores in panels) / 2)
    name_inches = 0.45 + 0.06 * max(5, *(len(name) for _, scores in panels for name in scores))
    size = (RANK_AXIS_INCHES + 2 * name_inches, 0.9 + ROW_INCHES * rows)
    columns = max(1, int(8.2 / size[0]))
    for page in plotting.pages(panels, min(plotting.MOST_PANELS, columns * int(10 / size[1]) or 1)):
        figure, axes = plotting.new_grid([title for title, _ in page], size, (0, 0), columns)
        for panel, (_, scores) in zip(axes, page, strict=True):
            _draw_ranks(panel, scores, rows, name_inches / RANK_AXIS_INCHES)
        caption = (
            "Mean rank over episodes; 1 is best. A bar joins methods that are closer than "
            f"Nemenyi's critical difference (CD) at the {statistics.LEVEL} level, or all of them "
            f"if Friedman's test (p) finds no difference."
        )
        yield Drawing("critical_difference", caption, figure)


def _draw_gains(panel: Axes, study: Study, rows: dict[Job, int]) -> None:
    y = list(rows.values())
    gains = np.array([job.result.gain for job in rows])
    ci95 = np.array([job.result.gain_ci95 or 0 for job in rows])
    colours = [plotting.tester_style(study, job)["color"] for job in rows]
    fills = [
        colour if study.p_values.get(job, 1) < statistics.LEVEL else "white"
        for job, colour in zip(rows, colours, strict=True)
    ]
    panel.axvline(0, color=plotting.GREY, linewidth=0.8)
    panel.hlines(y, gains - ci95, gains + ci95, colors=colours, linewidth=1.2)
    panel.scatter(gains, y, 13, facecolors=fills, edgecolors=colours, linewidths=0.9, zorder=3)
    panel.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    panel.set_xlabel("gain over NNP (points)")
    panel.tick_params(axis="x", labelbottom=True)
    panel.tick_params(axis="y", length=0)
    panel.spines["left"].set_visible(False)


def _draw_ranks(panel: Axes, scores: dict[str, np.ndarray], rows: int, margin: float) -> None:
    """The axis of ranks spans 0 to 1, with `margin` on each side for names. Rows are 1 apart."""
    ranks = statistics.rank(np.stack(list(scores.values())))
    count, episodes = ranks.shape
    order = np.argsort(ranks.mean(1), kind="stable")
    means, names = ranks.mean(1)[order], np.array(list(scores))[order]
    difference = statistics.critical_difference(count, episodes)
    p_value = statistics.friedman_p_value(ranks)
    joined = statistics.cliques(means, difference)
    if p_value >= statistics.LEVEL:
        joined = [(0, count - 1)]

    low, high = min(math.floor(means[0]), count - 1), math.ceil(means[-1])
    high = max(high, low + 1)
    if high - low < difference:
        low, high = 1, max(count, 1 + math.ceil(difference))
    places = (means - low) / (high - low)
    ticks = np.arange(low, high + 1, math.ceil((high - low) / 6))
    panel.hlines(0, 0, 1, color="black", linewidth=0.7)
    panel.vlines((ticks - low) / (high - low), -0.25, 0, color="black", linewidth=0.7)
    for tick in ticks:
        panel.text((tick - low) / (high - low), -0.4, str(tick), ha="center", size=7)
    for index, (name, mean, x) in enumerate(zip(names, means, places, strict=True)):
        left = index < count / 2
        y, edge = 1.7 + (index if left else count - 1 - index), -0.04 if left else 1.04
        panel.plot([x, x, edge], [0, y, y], color=plotting.GREY, linewidth=0.6)
        text = f"{name}  {mean:.2f} " if left else f" {mean:.2f}  {name}"
        panel.text(edge, y, text, ha="right" if left else "left", va="center", size=7.5)
    for index, (first, last) in enumerate(joined):
        y = 0.3 + 1.1 * index / max(len(joined), 3)
        panel.plot(places[[first, last]], [y, y], "o-", color=plotting.COLOURS[1], lw=1.6, ms=2.4)
    p_text = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"
    length = difference / (high - low)
    panel.plot([0, length], [-1.6, -1.6], color="black", linewidth=0.8, marker="|")
    panel.text(-0.05, -1.6, f"CD = {difference:.3f}", ha="right", va="center", size=7)
    panel.text(1.05, -1.6, p_text, va="center", size=7)
    panel.set(xlim=(-margin, 1 + margin), ylim=(rows + 1.4, -2.0))
    panel.set_axis_off()

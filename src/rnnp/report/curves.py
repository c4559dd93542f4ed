"""Accuracy against whatever was swept: curves with interval bands, and heat maps."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from rnnp.errors import is_number
from rnnp.report import plotting
from rnnp.report.jobs import Job
from rnnp.report.plotting import Drawing, without
from rnnp.report.study import Study, short, unique

BANDS = "Bands are 95% intervals over episodes."
AXIS_LABELS = {"noise": "wrong support labels (%)"}


def episode_curves(study: Study) -> Iterator[Drawing]:
    """A figure each for noise, shots and ways: a line per method, a panel per other condition."""
    jobs, held = plotting.hold_settings(study, study.jobs)
    swept = [key for key in ("noise", "shots", "ways") if key in study.episode_keys]
    for key in swept:
        first = key == "noise" or (key == swept[0] and not study.setting_keys)
        if not first and len(study.group(jobs, [key])) < 3:
            continue  # Another figure has these two values as its panels.
        others = without(study.condition_keys, key)
        panels = [
            (study.label(own[0], others), own + _clean_start(study, jobs, own, key))
            for own in study.group(jobs, others)
        ]
        panels = [(title, own) for title, own in panels if len(study.group(own, [key])) > 1]
        for page in plotting.pages(panels):
            size = (2.2, 1.9) if len(page) > 1 else (3.0, 2.5)
            figure, axes = plotting.new_grid([title for title, _ in page], size, sharey=True)
            legend: dict[str, Any] = {}
            for panel, (_, own) in zip(axes, page, strict=True):
                legend |= _draw_panel(panel, study, own, key)
            _label_accuracy(axes)
            plotting.add_legend(figure, legend)
            what = "the share of wrong support labels" if key == "noise" else key
            yield Drawing(f"accuracy_by_{key}", f"Accuracy against {what}. {BANDS}{held}", figure)


def setting_curves(study: Study) -> Iterator[Drawing]:
    """A panel for each swept setting under each condition, as in the paper's Figures 2 to 4."""
    panels, held = [], ""
    for key in study.setting_keys:
        swept = [job for job in study.jobs if key in study.swept[job.tester]]
        panels += [
            (own, key)
            for own in study.group(
                plotting.hold_settings(study, swept, [key])[0], study.condition_keys
            )
        ]
    if len(study.setting_keys) > 1:
        held = plotting.hold_settings(study, study.jobs)[1].replace("Held at", "Other settings are")
    labels = unique(study.label(job, study.condition_keys) for job in study.jobs)
    panels.sort(key=lambda each: labels.index(study.label(each[0][0], study.condition_keys)))
    columns = len(study.setting_keys) if len(study.setting_keys) in (2, 3, 4) else None
    for page in plotting.pages(panels):
        titles = [study.label(own[0], study.condition_keys) for own, _ in page]
        figure, axes = plotting.new_grid(
            titles, columns=columns, sharey="row" if columns else False
        )
        legend: dict[str, Any] = {}
        for panel, (own, key) in zip(axes, page, strict=True):
            legend |= _draw_panel(panel, study, own, key)
        _label_accuracy(axes)
        plotting.add_legend(figure, legend)
        caption = f"Accuracy against each swept setting. {BANDS}"
        yield Drawing("accuracy_by_setting", caption + held, figure)


def heat_maps(study: Study) -> Iterator[Drawing]:
    """A tester's first two swept settings. A lone tester's may be ways, shots or noise."""
    spare = [key for key in ("ways", "shots", "noise") if key in study.episode_keys]
    for tester, settings in study.swept.items():
        keys = [*settings, *(spare if len(study.swept) == 1 else [])]
        if len(keys) < 2:
            continue
        across, down = keys[:2]
        jobs = [job for job in study.jobs if job.tester == tester]
        others = without(study.keys, across, down, "tester")
        for page in plotting.pages(study.group(jobs, others)):
            columns, rows = (_levels(study, jobs, key) for key in (across, down))
            size = (max(2.0, 0.6 + 0.36 * len(columns)), 0.7 + 0.25 * len(rows))
            titles = [study.label(own[0], others) for own in page]
            across_page = 2 if len(page) == 4 else max(1, int(7.3 / size[0]))
            figure, axes = plotting.new_grid(titles, size, (0.1, 0.1), across_page)
            for panel, own in zip(axes, page, strict=True):
                values = np.full((len(rows), len(columns)), np.nan)
                for job in own:
                    cell = rows.index(study.text(job, down)), columns.index(study.text(job, across))
                    values[cell] = job.result.accuracy
                _draw_heat_map(panel, values)
                panel.set_xticks(np.arange(len(columns)) + 0.5, columns)
                panel.set_yticks(np.arange(len(rows)) + 0.5, rows)
                panel.set(xlabel=short(across), ylabel=short(down))
            caption = (
                f"Accuracy (%) of {tester} against {short(across)} and {short(down)}. "
                "Darker is higher, on each panel's own scale; the tables give the intervals."
            )
            yield Drawing("heat_map", caption, figure)


def _clean_start(study: Study, jobs: list[Job], panel: list[Job], key: str) -> list[Job]:
    """At no noise all noise models are one, so a panel with no clean job borrows another's."""
    if key != "noise" or any(not job.settings["noise"] for job in panel):
        return []
    setup = study.label(panel[0], shared := without(study.condition_keys, "noise", "corruption"))
    clean = [
        job
        for job in jobs
        if not job.settings["noise"]
        and not job.result.uses_given_labels
        and study.label(job, shared) == setup
    ]
    return study.group(clean, ["corruption"])[0] if clean else []


def _draw_panel(panel: Axes, study: Study, jobs: list[Job], key: str) -> dict[str, Any]:
    """Draw a line for each method, and return the lines by name."""
    numbers = {job: _number(job, key) for job in jobs}
    numeric = all(map(is_number, numbers.values()))
    levels = _levels(study, jobs, key)
    places = numbers if numeric else {job: levels.index(study.text(job, key)) for job in jobs}
    lines = {}
    method_keys = without(study.method_keys, *study.setting_keys)
    for own in study.group(jobs, method_keys):
        own.sort(key=places.__getitem__)
        x, y = [places[job] for job in own], np.array([job.result.accuracy for job in own])
        ci95 = np.array([job.result.ci95 or 0 for job in own])
        style = plotting.tester_style(study, own[0])
        dashes = ":" if own[0].result.uses_truth else "-"
        if "normalize" in method_keys and own[0].settings["normalize"]:
            dashes = "--"
        if numeric and len(own) > 1:
            panel.fill_between(x, y - ci95, y + ci95, color=style["color"], alpha=0.13, linewidth=0)
        else:
            panel.vlines(x, y - ci95, y + ci95, color=style["color"], alpha=0.35, linewidth=4)
        [line] = panel.plot(x, y, linestyle=dashes if numeric else "", **style)
        lines[study.label(own[0], method_keys)] = line

    ticks = sorted(set(places.values()))
    if not any(job.is_baseline for job in jobs):
        baselines = {places[job]: job.result.baseline_accuracy for job in jobs}
        y = np.array([baselines[tick] for tick in ticks])
        [lines["plain nnp"]] = panel.plot(ticks, y, "-.", color=plotting.GREY, linewidth=1)
    if not numeric:
        panel.set_xticks(ticks, levels)
        panel.set_xlim(-0.5, len(ticks) - 0.5)
    elif len(ticks) <= 10:
        if ticks[0] > 0 and ticks[-1] > 20 * ticks[0]:
            panel.set_xscale("log")
            panel.minorticks_off()
        panel.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    panel.set_xlabel(AXIS_LABELS.get(key, short(key)))
    return lines


def _label_accuracy(axes: list[Axes]) -> None:
    for panel in axes:
        panel.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        panel.grid(axis="y")
        plotting.label_left(panel, "accuracy (%)")


def _draw_heat_map(panel: Axes, values: np.ndarray) -> None:
    low, high = np.nanmin(values), np.nanmax(values)
    shades = (values - low) / (high - low or 1)
    panel.pcolormesh(shades, cmap="Blues", vmin=-0.1, vmax=1.1, edgecolor="white", linewidth=1)
    for row, column in np.argwhere(np.isfinite(values)):
        colour = "white" if shades[row, column] > 0.6 else "black"
        text = f"{values[row, column]:.1f}"
        panel.text(column + 0.5, row + 0.5, text, ha="center", va="center", size=7, color=colour)
    panel.spines[:].set_visible(False)
    panel.tick_params(length=0)


def _levels(study: Study, jobs: list[Job], key: str) -> list[str]:
    return unique(study.text(job, key) for job in study.sort(jobs, [key]))


def _number(job: Job, key: str) -> Any:
    value = job.settings.get(key)
    if key == "tester.beta" and value is None:
        return job.settings["shots"] - 1
    return 100 * job.settings[key] if key == "noise" else value

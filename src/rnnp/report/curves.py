"""Accuracy against whatever was swept: curves with interval bands, and heat maps."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from rnnp.errors import is_number
from rnnp.report import plotting
from rnnp.report.entries import Entry, unique
from rnnp.report.jobs import EPISODE_SIZES
from rnnp.report.plotting import DASHES, PALE, Drawing, Grid
from rnnp.report.standings import Standings
from rnnp.report.statistics import estimate
from rnnp.report.study import Study, short, without

BANDS = "Bands are 95% intervals over episodes."
AXIS_LABELS = {"noise": "wrong support labels (%)"}
OTHERS, BEST = "the other testers", "the best setting"
BEST_MARK: dict[str, Any] = {"facecolor": "none", "edgecolor": "#d55e00", "linewidth": 1.5}
ALONE = (3.6, 2.2)  # A figure's only panel gets this size, in inches.


def episode_curves(standings: Standings) -> Iterator[Drawing]:
    """Draw accuracy against the noise and each size of the episodes, with a line per method."""
    study = standings.study
    entries, styles = study.entries, plotting.styles(standings)
    families = [study.rows(own) for own in study.group(entries, study.family_keys)]
    if sum(map(len, families)) > plotting.MOST_LINES or any(own[len(DASHES) :] for own in families):
        entries = standings.held(entries)
    else:  # A tester's settings share its colour, and differ in their dashes.
        for row, dashes in (pair for own in families for pair in zip(own, DASHES, strict=False)):
            styles |= {entry: styles[entry] | {"ls": dashes} for entry in row}
    swept = [key for key in ("noise", "shots", "ways", "queries") if key in study.episode_keys]
    for key in swept:
        first = key == "noise" or (key == swept[0] and not study.tuned_keys)
        if not first and len(study.group(entries, [key])) < 3:
            continue  # Two values make no curve, and another figure has a panel for each.
        others = without(study.condition_keys, key)
        panels = [
            (study.label(own[0], others), own + _clean_start(study, entries, own, key))
            for own in study.group(entries, others)
        ]
        panels = [(title, own) for title, own in panels if len(study.group(own, [key])) > 1]
        for page in plotting.pages(panels):
            grid = _grid([title for title, _ in page], sharey=True)
            for panel, (_, own) in zip(grid.panels, page, strict=True):
                grid.legend |= _draw_panel(panel, study, own, key, study.method_keys, styles)
            what = "the share of wrong support labels" if key == "noise" else key
            note = "The tables give the intervals." if OTHERS in grid.legend else BANDS
            note += plotting.omissions(standings, entries, study.entries)
            yield grid.finish(f"accuracy_by_{key}", f"Accuracy against {what}. {note}")


def setting_curves(standings: Standings) -> Iterator[Drawing]:
    """Draw a panel for each swept setting and condition, as in the paper's Figures 2 to 4."""
    study, panels = standings.study, []
    for condition in study.conditions(study.entries):
        for key in study.tuned_keys:
            families = study.group(standings.held(condition, [key]), study.family_keys)
            if own := [entry for family in families if len(family) > 1 for entry in family]:
                # The settings that all lines share go in the title, and the rest in the legend.
                others = without(study.tuned_keys, key)
                shared = [other for other in others if len(study.group(own, [other])) == 1]
                title = study.label(own[0], [*study.condition_keys, *shared])
                panels.append((title, own, key, without(study.method_keys, key, *shared)))
    count, styles = len({key for _, _, key, _ in panels}), plotting.styles(standings)
    tuned = [entry for entry in study.entries if {*study.swept[entry.tester]} & {*study.tuned_keys}]
    best = standings.held(tuned) if study.on_validation else []
    columns = count if count in (2, 3, 4) else None
    for page in plotting.pages(panels):
        grid = _grid([title for title, *_ in page], columns, sharey="row" if columns else False)
        for panel, (_, own, key, named) in zip(grid.panels, page, strict=True):
            grid.legend |= _draw_panel(panel, study, own, key, named, styles, best)
        note = plotting.omissions(standings, (e for _, own, *_ in panels for e in own), tuned)
        caption = f"Accuracy against each swept setting. {BANDS}{note}"
        yield grid.finish("accuracy_by_setting", caption)


def heat_maps(standings: Standings) -> Iterator[Drawing]:
    """Map accuracy over two swept settings. If only one tester ran, sizes and noise count too."""
    study = standings.study
    spare = [key for key in (*EPISODE_SIZES, "noise") if key in study.episode_keys]
    for tester, settings in study.swept.items():
        tuned = without(settings, "tester.weights")
        keys = tuned + (spare if len(study.swept) == 1 else [])
        if len(keys) < 2:
            continue
        across, down = keys[:2]
        entries = [entry for entry in study.entries if entry.tester == tester]
        others = without(study.keys, across, down, "tester")
        best = standings.held(entries) if study.on_validation and tuned else []
        # Skip a map that would be mostly empty, as after a search or sweeps of one setting each.
        panels = [own for own in study.group(entries, others) if _is_a_map(study, own, keys[:2])]
        drawn = [entry for own in panels for entry in own]
        columns, rows = (_levels(study, drawn, key) for key in (across, down))
        size = (max(1.4, 0.36 * len(columns)), max(0.7, 0.24 * len(rows)))
        accuracies = [entry.accuracy.value for entry in drawn] or [0]
        scale = Normalize(min(accuracies), max(accuracies))
        for page in plotting.pages(panels):
            across_page = 2 if len(page) == 4 else max(1, int(6.6 / (size[0] + 0.5)))
            grid = Grid([study.label(own[0], others) for own in page], size, across_page)
            for panel, own in zip(grid.panels, page, strict=True):
                values = np.full((len(rows), len(columns)), np.nan)
                for entry in own:
                    x = columns.index(study.text(entry, across))
                    y = rows.index(study.text(entry, down))
                    values[y, x] = entry.accuracy.value
                    if entry in best:
                        frame = Rectangle((x, y), 1, 1, zorder=3, clip_on=False, **BEST_MARK)
                        grid.legend[BEST] = panel.add_patch(frame)
                plotting.draw_cells(panel, values, rows, ".1f", cmap="YlGnBu", norm=scale)
                plotting.set_ticks(panel, [*np.arange(len(columns)) + 0.5], columns, skip=False)
                panel.set(xlabel=short(across), ylabel=short(down))
            grid.add_scale("accuracy (%)")
            caption = (
                f"Accuracy of {study.names[tester]} against {short(across)} and {short(down)}, on "
                "one scale for all panels. The tables give the intervals."
            )
            yield grid.finish("heat_map", caption)


def _is_a_map(study: Study, entries: list[Entry], keys: Sequence[str]) -> bool:
    columns, rows = (len(study.group(entries, [key])) for key in keys)
    return min(columns, rows) > 1 and 2 * len(entries) > columns * rows


def _clean_start(study: Study, entries: list[Entry], panel: list[Entry], key: str) -> list[Entry]:
    """Fill a panel's missing point at 0% noise from another noise model, as all agree there."""
    if key != "noise" or any(not entry.settings["noise"] for entry in panel):
        return []
    shared = [key for key in study.condition_keys if not key.startswith(("noise", "corruption"))]
    clean = [
        entry
        for entry in entries
        if not entry.settings["noise"]
        and not entry.result.uses_given_labels
        and study.label(entry, shared) == study.label(panel[0], shared)
    ]
    return study.group(clean, without(study.condition_keys, *shared))[0] if clean else []


def _grid(titles: list[str], columns: int | None = None, **sharing: Any) -> Grid:
    grid = Grid(titles, ALONE) if len(titles) == 1 else Grid(titles, columns=columns, **sharing)
    for panel in grid.panels:
        panel.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        panel.grid(axis="y")
    for panel in grid.leftmost:
        panel.set_ylabel("accuracy (%)")
    return grid


def _draw_panel(
    panel: Axes,
    study: Study,
    entries: list[Entry],
    key: str,
    named: list[str],
    styles: dict[Entry, dict[str, Any]],
    best: Sequence[Entry] = (),
) -> dict[str, Any]:
    """Draw a line for each value of the `named` keys, ring the `best`, and return the legend."""
    places = {entry: _number(entry, key) for entry in entries}
    numeric = all(map(is_number, places.values()))
    levels = _levels(study, entries, key)
    if not numeric:
        places = {entry: levels.index(study.text(entry, key)) for entry in entries}
    is_crowded = any(styles[entry]["color"] == PALE for entry in entries)
    lines = {}
    others: dict[str, Any] = {}
    methods = study.group(entries, named)
    for index, own in enumerate(methods):
        own.sort(key=places.__getitem__)
        aside = 0 if numeric else 0.6 * ((index + 0.5) / len(methods) - 0.5)
        x = [places[entry] + aside for entry in own]
        y = np.array([entry.accuracy.value for entry in own])
        ci95 = np.array([entry.accuracy.ci95 or 0 for entry in own])
        style: dict = styles[own[0]] | ({} if numeric else {"ls": ""})
        style |= {"lw": 0.9, "ms": 2.6} if is_crowded else {}
        for n in (n for n, entry in enumerate(own) if entry in best):
            others[BEST] = panel.scatter(x[n], y[n], s=70, zorder=3, **BEST_MARK)
        if style["color"] == PALE:
            style |= {"lw": 0.6, "zorder": 1, "marker": "" if numeric and len(own) > 1 else "_"}
            [others[OTHERS]] = panel.plot(x, y, **style)
            continue
        if not is_crowded and numeric and len(own) > 1:
            panel.fill_between(x, y - ci95, y + ci95, color=style["color"], alpha=0.13, linewidth=0)
        elif not is_crowded:
            panel.vlines(x, y - ci95, y + ci95, color=style["color"], alpha=0.35, linewidth=4)
        [lines[study.method(own[0], named)]] = panel.plot(x, y, **style)

    ticks = sorted(set(places.values()))
    if not any(entry.is_plain_nnp for entry in entries) and not is_crowded:
        nnp = {places[e]: estimate(e.scores("baseline_accuracy")).value for e in entries}
        y = np.array([nnp[tick] for tick in ticks])
        [lines["plain NNP"]] = panel.plot(ticks, y, "-.", color=plotting.GREY, linewidth=1)
    if not numeric:
        panel.set_xlim(-0.5, len(ticks) - 0.5)
    elif ticks[0] > 0 and ticks[-1] > 20 * ticks[0]:
        panel.set_xscale("log")
        panel.minorticks_off()
    labels = [f"{tick:.6g}" for tick in ticks] if numeric else levels
    plotting.set_ticks(panel, ticks, labels, skip=numeric)
    panel.set_xlabel(AXIS_LABELS.get(key, short(key)))
    return lines | others


def _levels(study: Study, entries: list[Entry], key: str) -> list[str]:
    return unique(study.text(entry, key) for entry in study.sort(entries, [key]))


def _number(entry: Entry, key: str) -> Any:
    value, shots = entry.settings.get(key), entry.settings["shots"]
    if key == "tester.beta" and value is None and is_number(shots):
        return shots - 1
    return 100 * entry.settings[key] if key == "noise" else value

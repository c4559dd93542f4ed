"""Figures that compare methods on the same episodes: paired gains and critical differences."""

import math
from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from rnnp.report import plotting, statistics
from rnnp.report.cells import Number
from rnnp.report.entries import Entry
from rnnp.report.jobs import NNP
from rnnp.report.plotting import GREY, MOST_LINES, PALE, Drawing, Grid
from rnnp.report.standings import Standings

ROW_INCHES = 0.17
MOST_ROWS, MOST_COLUMNS = 40, 18
CLIQUE_ROWS = 0.35  # The height of a bar that joins methods, in rows of names.


def mean_gains(standings: Standings) -> Iterator[Drawing]:
    """Rank many methods by their mean gain over the conditions that they share."""
    study, styles = standings.study, plotting.styles(standings)
    for contest in study.contests:
        paired = standings.gains.keys() & standings.shared(contest)
        conditions = len(study.conditions(paired))
        ranked = ([entry for entry in row if entry in paired] for row in standings.ranked(contest))
        full = [row for row in ranked if len(row) == conditions > 1]
        for rows in plotting.pages(full if len(full) > MOST_LINES else [], MOST_ROWS):
            grid = Grid([study.label(contest[0], study.contest_keys)], (3, ROW_INCHES * len(rows)))
            [panel] = grid.panels
            for y, row in enumerate(rows):
                gain, place = standings.gain(*row), panel.get_yaxis_transform()
                panel.barh(y, gain.value, 0.7, color=styles[row[0]]["color"], alpha=0.6)
                panel.errorbar(gain.value, y, xerr=gain.ci95, color="black", linewidth=0.8)
                panel.text(1.15, y, gain.figure, transform=place, ha="right", va="center_baseline")
            _frame_gains(panel, [study.method(row[0]) for row in rows], is_named=True)
            panel.locator_params("x", nbins=7)
            panel.set_xlabel(f"mean gain over {standings.baseline} (points)")
            caption = (
                f"Paired gain over {standings.baseline}, on average over {conditions} conditions, "
                "with its 95% interval over episodes. Methods that lack one of them are left out."
            )
            yield grid.finish("mean_gains", caption)


def gain_plots(standings: Standings) -> Iterator[Drawing]:
    """Draw every gain as a mark with its interval, or as a cell of a map if there are many."""
    study, entries = standings.study, list(standings.gains)
    methods, conditions = standings.ranked(entries), study.conditions(entries)
    if len(methods) > MOST_LINES and len(conditions) > 3:
        yield from _gain_maps(standings, entries)
        return
    # Each condition gets a panel, with a row per method. A lone method gets a row per condition.
    down = {study.method(own[0]): own for own in methods}
    across = [(study.label(own[0], study.condition_keys), own) for own in conditions]
    if len(methods) == 1 < len(conditions):
        down, across = dict(across), list(down.items())
    styles = plotting.styles(standings)
    for names in plotting.pages(list(down), MOST_ROWS):
        rows = {entry: y for y, name in enumerate(names) for entry in down[name]}
        size = (3.0 if len(across) == 1 else 1.7, ROW_INCHES * (len(names) + 0.4))
        for page in plotting.pages(across, 3 * max(1, int(8.5 / (size[1] + 0.7)))):
            grid = Grid([title for title, _ in page], size, sharex=True)
            for panel, (_, own) in zip(grid.panels, page, strict=True):
                for entry in (entry for entry in own if entry in rows):
                    _draw_gain(panel, standings.gain(entry), rows[entry], styles[entry]["color"])
                _frame_gains(panel, names, is_named=panel in grid.leftmost)
            for panel in grid.lowest:
                panel.set_xlabel("gain (points)")
            caption = (
                f"Paired gain over {standings.baseline}, with its 95% interval. A filled mark "
                f"differs from zero at p < {statistics.LEVEL}, after Holm's correction."
            )
            yield grid.finish("gains", caption)


def critical_difference_diagrams(standings: Standings) -> Iterator[Drawing]:
    """Draw the paper's Figure 6 for each condition, or for their mean if the methods are many."""
    study = standings.study
    rivals = [e for e in study.entries if not e.result.uses_truth and e.result.episodes > 1]
    entries = [entry for entry in rivals if entry in standings.contenders]
    entries = standings.held(entries) if len(study.rows(entries)) > MOST_ROWS else entries
    groups, keys = study.conditions(entries), study.condition_keys
    if averaged := len(study.rows(entries)) > MOST_LINES and len(groups) > 3:
        groups = [[*{*entries}.intersection(standings.shared(own))] for own in study.contests]
        keys = study.contest_keys
    panels = []
    shown: list[Entry] = []
    for own in groups:
        means = standings.means(own)
        scores = {study.method(entry): values for entry, values in means.items()}
        if means and not any(entry.tester == NNP for entry in means):
            nnp = [each[0].scores("baseline_accuracy").mean(0) for each in study.conditions(own)]
            scores["NNP"] = np.mean(nnp, 0)
        if len(scores) > 1:
            panels.append((study.label(own[0], keys), Ranks(scores)))
            shown += means
    if not panels:
        return
    longest = max(len(name) for _, ranks in panels for name in ranks.names)
    rows = max(ranks.height for _, ranks in panels)
    size = (3.0 if averaged or len(panels) == 1 else 1.4, ROW_INCHES * (rows + 2))
    columns = max(1, int(8 / (size[0] + 0.9 + 0.12 * longest)))
    for page in plotting.pages(panels, columns * max(1, int(9 / (size[1] + 0.4)))):
        grid = Grid([title for title, _ in page], size, columns)
        for panel, (_, ranks) in zip(grid.panels, page, strict=True):
            _draw_ranks(panel, ranks, rows)
        caption = (
            f"Mean rank over episodes{', each averaged over the conditions' * averaged}, where 1 "
            "is best. A bar joins methods that are closer than Nemenyi's critical difference (CD) "
            f"at the {statistics.LEVEL} level, or all of them if Friedman's test (p) finds no "
            f"difference.{plotting.omissions(standings, shown, rivals)}"
        )
        yield grid.finish("critical_difference", caption)


class Ranks:
    """The mean ranks of some methods, best first, and the `cliques` that no test can tell apart."""

    def __init__(self, scores: dict[str, np.ndarray]) -> None:
        ranks = statistics.rank(np.stack(list(scores.values())).round(4))
        order = np.argsort(ranks.mean(1), kind="stable")
        self.means, self.names = ranks.mean(1)[order], [list(scores)[index] for index in order]
        self.difference = statistics.critical_difference(*ranks.shape)
        self.p_value = statistics.friedman_p_value(ranks)
        self.cliques = [(0, len(scores) - 1)]
        if self.p_value < statistics.LEVEL:
            self.cliques = statistics.cliques(self.means, self.difference)
        self.first_row = 0.9 + CLIQUE_ROWS * len(self.cliques)  # The names start below the bars.
        self.height = self.first_row + math.ceil(len(scores) / 2) - 0.5


def _gain_maps(standings: Standings, entries: list[Entry]) -> Iterator[Drawing]:
    study = standings.study
    # The scale ignores the largest tenth, or a few extreme gains would leave the rest pale.
    limit = max(1, np.quantile([abs(standings.gain(entry).value) for entry in entries], 0.9))
    scale = {"cmap": "RdBu", "vmin": -1.2 * limit, "vmax": 1.2 * limit}
    for setup in study.group(entries, study.setup_keys):
        conditions = study.group(setup, study.episode_keys)
        for rows in plotting.pages(standings.ranked(setup), MOST_ROWS):
            for columns in plotting.pages(conditions, MOST_COLUMNS):
                x_of = {entry: x for x, column in enumerate(columns) for entry in column}
                cells = {(y, x_of[e]): e for y, row in enumerate(rows) for e in row if e in x_of}
                values = np.full((len(rows), len(columns)), np.nan)
                for cell, entry in cells.items():
                    values[cell] = standings.gain(entry).value
                size = (0.35 * len(columns), 0.2 * len(rows))
                grid = Grid([study.label(setup[0], study.setup_keys)], size)
                [panel] = grid.panels
                methods = [study.method(row[0]) for row in rows]
                texts = plotting.draw_cells(panel, values, methods, "+z.1f", **scale)
                for cell, text in texts.items():
                    if standings.best.get(cells[cell]) == "best":
                        text.set_weight("bold")
                names = [study.label(own[0], study.episode_keys) for own in columns]
                turned: dict = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
                panel.set_xticks(np.arange(len(columns)) + 0.5, names, **turned)
                panel.invert_yaxis()
                grid.add_scale("gain (points)", extend="both")
                caption = (
                    f"Paired gain over {standings.baseline} under each condition. Bold marks the "
                    "best. The tables give the intervals and the ties."
                )
                yield grid.finish("gains", caption)


def _draw_gain(panel: Axes, gain: Number, y: int, colour: str) -> None:
    colour, reach = GREY if colour == PALE else colour, gain.ci95 or 0
    x, fill = gain.value + reach * np.array([-1, 0, 1]), colour if gain.significant else "w"
    panel.plot(x, [y] * 3, "o-", markevery=[1], color=colour, mfc=fill, mew=0.9, lw=1.2)


def _frame_gains(panel: Axes, names: list[str], *, is_named: bool) -> None:
    panel.axvline(0, color=GREY, linewidth=0.8, zorder=1)
    panel.set_yticks(range(len(names)), names if is_named else [""] * len(names))
    panel.set_ylim(len(names) - 0.3, -0.7)
    panel.grid(axis="y")
    panel.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    panel.tick_params(axis="x", labelbottom=True)
    panel.tick_params(axis="y", length=0)
    panel.spines["left"].set_visible(False)


def _draw_ranks(panel: Axes, ranks: Ranks, rows: float) -> None:
    """Draw one diagram. Its axis spans x = 0 to 1, and the names stand outside, 1 apart in y."""
    means, count = ranks.means, len(ranks.names)
    low, high = min(math.floor(means[0]), count - 1), math.ceil(means[-1])
    high = max(high, low + 1)
    if high - low < ranks.difference:
        low, high = 1, max(count, 1 + math.ceil(ranks.difference))
    places = (means - low) / (high - low)
    ticks = np.arange(low, high + 1, math.ceil((high - low) / 6))
    panel.hlines(0, 0, 1, color="black", linewidth=0.7)
    panel.vlines((ticks - low) / (high - low), -0.25, 0, color="black", linewidth=0.7)
    for tick in ticks:
        panel.text((tick - low) / (high - low), -0.4, str(tick), ha="center", size=7)
    for index, (name, mean, x) in enumerate(zip(ranks.names, means, places, strict=True)):
        left = index < count / 2
        y, edge = ranks.first_row + (index if left else count - 1 - index), -0.04 if left else 1.04
        panel.plot([x, x, edge], [0, y, y], color=GREY, linewidth=0.6)
        text = f"{name}  {mean:.2f} " if left else f" {mean:.2f}  {name}"
        panel.text(edge, y, text, ha="right" if left else "left", va="center", size=7.5)
    for index, ends in enumerate(ranks.cliques, start=1):
        panel.plot(
            places[list(ends)], [CLIQUE_ROWS * index] * 2, "o-", color="black", lw=1.6, ms=2.2
        )
    p_text = "p < 0.001" if ranks.p_value < 0.001 else f"p = {ranks.p_value:.3f}"
    length = ranks.difference / (high - low)
    panel.plot([0, length], [-1.6, -1.6], color="black", linewidth=0.8, marker="|")
    panel.text(-0.05, -1.6, f"CD = {ranks.difference:.3f}", ha="right", va="center", size=7)
    panel.text(1.05, -1.6, p_text, va="center", size=7)
    panel.set(xlim=(-0.05, 1.05), ylim=(rows, -2.0))
    panel.set_axis_off()

"""Figures of what a tester does to wrong labels in an episode: the paper's Figures 5 and 1."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from rnnp import results
from rnnp.errors import InputError
from rnnp.report import plotting
from rnnp.report.entries import Entry, unique
from rnnp.report.jobs import NNP
from rnnp.report.plotting import OURS, Drawing, Grid, omissions
from rnnp.report.standings import Standings
from rnnp.report.study import Study
from rnnp.util.console import say

EPISODES_SHOWN = 4
MOST_METHODS = 3


def support_labels(standings: Standings) -> Iterator[Drawing]:
    """Draw how many support labels are right, before and after a tester refines them."""
    study, styles = standings.study, plotting.styles(standings)
    judging = [entry for entry in _refining(study) if entry.result.support_accuracy is not None]
    entries = [e for e in _at_most_noise(standings, judging) if styles[e]["color"] != plotting.PALE]
    methods = unique(map(study.method, entries))[:MOST_METHODS]
    entries = [entry for entry in entries if study.method(entry) in methods]
    for page in plotting.pages(study.conditions(entries)):
        grid = Grid([study.label(own[0], study.condition_keys) for own in page], sharey=True)
        for panel, own in zip(grid.panels, page, strict=True):
            bars = {"as given": (100 * (1 - own[0].scores("noise").mean(0)), "#b5b5b5")}
            for entry in own:
                right = entry.scores("support_accuracy").mean(0)
                bars[f"after {study.method(entry)}"] = right, styles[entry]["color"]
            shown = min(EPISODES_SHOWN, own[0].result.episodes)
            places, width = np.array([*range(shown), shown + 0.4]), 0.8 / len(bars)
            for index, (name, (right, colour)) in enumerate(bars.items()):
                x = places + (index - (len(bars) - 1) / 2) * width
                heights = [*right[:shown], right.mean()]
                grid.legend[name] = panel.bar(x, heights, width, color=colour)
            panel.set_xticks(places, [*map(str, range(1, shown + 1)), "mean"])
            panel.set(xlabel="episode", ylim=(0, 100))
            panel.yaxis.set_major_locator(MaxNLocator(5))
            panel.grid(axis="y")
        for panel in grid.leftmost:
            panel.set_ylabel("right support labels (%)")
        caption = (
            "The share of supports with a right label, before and after refinement, at the highest "
            "noise tested: in each of the first episodes, and on average over all."
        )
        yield grid.finish("support_labels", caption + omissions(standings, entries, judging))


def moving_prototypes(standings: Standings) -> Iterator[Drawing]:
    """Draw how the prototypes move in one episode, from the given labels to the refined ones."""
    study = standings.study
    recorded = [e for e in _refining(study) if (e.jobs[0].folder / results.EXAMPLE).exists()]
    for entry in _at_most_noise(standings, recorded):
        try:
            example = results.read_example(entry.jobs[0].folder)
            break
        except InputError as error:
            say(str(error))
    else:
        return
    real = example["given"] >= 0  # An episode of uneven size is padded with rows and classes.
    given, truth = example["given"][real], example["truth"][real]
    prototypes = example["prototypes"][:, : max(*given, *truth) + 1]
    support, paths, targets = project(example["support"][real], truth, prototypes)
    colours = np.array([plotting.nth_style(index)["color"] for index in range(paths.shape[1])])
    fills = np.where(truth < 0, "white", colours[truth])

    titles = ["as given", f"after {len(paths) - 1} iteration{'s' * (len(paths) != 2)}"]
    grid = Grid(titles, (2.9, 2.4), sharex=True, sharey=True)
    for panel, step in zip(grid.panels, (0, -1), strict=True):
        scatter: Any = panel.scatter
        scatter(*support.T, s=34, c=fills, edgecolors=colours[given], linewidths=1.4)
        scatter(*targets.T, s=45, c=colours[np.unique(truth[truth >= 0])], marker="x")
        scatter(*paths[step].T, s=150, c=colours, marker="*", ec="black", lw=0.6, zorder=3)
        panel.set(xticks=[], yticks=[])
        panel.spines[:].set(visible=True, color="#bbbbbb")
    for path, colour in zip(paths.swapaxes(0, 1), colours, strict=True):
        grid.panels[1].plot(*path.T, color=colour, marker=".", linewidth=1.2)

    def key(marker: str, size: float, face: str, edge: str, line: str = "") -> Line2D:
        return Line2D([], [], marker=marker, ms=size, mfc=face, mec=edge, color=edge, ls=line)

    grid.legend = {
        "support": key("o", 6, colours[0], colours[0]),
        "wrong label": key("o", 6, colours[0], plotting.COLOURS[1]),
        "true mean": key("x", 6, plotting.GREY, plotting.GREY),
        "prototype": key("*", 10, plotting.GREY, "black"),
        "its path": key(".", 4, plotting.GREY, plotting.GREY, "-"),
    }
    grid.legend["wrong label"].set_markeredgewidth(1.5)
    number, gains = int(example["episode"]), (entry.scores() - entry.scores("baseline_accuracy"))[0]
    gain, median = gains[number], gains[results.typical_episode(gains)]
    which = "the episode with its median gain" if gain == median else f"episode {number + 1}"
    where = study.label(entry, study.condition_keys)
    caption = (
        f"The prototypes of {study.method(entry)}{f' under {where},' * bool(where)} in {which} "
        f"({gain:+.1f} points over plain NNP), in the plane that best spreads the true class "
        "means. A support is filled with the colour of its true class, or white if it has none "
        "here, and ringed with that of its given label."
    )
    yield grid.finish("prototypes", caption)


def project(support: np.ndarray, truth: np.ndarray, paths: np.ndarray) -> list[np.ndarray]:
    """Project supports, paths and true class means on the plane that best spreads those means."""
    means = np.stack([support[truth == label].mean(0) for label in np.unique(truth[truth >= 0])])
    centre = means.mean(0)
    # Two means span only a line, so a little of the supports' own spread gives a second axis.
    spread = np.concatenate([means - centre, 1e-3 * (support - centre)])
    axes = np.linalg.svd(spread, full_matrices=False)[2][:2]
    axes = np.pad(axes, [(0, 2 - len(axes)), (0, 0)])
    return [(points - centre) @ axes.T for points in (support, paths, means)]


def _refining(study: Study) -> list[Entry]:
    """List the entries that had wrong labels to refine, except those of NNP and the oracle."""
    noisy = (entry for entry in study.entries if entry.result.noise_realised)
    return [entry for entry in noisy if entry.tester != NNP and not entry.result.uses_truth]


def _at_most_noise(standings: Standings, entries: list[Entry]) -> list[Entry]:
    """Keep the entries at the highest noise, with RNNP and Sieve first and then the best."""
    most = max((entry.settings["noise"] for entry in entries), default=0)
    kept = standings.held([entry for entry in entries if entry.settings["noise"] == most])
    ranked = [entry for row in standings.ranked(kept) for entry in row]
    return sorted(ranked, key=lambda entry: [*OURS, entry.tester].index(entry.tester))

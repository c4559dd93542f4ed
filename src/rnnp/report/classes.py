"""Tables of each class's accuracy and confusions, from the answers that `save_episodes` kept."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rnnp.answers import ANSWERS, SavedEpisodes, read_answers
from rnnp.errors import InputError
from rnnp.report.cells import Cell, Number, Row, Table
from rnnp.report.entries import Entry, unique
from rnnp.report.standings import Standings
from rnnp.util.console import say_once

MOST_PAIRS = 10


@dataclass(frozen=True)
class Breakdown:
    """One setup's answers under its noisiest condition."""

    condition: str
    confusions: dict[str, np.ndarray]  # Each method's counts, [true class, answer], best first.
    answers: SavedEpisodes  # The answers of the best method.

    @property
    def method(self) -> str:
        return next(iter(self.confusions))

    def shares(self, method: str) -> np.ndarray:
        """Return the percent of each class's queries that got each answer, [classes, classes]."""
        counts = self.confusions[method]
        return 100 * counts / counts.sum(1, keepdims=True).clip(min=1)

    @property
    def hardest_first(self) -> list[int]:
        """List the classes that were drawn, with those that the best method misses most first."""
        drawn = np.flatnonzero(self.confusions[self.method].sum(1))
        return drawn[np.argsort(self.shares(self.method).diagonal()[drawn], kind="stable")].tolist()


def breakdowns(standings: Standings) -> Iterator[Breakdown]:
    study = standings.study
    saved = [entry for entry in study.entries if (entry.jobs[0].folder / ANSWERS).exists()]
    for setup in study.group(saved, study.setup_keys):
        conditions = study.group(setup, study.episode_keys)
        noisiest = max(conditions, key=lambda own: own[0].result.noise_realised)
        ranked = [row[0] for row in standings.ranked(noisiest)]
        ranked.sort(key=lambda entry: entry not in standings.contenders)
        read = {study.method(entry): seeds for entry in ranked if (seeds := _answers(entry))}
        if read:
            confusions = {
                method: np.sum([answers.confusions() for answers in seeds], 0)
                for method, seeds in read.items()
            }
            condition = study.label(noisiest[0], study.condition_keys)
            yield Breakdown(condition, confusions, next(iter(read.values()))[0])


def class_tables(found: list[Breakdown]) -> list[Table]:
    methods = unique(method for breakdown in found for method in breakdown.confusions)
    accuracies, pairs = [], []
    for breakdown in found:
        where, names = breakdown.condition, breakdown.answers.classes.tolist()
        shares = {method: breakdown.shares(method) for method in breakdown.confusions}
        counts = breakdown.confusions[breakdown.method]
        for true in breakdown.hardest_first:
            cells: list[Cell] = [Number(int(counts[true].sum()), style="d")]
            cells += [_share(shares, method, true, true) for method in methods]
            accuracies.append(Row(where, names[true], [where, names[true]], cells))

        mistakes = shares[breakdown.method] * (1 - np.eye(len(names)))
        for index in np.argsort(-mistakes, axis=None, kind="stable")[:MOST_PAIRS].tolist():
            true, taken = divmod(index, len(names))
            if counts[true, taken] and true != taken:
                name = f"{names[true]}, taken for {names[taken]}"
                cells = [_share(shares, method, true, taken) for method in methods]
                pairs.append(Row(where, name, [where, names[true], names[taken]], cells))
    title, keys = "Accuracy by class (%)", ["condition", "class"]
    note = "The classes that the best method finds hardest come first."
    classes = Table("classes", title, keys, ["queries", *methods], accuracies, [note], "class")
    title, keys = "The commonest confusions (% of the class's queries)", [*keys, "taken for"]
    note = "These are the best method's. Two classes can be confused only in an episode with both."
    return [classes, Table("confusions", title, keys, methods, pairs, [note], "class")]


def _share(shares: dict[str, np.ndarray], method: str, true: int, taken: int) -> Cell:
    return Number(float(shares[method][true, taken]), style=".1f") if method in shares else ""


def _answers(entry: Entry) -> list[SavedEpisodes]:
    try:
        return [answers for job in entry.jobs if (answers := read_answers(job.folder))]
    except InputError as error:
        say_once(str(error))
        return []

"""Which methods are ahead in a study, and by how much.

Verdicts, tables and figures all take their order and their means from here, so that they agree.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from statistics import fmean

import numpy as np

from rnnp.errors import InputError
from rnnp.report import statistics
from rnnp.report.cells import Number
from rnnp.report.entries import Entry, grouped, unique
from rnnp.report.jobs import NNP, Failure, Job
from rnnp.report.published import is_papers
from rnnp.report.study import Study, split_into_studies, without

STYLES = {"accuracy": ".2f", "auroc": ".3f"}


class Standings:
    """A study's ranks, and its gains over the tester `baseline`, or else over plain NNP.

    They compare `metric`, a score of each episode, and cover only the `entries` that have it.
    """

    def __init__(self, study: Study, baseline: str | None = None, metric: str = "accuracy") -> None:
        self.study, self.metric, self.style = study, metric, STYLES.get(metric, ".4f")
        self.entries = [entry for entry in study.entries if entry.has(metric)]
        details = (e.result.metric_details.get(metric.partition("/")[2]) for e in self.entries)
        self.sign = 1 if all(own["higher_is_better"] for own in details if own) else -1
        own = [entry for entry in study.entries if entry.tester == baseline != NNP]
        # `rival` holds the baseline's entries: those of its best settings, the hardest to beat.
        self.rival = [
            entry
            for setup in study.group(own, study.setup_keys)
            for entry in min(study.rows(setup), key=_best_first)
        ]
        self.rival_was_chosen = len(self.rival) < len(own)
        jobs = (job for entry in self.entries if self.is_baseline(entry) for job in entry.jobs)
        self._baseline_jobs = grouped(jobs, lambda job: job.pairing)

    def by(self, metric: str) -> "Standings":
        """Return the standings by another metric, against the same baseline."""
        return Standings(self.study, self.rival[0].tester if self.rival else None, metric)

    @cached_property
    def baseline(self) -> str:
        """Name the baseline, for use in a sentence."""
        if names := unique(map(self.study.method, self.rival)):
            return names[0] if len(names) == 1 else self.study.method(self.rival[0], ["tester"])
        is_alone = all(entry.is_plain_nnp for entry in self.study.entries if entry.tester == NNP)
        return "NNP" if is_alone else "plain NNP"

    def is_baseline(self, entry: Entry) -> bool:
        return entry in self.rival if self.rival else entry.is_plain_nnp

    def reference(self, job: Job) -> np.ndarray | None:
        """Return the baseline's scores on the job's episodes, or None if it did not run them."""
        if not self.rival and f"baseline_{self.metric}" in job.episodes:
            return job.episodes[f"baseline_{self.metric}"]
        jobs = self._baseline_jobs.get(job.pairing)
        return np.mean([own.episodes[self.metric] for own in jobs], 0) if jobs else None

    @cached_property
    def gains(self) -> dict[Entry, np.ndarray]:
        """Compute the gains, [seeds, episodes], of each entry whose episodes the baseline ran."""
        gains = {}
        for entry in self.entries:
            references = [each for job in entry.jobs if (each := self.reference(job)) is not None]
            if len(references) == len(entry.jobs) and not self.is_baseline(entry):
                gains[entry] = entry.scores(self.metric) - np.stack(references)
        return {entry: gain for entry, gain in gains.items() if np.isfinite(gain).any()}

    @cached_property
    def p_values(self) -> dict[Entry, float]:
        """Test each gain against zero, with a correction for all such tests in the study."""
        tested = [entry for entry in self.gains if entry.result.episodes > 1]
        p_values = [statistics.paired_p_value(self.gains[entry].mean(0)) for entry in tested]
        return dict(zip(tested, statistics.holm(p_values), strict=True))

    def score(self, *row: Entry) -> Number:
        """Return the mean score of one method's entries."""
        scores = statistics.average([entry.scores(self.metric) for entry in row])
        return statistics.estimate(scores, self.style)

    def gain(self, *row: Entry) -> Number:
        """Return the mean gain of one method's entries. Only a single entry's can get a star."""
        gain = statistics.average([self.gains[entry] for entry in row])
        number = statistics.estimate(gain, f"+z{self.style}")
        significant = len(row) == 1 and self.p_values.get(row[0], 1) < statistics.LEVEL
        return replace(number, significant=significant)

    @cached_property
    def contenders(self) -> set[Entry]:
        """Find the entries that may be called best. On test classes, a tester has one setting."""
        study = self.study
        rivals = [entry for entry in study.entries if not entry.result.uses_truth]
        if study.on_validation:
            return set(rivals)
        usual = set(self.held(rivals))
        families = study.group(rivals, [*study.condition_keys, *study.family_keys])
        return {entry for own in families for entry in usual.intersection(own) or self.held(own)}

    def shared(self, entries: Sequence[Entry]) -> list[Entry]:
        """Keep the entries under the conditions that all methods ran, so that their means compare.

        So a failed job removes its condition for every method. But a method that lacks half or more
        of the usual conditions, those that half of the methods ran, is left unranked instead.
        """
        conditions = self.study.conditions(entries)
        number = {entry: n for n, own in enumerate(conditions) for entry in own}
        rows = self.study.rows(self.contenders.intersection(entries) or entries)
        ran = [{number[entry] for entry in row} for row in rows]
        usual = {n for n in range(len(conditions)) if 2 * sum(n in own for own in ran) >= len(ran)}
        common = usual.intersection(*(own for own in ran if 2 * len(own & usual) > len(usual)))
        if not (common and any(common <= own for own in ran)):
            common = max(ran, key=len, default=common)
        return [entry for n in sorted(common) for entry in conditions[n]]

    def ranked(self, entries: Sequence[Entry]) -> list[list[Entry]]:
        """Group the entries by method, with the best mean over the `shared` conditions first.

        Except on validation classes, a tester's settings stay together and in their own order.
        """
        study, shared = self.study, set(self.shared(entries))

        def place(family: list[Entry]) -> tuple:
            own = [entry for entry in family if entry in self.contenders] or family
            counted = [entry for entry in own if entry in shared]
            return own[0].result.uses_truth, not counted, self._order(counted or own)

        keys = study.method_keys if study.on_validation else study.family_keys
        return [r for own in sorted(study.group(entries, keys), key=place) for r in study.rows(own)]

    @cached_property
    def by_condition(self) -> list[Entry]:
        """List all the entries by condition, with the best first under each."""
        conditions = self.study.conditions(self.study.entries)
        return [entry for own in conditions for [entry] in self.ranked(own)]

    def means(self, entries: Sequence[Entry]) -> dict[Entry, np.ndarray]:
        """Average each contender's scores, [episodes], over the conditions of `entries`.

        A method's key is its first entry. The best comes first, and any that lacks a condition is
        left out.
        """
        conditions = len(self.study.conditions(entries))
        rows = self.study.rows(self.contenders.intersection(entries))
        return {
            row[0]: statistics.average([entry.scores(self.metric) for entry in row]).mean(0)
            for row in sorted(rows, key=self._order)
            if len(row) == conditions
        }

    def leaders(self, entries: Sequence[Entry]) -> dict[Entry, str]:
        """Among several methods, mark the "best", and as "tied" any that no test puts behind it."""
        means = self.means(entries)
        if len(means) < 2:
            return {}
        top, *others = means.values()
        p_values = statistics.holm([statistics.paired_p_value(top - own) for own in others])
        return {
            entry: "best" if round(np.nanmean(top) - np.nanmean(own), 4) == 0 else "tied"
            for (entry, own), p_value in zip(means.items(), [1, *p_values], strict=True)
            if p_value >= statistics.LEVEL
        }

    @cached_property
    def best(self) -> dict[Entry, str]:
        """Mark the `leaders` under each condition."""
        conditions = self.study.conditions(self.study.entries)
        return dict(item for own in conditions for item in self.leaders(own).items())

    @cached_property
    def places(self) -> dict[Entry, int]:
        """Map each entry to its method's place in its contest, where 0 is the best."""
        rankings = map(self.ranked, self.study.contests)
        return {entry: n for rows in rankings for n, row in enumerate(rows) for entry in row}

    def held(self, entries: Sequence[Entry], free: Sequence[str] = ()) -> list[Entry]:
        """Keep one value of each tuned setting that is not `free`.

        On validation classes it is the best value. Elsewhere the scores must not choose, so it is
        the value with the most jobs, and a tie goes to the paper's value or else the middle one.
        """
        study, fixed, kept = self.study, without(self.study.tuned_keys, *free), []
        if study.on_validation:
            for own in study.group(entries, [*study.contest_keys, *study.family_keys]):
                choices = study.group(own, fixed)
                curves = [choice for choice in choices if free and len(choice) > 1]
                kept += min(curves or choices, key=lambda each: min(self.places[e] for e in each))
            return kept
        for own in study.group(entries, [*study.setup_keys, *study.family_keys]):
            for key in fixed:
                groups = study.group(own, [key])
                most = max(map(len, groups))
                largest = [group for group in groups if len(group) == most]
                papers = [group for group in largest if is_papers(group[0].settings, key)]
                own = papers[-1] if papers else largest[(len(largest) - 1) // 2]
            kept += own
        return kept

    def _order(self, row: list[Entry]) -> tuple[int, float]:
        return _best_first(row, self.metric, self.sign)


def compare(jobs: list[Job], failures: list[Failure], baseline: str | None) -> list[Standings]:
    """Make the standings of each study. The default `baseline` is the one that its jobs name."""
    if baseline is not None:
        planned = [job.settings["tester"] for job in failures if job.config]
        require_baseline(baseline, [job.tester for job in jobs] + planned)
    standings = []
    for study in split_into_studies(jobs, failures):
        given = (entry.result.config.get("baseline") for entry in study.entries)
        standings.append(Standings(study, baseline or next(filter(None, given), None)))
    return standings


def require_baseline(baseline: str, testers: Iterable[str]) -> None:
    if baseline not in (choices := unique([NNP, *testers])):
        raise InputError(
            f"The baseline {baseline} is not among these jobs' testers: "
            f"use one of {', '.join(choices)}, or test it with them."
        )


def _best_first(row: list[Entry], metric: str = "accuracy", sign: int = 1) -> tuple[int, float]:
    """Return a key that sorts by the number of conditions, as fewer may be easier, then by mean."""
    mean = fmean(np.nanmean(entry.scores(metric), dtype=float) for entry in row)
    return -len(row), -sign * round(mean, 4)

"""Turning jobs into a report's entries: a rerun counts once, and training seeds are pooled."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from rnnp.report.cells import Number
from rnnp.report.jobs import EPISODE_KEYS, NNP, Failure, Job, Settings
from rnnp.report.statistics import estimate
from rnnp.results import Result
from rnnp.util.paths import common_start

# These settings change with a training seed. Under `lookalike` noise, so do the episodes.
BACKBONE_KEYS = ("checkpoint", "weights_id", "features_id", "episodes_id")
TESTER_KEYS = ("tester.weights", "tester_id")

T = TypeVar("T")


@dataclass(eq=False)
class Entry:
    """One method under one condition."""

    jobs: list[Job]  # One for each training seed.
    settings: Settings

    @property
    def result(self) -> Result:
        """Return the first seed's result, for the facts that all the seeds share."""
        return self.jobs[0].result

    @property
    def tester(self) -> str:
        return self.settings["tester"]

    @cached_property
    def is_plain_nnp(self) -> bool:
        """Tell whether this is the same NNP that every job scores beside its tester."""
        if self.tester != NNP or any(job.result.normalized for job in self.jobs):
            return False
        return np.array_equal(self.scores(), self.scores("baseline_accuracy"))

    @cached_property
    def accuracy(self) -> Number:
        return estimate(self.scores())

    def has(self, metric: str) -> bool:
        return all(np.isfinite(job.episodes.get(metric, np.nan)).any() for job in self.jobs)

    def scores(self, metric: str = "accuracy") -> np.ndarray:
        """Stack one metric of its jobs, as [seeds, episodes]."""
        return np.stack([job.episodes[metric] for job in self.jobs])


def gather(jobs: list[Job], failures: list[Failure]) -> list[Entry]:
    """Make the entries. If a tester has several versions, the setting `run` names their folders."""
    entries = []
    for own in grouped(jobs, lambda job: job.tester).values():
        versions = _versions(own)
        for name, version in versions.items():
            run = {"run": name if len(versions) > 1 else ""}
            entries += [Entry(seeds, _pooled(seeds) | run) for seeds in _by_recipe(version)]
    recipes = grouped(entries, lambda entry: _recipes(entry.jobs[0]))
    most = {recipe: max(len(entry.jobs) for entry in own) for recipe, own in recipes.items()}
    # Drop an entry whose job failed for one seed: its mean would be over fewer seeds than the rest.
    return [
        entry
        for entry in entries
        if len(entry.jobs) == most[_recipes(entry.jobs[0])]
        or not any(_is_a_seed_of(entry, failure) for failure in failures)
    ]


def unique(items: Iterable[Any]) -> list[Any]:
    return list(dict.fromkeys(items))


def grouped(items: Iterable[T], key: Callable[[T], Any]) -> dict[Any, list[T]]:
    groups: dict[Any, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def _versions(jobs: list[Job]) -> dict[str, list[Job]]:
    """Split one tester's jobs by its version: a repeat with other scores means that it changed."""
    repeats = grouped(jobs, lambda job: (job.sweep, _key(job))).values()
    turn = {job: number for own in repeats for number, job in enumerate(own)}
    versions: dict[str, dict[frozenset, Job]] = {}
    for batch in grouped(jobs, lambda job: (job.sweep, turn[job])).values():
        # A sweep that repeats no job could be of any version, and is taken to be of the latest.
        overlaps = {
            name: any(_key(job) in known for job in batch)
            for name, known in reversed(versions.items())
            if all(known.get(_key(job), job).outcome == job.outcome for job in batch)
        }
        new = batch[0].name if batch[0].sweep in versions else batch[0].sweep
        name = max(overlaps, key=overlaps.__getitem__, default=new)
        for job in batch:
            versions.setdefault(name, {}).setdefault(_key(job), job)
    return {name: list(known.values()) for name, known in versions.items()}


def _by_recipe(jobs: list[Job]) -> list[list[Job]]:
    """Group the jobs that differ in nothing but the seeds with which their parts were trained."""
    by_seed = {job: [key for _, keys in _trained_parts(job) for key in keys] for job in jobs}
    groups = []
    for group in grouped(jobs, lambda job: (_key(job, by_seed[job]), _recipes(job))).values():
        seeds = {tuple(how["seed"] for how, _ in _trained_parts(job)) for job in group}
        groups += [group] if len(seeds) == len(group) else [[job] for job in group]
    return groups


def _trained_parts(job: Job) -> list[tuple[dict[str, Any], Sequence[str]]]:
    """List how the job's model and tester were trained, each with the settings that name it."""
    setup = job.result.subject
    parts = (setup.training, BACKBONE_KEYS), (setup.tester_training, TESTER_KEYS)
    return [(how, keys) for how, keys in parts if how and how.get("recipe")]


def _recipes(job: Job) -> tuple[tuple[str, bool], ...]:
    return tuple(
        (how["recipe"], str(job.settings.get(keys[0])).endswith("last.ckpt"))
        for how, keys in _trained_parts(job)
    )


def _is_a_seed_of(entry: Entry, failure: Failure) -> bool:
    keys = {key for key in entry.settings if key.startswith("tester")} - {*TESTER_KEYS}
    keys |= {"normalize", *EPISODE_KEYS}
    return all(failure.settings.get(key) == entry.settings.get(key) for key in keys)


def _pooled(jobs: list[Job]) -> Settings:
    settings = jobs[0].settings | {"seeds": len(jobs)}
    for key in *BACKBONE_KEYS, *TESTER_KEYS:
        if len(values := sorted({str(job.settings.get(key)) for job in jobs})) > 1:
            settings[key] = _in_braces(values)
    return settings


def _in_braces(paths: list[str]) -> str:
    """Join paths as a shell would expand them, such as `runs/{0,1,2}/best.ckpt`."""
    parts = [path.split("/") for path in paths]
    start = common_start([each[:-1] for each in parts])
    end = common_start([each[: len(start) : -1] for each in parts])[::-1]
    middles = ("/".join(each[len(start) : len(each) - len(end)]) for each in parts)
    return "/".join([*start, f"{{{','.join(middles)}}}", *end])


def _key(job: Job, apart_from: Sequence[str] = ()) -> frozenset:
    return frozenset(item for item in job.settings.items() if item[0] not in apart_from)

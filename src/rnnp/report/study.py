"""Working out what varied among jobs, and so what may be compared with what.

A job is a *method* (a tester and its settings) under a *condition* (a setup, which is the data
and the weights, and an episode spec). Jobs under one condition have equal fingerprints: they ran
the very same episodes.
"""

import posixpath
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from rnnp.errors import is_number
from rnnp.report.jobs import BASELINE, EPISODE_KEYS, Failure, Job
from rnnp.report.statistics import holm, paired_p_value

NAMED_SETUP = ("data", "split", "backbone", "model", "checkpoint")
MADE_BY = ("precision", "features", "weights_id", "data_id", "features_id")
PHRASES = {
    "ways": "{}-way",
    "shots": "{}-shot",
    "queries": "{} queries",
    "episodes": "{} episodes",
    "seed": "seed {}",
    "split": "{} classes",
    "image_size": "{} px",
    "features": "{} features",
} | dict.fromkeys(("data", "backbone", "model", "checkpoint", "tester"), "{}")


class Study:
    """The jobs of one named experiment, or all those of none. Its keys are those that varied."""

    def __init__(self, name: str | None, jobs: list[Job], failures: list[Failure]) -> None:
        self.name = name
        self.failures = failures
        self.jobs = jobs = _without_repeats(jobs)
        planned = [job.settings for job in jobs] + [job.settings for job in failures if job.config]

        self.swept = _swept(planned, "tester")
        self.setting_keys = unique(key for keys in self.swept.values() for key in keys)

        backbone = unique(
            key for job in jobs for key in job.settings if key.startswith("backbone.")
        )
        self.setup_keys = self._telling([*NAMED_SETUP, "image_size", *backbone, *MADE_BY], [])
        self.episode_keys = _varied(planned, EPISODE_KEYS)
        self.episode_keys += unique(k for ks in _swept(planned, "corruption").values() for k in ks)
        self.episode_keys += self._telling(["episodes_id"], self.condition_keys)
        self.method_keys = ["tester", *_varied(planned, ["normalize"]), *self.setting_keys]
        self.method_keys += self._telling(["tester_id", "run"], self.keys)
        self.jobs = self.sort(jobs, [*self.condition_keys, *self.method_keys])

    @property
    def condition_keys(self) -> list[str]:
        return self.setup_keys + self.episode_keys

    @property
    def keys(self) -> list[str]:
        return self.condition_keys + self.method_keys

    @cached_property
    def p_values(self) -> dict[Job, float]:
        """Each gain over NNP tested against zero, corrected for all such tests in the study."""
        tested = [job for job in self.jobs if not job.is_baseline and job.result.episodes > 1]
        return dict(zip(tested, holm([paired_p_value(job.gains) for job in tested]), strict=True))

    def value(self, job: Job, key: str) -> Any:
        """A setting's value, or "" for one that did not vary within this job's tester."""
        if key.startswith("tester.") and key not in self.swept[job.tester]:
            return ""
        return job.settings.get(key, "")

    def text(self, job: Job, key: str) -> str:
        value = self.value(job, key)
        if key == "noise" and job.result.uses_given_labels:
            return "as given"
        if key == "checkpoint" and "/" in (value or ""):
            paths = [str(other.settings[key]) for other in self.jobs]
            folders = [posixpath.dirname(path) for path in paths if "/" in path]
            return value.removeprefix(posixpath.commonpath(folders) + "/")
        return show(key, value)

    def label(self, job: Job, keys: Sequence[str]) -> str:
        """The job's values of `keys` in words, such as `feat, 5-shot, permute 40%`."""
        phrases = []
        for key in keys:
            if key == "noise" or (key == "corruption" and "noise" not in keys):
                phrases.append(self._noise_phrase(job, keys))
            elif key == "normalize":
                phrases.append("normalised" if job.settings[key] else "")
            elif key != "corruption" and self.value(job, key) != "":
                template = PHRASES.get(key) if job.settings[key] is not None else None
                text = self.text(job, key)
                phrases.append(template.format(text) if template else f"{short(key)}={text}")
        return ", ".join(filter(None, phrases))

    def group(self, jobs: Iterable[Job], keys: Sequence[str]) -> list[list[Job]]:
        """Split `jobs` into those that agree on `keys`, in display order."""
        groups: dict[tuple, list[Job]] = {}
        for job in self.sort(jobs, keys):
            groups.setdefault(tuple(self.value(job, key) for key in keys), []).append(job)
        return list(groups.values())

    def sort(self, jobs: Iterable[Job], keys: Sequence[str]) -> list[Job]:
        """Numbers ascend and words keep the order they were swept in; NNP first, oracle last."""

        def place(job: Job, key: str) -> tuple[int, float]:
            value = self.value(job, key)
            if key == "tester" and (value == BASELINE or job.result.uses_truth):
                return (0 if value == BASELINE else 2, 0)
            return (0, value) if is_number(value) else (1, self._first_seen.get((key, value), 0))

        return sorted(jobs, key=lambda job: [place(job, key) for key in keys])

    @cached_property
    def _first_seen(self) -> dict[tuple[str, Any], int]:
        items = unique(item for job in self.jobs for item in job.settings.items())
        return {item: index for index, item in enumerate(items)}

    def _telling(self, candidates: Sequence[str], known: list[str]) -> list[str]:
        """Those of `candidates` that tell jobs apart which the keys before them do not."""

        def count(keys: list[str]) -> int:
            return len({tuple(self.value(job, key) for key in keys) for job in self.jobs})

        chosen: list[str] = []
        for key in candidates:
            if count([*known, *chosen, key]) > count([*known, *chosen]):
                chosen.append(key)
        return chosen

    def _noise_phrase(self, job: Job, keys: Sequence[str]) -> str:
        corruption, rate = job.settings["corruption"], show("noise", job.settings["noise"])
        if job.result.uses_given_labels:
            return "given labels"
        if "noise" not in keys:
            return f"{corruption} noise"
        if "corruption" not in keys:
            return f"{rate} noise"
        drawn = [other.settings for other in self.jobs if not other.result.uses_given_labels]
        clean = {settings["corruption"] for settings in drawn if not settings["noise"]}
        is_the_clean_one = not job.settings["noise"] and clean == {corruption}
        return "clean" if is_the_clean_one else f"{corruption} {rate}"


def split_into_studies(jobs: list[Job], failures: list[Failure]) -> list[Study]:
    configs = [job.config for job in jobs] + [job.config for job in failures]
    return [
        Study(
            name,
            [job for job in jobs if job.config.get("experiment") == name],
            [job for job in failures if job.config.get("experiment") == name],
        )
        for name in unique(config.get("experiment") for config in configs)
    ]


def show(key: str, value: Any) -> str:
    if value is None:
        return "all" if key == "tester.beta" else "none"
    if isinstance(value, bool):
        return str(value).lower()
    if key == "noise" and is_number(value):
        return f"{100 * value:.10g}%"
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def short(key: str) -> str:
    return key.removeprefix("tester.")


def unique(items: Iterable[Any]) -> list[Any]:
    return list(dict.fromkeys(items))


def _swept(planned: list[dict[str, Any]], part: str) -> dict[str, list[str]]:
    """For each tester, or each noise model, those of its own settings that varied."""
    swept = {}
    for name in unique(settings[part] for settings in planned):
        own = [settings for settings in planned if settings[part] == name]
        swept[name] = _varied(
            own, unique(k for each in own for k in each if k.startswith(f"{part}."))
        )
    return swept


def _varied(settings: list[dict[str, Any]], keys: Iterable[str]) -> list[str]:
    return [key for key in keys if len({each.get(key, "") for each in settings}) > 1]


def _without_repeats(jobs: list[Job]) -> list[Job]:
    """Keep one of the jobs that were set up alike and scored alike: a rerun is no new evidence."""
    kept: dict[tuple, Job] = {}
    for job in jobs:
        settings = frozenset(item for item in job.settings.items() if item[0] != "run")
        kept.setdefault((settings, job.episodes["accuracy"].tobytes()), job)
    return list(kept.values())

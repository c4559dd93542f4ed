"""Working out which settings varied among the jobs, and so what may be compared with what.

An *entry* is one *method* (a tester and its settings) under one *condition*. A condition is a
*setup* (the data and the model's weights) and the settings of the episodes, so all entries under
it ran the very same episodes. A *family* is the methods that differ only in their tuned settings.
A *contest* is the entries that one verdict ranks: they share a setup and a number of episodes.
"""

import posixpath
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from rnnp.errors import is_number
from rnnp.report.entries import Entry, gather, grouped, unique
from rnnp.report.jobs import EPISODE_KEYS, EPISODE_SIZES, NNP, Failure, Job

NAMED_SETUP = ("data", "split", "backbone", "model", "checkpoint")
MADE_BY = ("precision", "features", "weights_id", "data_id", "features_id")
NEVER_AVERAGED = ("episodes", "episodes_id")
PHRASES = {
    "ways": "{}-way",
    "shots": "{}-shot",
    "queries": "{} queries",
    "episodes": "{} episodes",
    "seed": "seed {}",
    "seeds": "{} seeds",
    "split": "{} classes",
    "image_size": "{} px",
    "features": "{} features",
    "transductive": "transductive",
} | dict.fromkeys(("data", "backbone", "model", "checkpoint", "run"), "{}")
DISPLAY_NAMES = {
    "model": {"protonet": "ProtoNet", "feat": "FEAT"},
    "backbone": {"conv4": "Conv-4", "resnet12": "ResNet-12"},
}


class Study:
    """The jobs of one section of a report. Each list of keys has only settings that varied."""

    def __init__(
        self, name: str | None, on_validation: bool, jobs: list[Job], failures: list[Failure]
    ) -> None:
        self.name, self.on_validation = name, on_validation
        self.jobs, self.failures = jobs, failures
        self.entries = entries = gather(jobs, failures)
        finished = [entry.settings for entry in entries]
        planned = finished + [failure.settings for failure in failures if failure.config]
        items = unique(item for settings in finished for item in settings.items())
        self._first_seen = {item: index for index, item in enumerate(items)}

        self.swept = _swept(planned, "tester")
        self.setting_keys = unique(key for keys in self.swept.values() for key in keys)
        # A sweep over weights compares trained testers. A sweep over any other setting tunes one.
        self.tuned_keys = without(self.setting_keys, "tester.weights")
        self.retrained = _retrained(finished)

        backbone = unique(key for each in finished for key in each if key.startswith("backbone."))
        self.setup_keys = self._telling([*NAMED_SETUP, "image_size", *backbone, *MADE_BY], [])
        self.episode_keys = _varied(planned, EPISODE_KEYS)
        if "corruption" in self.episode_keys and any(e.result.uses_given_labels for e in entries):
            # The data's own wrong labels have their own rate, so `noise` counts as varied.
            self.episode_keys = unique([*self.episode_keys, "noise"])
        swept = _swept(planned, "corruption")
        self.episode_keys += unique(key for keys in swept.values() for key in keys)
        self.episode_keys += self._telling(["episodes_id"], self.setup_keys + self.episode_keys)
        self.condition_keys = self.setup_keys + self.episode_keys

        # FEAT is never normalised, so `normalize` splits a method only if it varies within a setup.
        by_setup = self.group(entries, [*self.setup_keys, "tester"])
        self.sweeps_normalize = {
            own[0].tester for own in by_setup if len({e.settings["normalize"] for e in own}) > 1
        }
        self.chose_normalize = any(entry.result.normalization for entry in entries)
        normalize = ["normalize"] if self.chose_normalize else _varied(planned, ["normalize"])
        self.method_keys = ["tester", *normalize, *self.setting_keys, *_varied(finished, ["run"])]
        self.method_keys += ["tester_id"] if self.retrained else []
        # The probe for transduction can miss, so one job's finding marks all of its method's jobs.
        for own in self.rows(entries):
            if any(job.result.transductive for entry in own for job in entry.jobs):
                self.method_keys = unique([*self.method_keys, "transductive"])
                for entry in own:
                    entry.settings["transductive"] = "yes"

        self.family_keys = without(self.method_keys, *self.tuned_keys)
        self.keys = self.condition_keys + self.method_keys
        self.entries = self.sort(entries, self.keys)
        self.contest_keys = self.setup_keys + [k for k in self.episode_keys if k in NEVER_AVERAGED]
        self.contests = self.group(self.entries, self.contest_keys)
        self.seed_counts = sorted({len(entry.jobs) for entry in entries} - {1})
        self.row_keys = self.method_keys + (["seeds"] if self.seed_counts else [])

    def value(self, entry: Entry, key: str) -> Any:
        """Return a setting's value, or "" for a setting that varied only for other testers."""
        if key.startswith("tester.") and key not in self.swept[entry.tester]:
            return ""
        if key == "tester_id" and entry.tester not in self.retrained:
            return ""
        if key == "normalize" and entry.tester not in self.sweeps_normalize:
            return ""
        return entry.settings.get(key, "")

    def text(self, entry: Entry, key: str, typed: bool = True) -> str:
        """Write a setting's value for a table's cell. Unless `typed`, use any display name."""
        value = self.value(entry, key)
        if key == "noise" and entry.result.uses_given_labels:
            return f"as given ({entry.result.noise_realised:.0%})"
        if key == "normalize":
            return "best: " * bool(entry.result.normalization) + show(key, entry.result.normalized)
        if key == "checkpoint" and value:
            return value.removeprefix(self._checkpoints_folder)
        text = show(key, value)
        return text if typed else DISPLAY_NAMES.get(key, {}).get(text, text)

    def label(self, entry: Entry, keys: Sequence[str]) -> str:
        """Put the entry's values of `keys` in words, such as `FEAT, 5-shot, permute 40%`."""
        return ", ".join(filter(None, (self._phrase(entry, key, keys) for key in keys)))

    def method(self, entry: Entry, keys: Sequence[str] | None = None, typed: bool = False) -> str:
        """Name the entry's method by `keys`, or by all its keys, as in `RNNP (alpha=0.5)`.

        The tester has its display name, or with `typed` its name on the command line.
        """
        name = entry.tester if typed else self.names[entry.tester]
        details = self.label(entry, without(keys or self.method_keys, "tester"))
        return f"{name} ({details})" if details else name

    def group(self, entries: Iterable[Entry], keys: Sequence[str]) -> list[list[Entry]]:
        """Split `entries` into those that agree on `keys`, in display order."""
        groups = grouped(self.sort(entries, keys), lambda e: tuple(self.value(e, k) for k in keys))
        return list(groups.values())

    def conditions(self, entries: Iterable[Entry]) -> list[list[Entry]]:
        return self.group(entries, self.condition_keys)

    def rows(self, entries: Iterable[Entry]) -> list[list[Entry]]:
        """Split `entries` by method. Each row is in the order of its conditions."""
        return self.group(self.sort(entries, self.condition_keys), self.method_keys)

    def sort(self, entries: Iterable[Entry], keys: Sequence[str]) -> list[Entry]:
        """Sort numbers upwards and words as they were swept, with NNP first and the oracle last."""

        def place(entry: Entry, key: str) -> tuple[int, float]:
            value = self.value(entry, key)
            if key == "tester" and (value == NNP or entry.result.uses_truth):
                return (0 if value == NNP else 2, 0)
            return (0, value) if is_number(value) else (1, self._first_seen.get((key, value), 0))

        return sorted(entries, key=lambda entry: [place(entry, key) for key in keys])

    def _phrase(self, entry: Entry, key: str, keys: Sequence[str]) -> str:
        value = self.value(entry, key)
        if key in ("corruption", "noise"):
            return self._noise_phrase(entry, keys) if key == "noise" or "noise" not in keys else ""
        if key == "normalize":
            return self._normalize_phrase(entry)
        if value == "" or (value is None and key in NAMED_SETUP and "data" in keys):
            return ""
        if key in EPISODE_SIZES and not is_number(value):  # A range, such as `1-10`.
            return f"{self.text(entry, key)} {key}"
        if (key, value) == ("queries", 1):
            return "1 query"
        template, text = PHRASES.get(key), self.text(entry, key, typed=False)
        return template.format(text) if template and value is not None else f"{short(key)}={text}"

    def _normalize_phrase(self, entry: Entry) -> str:
        """Name the normalisation if the tester ran both ways, or is NNP. A note covers the rest."""
        if entry.tester in self.sweeps_normalize:
            is_chosen = bool(entry.result.normalization)
        elif entry.tester == NNP:  # NNP keeps one name if `normalize=best` chose both ways.
            own = [job.result for job in self.jobs if job.tester == NNP]
            is_chosen = any(r.normalization for r in own) and len({r.normalized for r in own}) > 1
        else:
            return ""
        return "better normalisation" if is_chosen else "normalised" * entry.result.normalized

    def _noise_phrase(self, entry: Entry, keys: Sequence[str]) -> str:
        corruption, rate = entry.settings["corruption"], show("noise", entry.settings["noise"])
        if entry.result.uses_given_labels:
            shares = [e.result.noise_realised for e in self.entries if e.result.uses_given_labels]
            ends = unique(f"{100 * share:.0f}" for share in (min(shares), max(shares)))
            return f"{corruption} labels ({' to '.join(ends)}% wrong)"
        if "noise" not in keys:
            return f"{corruption} noise"
        if "corruption" not in keys:
            return f"{rate} noise"
        is_the_clean_one = not entry.settings["noise"] and self._clean_models == {corruption}
        return "clean" if is_the_clean_one else f"{corruption} {rate}"

    @cached_property
    def names(self) -> dict[str, str]:
        """Map each tester to its display name. If it has none of its own, use its typed name."""
        given = ((job.tester, job.config["tester"].get("display_name")) for job in self.jobs)
        names = {NNP: "NNP"} | {job.tester: job.tester for job in self.jobs}
        names |= {tester: str(name) for tester, name in given if name}
        return {t: name if [*names.values()].count(name) == 1 else t for t, name in names.items()}

    @cached_property
    def _clean_models(self) -> set[str]:
        drawn = [entry.settings for entry in self.entries if not entry.result.uses_given_labels]
        return {settings["corruption"] for settings in drawn if not settings["noise"]}

    @cached_property
    def _checkpoints_folder(self) -> str:
        paths = (str(entry.settings["checkpoint"]).partition("{")[0] for entry in self.entries)
        folders = [posixpath.dirname(path) for path in paths if "/" in path]
        return posixpath.commonpath(folders) + "/" if folders else ""

    def _telling(self, candidates: Sequence[str], known: list[str]) -> list[str]:
        """Keep each candidate key that tells apart entries which the keys before it do not."""

        def count(keys: list[str]) -> int:
            return len({tuple(self.value(entry, key) for key in keys) for entry in self.entries})

        chosen: list[str] = []
        for key in candidates:
            if count([*known, *chosen, key]) > count([*known, *chosen]):
                chosen.append(key)
        return chosen


def split_into_studies(jobs: list[Job], failures: list[Failure]) -> list[Study]:
    """Make a study of each experiment. Jobs on validation classes form their own, at the end."""

    def whose(job: Job | Failure) -> tuple[str | None, bool]:
        return job.config.get("experiment"), job.settings.get("split") == "val"

    finished, failed = grouped(jobs, whose), grouped(failures, whose)
    keys = sorted([*finished | failed], key=lambda key: key[1])
    return [Study(key[0], key[1], finished.get(key, []), failed.get(key, [])) for key in keys]


def show(key: str, value: Any) -> str:
    if value is None:
        return "all" if key == "tester.beta" else "none"
    if isinstance(value, bool):
        return str(value).lower()
    if key == "noise" and is_number(value):
        return f"{100 * value:.10g}%"
    if key in EPISODE_SIZES:
        return str(value).replace("-", " to ")
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def short(key: str) -> str:
    return key.removeprefix("tester.")


def without(keys: Sequence[str], *dropped: str) -> list[str]:
    return [key for key in keys if key not in dropped]


def _retrained(finished: list[dict[str, Any]]) -> list[str]:
    """Find the testers that ran with different weights under one name, such as `bundled`."""
    fingerprints: dict[tuple, set[str | None]] = {}
    for settings in finished:
        # A tester that has no file of weights gets its weights from its other settings.
        naming = "tester.weights" if settings.get("tester.weights") else "tester."
        name = frozenset(item for item in settings.items() if item[0].startswith(naming))
        fingerprints.setdefault((settings["tester"], name), set()).add(settings.get("tester_id"))
    return unique(tester for (tester, _), own in fingerprints.items() if len(own) > 1)


def _swept(planned: list[dict[str, Any]], part: str) -> dict[str, list[str]]:
    """Find the settings that varied for each `part`: each `tester`, or each `corruption`."""
    return {
        name: _varied(own, unique(k for each in own for k in each if k.startswith(f"{part}.")))
        for name, own in grouped(planned, lambda settings: settings[part]).items()
    }


def _varied(settings: list[dict[str, Any]], keys: Iterable[str]) -> list[str]:
    return [key for key in keys if len({each.get(key, "") for each in settings}) > 1]

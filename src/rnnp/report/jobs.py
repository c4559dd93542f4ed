"""Finding test jobs on disk, finished or not."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from rnnp import results
from rnnp.errors import InputError
from rnnp.util.arguments import StrPath
from rnnp.util.console import say
from rnnp.util.files import read_versioned_json
from rnnp.util.paths import text_without_paths, without_paths

EPISODE_SIZES = ("ways", "shots", "queries")  # Each is a number, or a range such as "1-10".
EPISODE_KEYS = (*EPISODE_SIZES, "episodes", "seed", "corruption", "noise")
NNP = "nnp"

Settings = dict[str, Any]


@dataclass(eq=False)
class Failure:
    """A job with no result. `config` is empty if no plan lists it."""

    folder: Path
    name: str  # The folder, relative to what all the searched folders share.
    config: dict[str, Any]
    message: str

    @cached_property
    def settings(self) -> Settings:
        if not self.config:
            return {}
        data, model = self.config.get("data") or {}, self.config.get("model") or {}
        setup = {
            "data": data.get("name"),
            "data.path": data.get("path"),
            "split": self.config.get("split"),
            "backbone": (self.config.get("backbone") or {}).get("family"),
            "model": model.get("name"),
            "checkpoint": self.config.get("checkpoint"),
        }
        return without_paths(setup | _configured(self.config))

    @property
    def shared_message(self) -> str:
        """The message without this machine's folders, for files that people share."""
        return text_without_paths(self.message, [self.config, str(self.folder)])


@dataclass(eq=False)
class Job:
    folder: Path
    name: str
    sweep: str  # The name of its sweep's folder, or of its own if it ran alone.
    result: results.Result
    episodes: dict[str, np.ndarray]  # One value per episode.

    @property
    def config(self) -> dict[str, Any]:
        return self.result.config

    @property
    def tester(self) -> str:
        return self.settings["tester"]

    @property
    def pairing(self) -> tuple[str | None, str | None]:
        """A value that is equal for two jobs if they can be compared episode by episode."""
        return self.result.fingerprints["features"], self.result.fingerprints["episodes"]

    @cached_property
    def outcome(self) -> tuple[frozenset, bytes]:
        """A value that is equal for a job and its exact repeat."""
        return frozenset(self.settings.items()), self.episodes["accuracy"].tobytes()

    @cached_property
    def example(self) -> dict[str, np.ndarray] | None:
        """One episode's moving prototypes, if the tester recorded them."""
        if not (self.folder / results.EXAMPLE).exists():
            return None
        try:
            return results.read_example(self.folder)
        except InputError as error:
            say(str(error))
            return None

    @property
    def is_plain_nnp(self) -> bool:
        """Whether this is the very NNP that every job scores beside its tester."""
        alike = np.array_equal(self.episodes["accuracy"], self.episodes["baseline_accuracy"])
        return self.tester == NNP and not self.result.normalized and alike

    @cached_property
    def settings(self) -> Settings:
        """Everything that may tell this job from another, under dotted keys."""
        setup, fingerprints = self.result.subject, self.result.fingerprints
        backbone = self.config.get("backbone") or {}
        named = "family", "name", "image_size", "config", "_target_"
        own = {key: value for key, value in backbone.items() if key not in named}
        return {
            "data": setup.data,
            "split": "val" if self.config["split"] == "val" else setup.split,
            "backbone": setup.backbone,
            "model": setup.model,
            "checkpoint": setup.checkpoint,
            "image_size": backbone.get("image_size"),
            **dict(_flatten(own, "backbone")),
            "precision": setup.precision,
            "features": setup.features,
            **{f"{name}_id": value for name, value in fingerprints.items()},
            **_configured(self.config),
            "episodes": self.result.episodes,
        }

    @property
    def provenance(self) -> Settings:
        """How the model and the tester were trained, and the device and code of the test."""
        setup = self.result.subject
        training = dict(_flatten(setup.training or {}, "training"))
        training |= _flatten(setup.tester_training or {}, "tester_training")
        training |= {"device": self.result.device, "version": self.result.version}
        return training | dict(_flatten(self.result.code, "code"))


def read_jobs(places: StrPath | Sequence[StrPath]) -> tuple[list[Job], list[Failure]]:
    """Read every test job in or under these folders, once each, in the order of their plans."""
    folders = [Path(places)] if isinstance(places, str | os.PathLike) else [*map(Path, places)]
    configs: dict[Path, dict[str, Any]] = {}
    for folder in folders:
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder: name a test run's or a sweep's folder.")
        configs |= _find(folder.resolve())
    if not configs:
        where = ", ".join(map(str, folders))
        raise InputError(f"No test job is in {where}: name a folder that `rnnp test` wrote.")

    top = Path(os.path.commonpath([folder.resolve() for folder in folders]))

    def name(folder: Path) -> str:
        return folder.relative_to(top).as_posix() if top in folder.parents else folder.name

    jobs, failures = [], []
    for folder, config in configs.items():
        sweep = folder.parent if (folder.parent / results.PLAN).exists() else folder
        try:
            jobs.append(Job(folder, name(folder), name(sweep), *_read(folder)))
        except InputError as error:
            failures.append(Failure(folder, name(folder), config, " ".join(str(error).split())))
    return jobs, failures


def _find(folder: Path) -> dict[Path, dict[str, Any]]:
    """Find each job's folder and its planned config, which is empty if there is no plan."""
    if (folder / results.PLAN).exists():
        try:
            plan = results.read_plan_content(folder)
            jobs = plan["jobs"] if plan["command"] == "test" else {}
            return {folder / name: config for name, config in jobs.items()}
        except (InputError, KeyError):  # Each result holds its own config too.
            say(f"{folder / results.PLAN} can't be read, so jobs that never ran are not listed.")
    if (folder / results.RESULT).exists() or (folder / results.ERROR).exists():
        return {folder: {}}
    children = sorted(path for path in folder.iterdir() if path.is_dir() and not path.is_symlink())
    return {job: config for child in children for job, config in _find(child).items()}


def _read(folder: Path) -> tuple[results.Result, dict[str, np.ndarray]]:
    # A job that succeeds removes its error, so an error is newer than any result beside it.
    if (folder / results.ERROR).exists():
        raise InputError(read_versioned_json(folder / results.ERROR, results.FORMAT)["message"])
    if not (folder / results.RESULT).exists():
        raise InputError("It has not finished.")
    return results.read_result(folder), results.read_arrays(folder / results.EPISODES)


def _configured(config: dict[str, Any]) -> Settings:
    tester, noise_model = dict(config["tester"]), dict(config["corruption"])
    noise_model.pop("_target_", None)
    tester.pop("display_name", None)
    settings = {key: config[key] for key in (*EPISODE_KEYS, "normalize")}
    for key, part in ("corruption", noise_model), ("tester", tester):
        settings[key] = part.pop("name")
        settings |= _flatten(part, key)
    return settings


def _flatten(value: Any, key: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for name, child in value.items():
            if name != "_target_":
                yield from _flatten(child, f"{key}.{name}")
            else:
                yield f"{key}.class", child.rpartition(".")[2]
    else:
        yield key, str(value) if isinstance(value, list) else value

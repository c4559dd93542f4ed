"""Finding test jobs on disk, finished or not."""

import os
from collections.abc import Sequence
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
    """A job that failed or did not finish. Its `config` is empty if no plan lists it."""

    folder: Path
    name: str  # The folder's path, from the common parent of the searched folders.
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
        """Return the message without any absolute path, for files that people share."""
        return text_without_paths(self.message, [self.config, str(self.folder)])


@dataclass(eq=False)
class Job:
    """A finished test job."""

    folder: Path
    name: str
    sweep: str  # The name of its sweep's folder, or of its own if it ran alone.
    result: results.Result
    episodes: dict[str, np.ndarray]  # Each score by name, with a value for every episode.

    @property
    def config(self) -> dict[str, Any]:
        return self.result.config

    @property
    def tester(self) -> str:
        return self.settings["tester"]

    @property
    def pairing(self) -> tuple[str | None, str | None]:
        """Return a value that two jobs share if they can be compared episode by episode."""
        return self.result.fingerprints["features"], self.result.fingerprints["episodes"]

    @cached_property
    def outcome(self) -> tuple[frozenset, bytes]:
        """Return a value that a job shares only with its exact repeats."""
        return frozenset(self.settings.items()), self.episodes["accuracy"].tobytes()

    @cached_property
    def settings(self) -> Settings:
        """Collect everything that may tell this job from another, under dotted keys."""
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
            **_flat(own, "backbone."),
            "precision": setup.precision,
            "features": setup.features,
            **{f"{name}_id": value for name, value in fingerprints.items()},
            **_configured(self.config),
            "episodes": self.result.episodes,
        }

    @property
    def provenance(self) -> Settings:
        """Collect how the model and the tester were trained, and the test's device and code."""
        result, setup = self.result, self.result.subject
        made = {"training": setup.training or {}, "tester_training": setup.tester_training or {}}
        tested = {"device": result.device, "version": result.version, "code": result.code}
        return _flat(made) | _flat(tested)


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
        except (InputError, KeyError):  # The report can go on, as each result has its config.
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
        settings |= _flat(part, f"{key}.")
    return settings


def _flat(node: dict[str, Any], prefix: str = "") -> Settings:
    """Put nested values under dotted keys. A `_target_` becomes the short name of its `class`."""
    flat: Settings = {}
    for key, value in node.items():
        if isinstance(value, dict):
            flat |= _flat(value, f"{prefix}{key}.")
        elif key == "_target_":
            flat[f"{prefix}class"] = value.rpartition(".")[2]
        else:
            flat[f"{prefix}{key}"] = str(value) if isinstance(value, list) else value
    return flat

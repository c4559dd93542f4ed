"""Finding the checkpoint that a setting such as `checkpoint=auto` stands for, and reading it."""

import os
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from rnnp import pretrained
from rnnp.data.migration import recorded_classes
from rnnp.data.trained_classes import TrainedClasses
from rnnp.errors import InputError
from rnnp.jobs import Config, parts
from rnnp.jobs.grid import Groups
from rnnp.jobs.migration import has_diverged, unlisted_start
from rnnp.jobs.plan import planned_config, weights_path
from rnnp.nets.checkpoint import (
    BEST,
    FINISHED,
    Checkpoint,
    Role,
    read_checkpoint,
    read_run,
    require_network,
)
from rnnp.util.console import say, say_once
from rnnp.util.paths import with_paths

Metadata = Mapping[str, Any]
NO_CHECKPOINT: Metadata = {"model": None, "backbone": {}, "data": None, "adapts": False}


class Checkpoints:
    """Finds checkpoints. It reads each once, so that all the jobs of a sweep see the same ones.

    In its methods, `named` holds the settings that the user gave for the `model`, the `backbone`
    and the `data`, laid out as a checkpoint's metadata is. The checkpoint decides the rest.
    """

    def __init__(self, groups: Groups) -> None:
        self.groups = groups
        self.metadata, self._has_diverged = cache(local_metadata), cache(has_diverged)
        # For each thing that the user named, this lists the data or backbones that `auto` chose.
        self._chosen: dict[str, dict[str, str]] = defaultdict(dict)

    def resolve(self, setting: str, named: Metadata) -> tuple[str, Metadata]:
        """Return `bundled` or a path, and its metadata. Refuse one that contradicts `named`."""
        if setting == "auto":
            setting = self._automatic(named)
        if setting == pretrained.BUNDLED:
            metadata = self._bundled(named)
        else:
            path = Path(setting).expanduser().absolute()
            setting = str(path / BEST if path.is_dir() else path)
            metadata = self.metadata(Path(setting))
        require_network(setting, metadata)
        wanted = _identity(named) | {"backbone.weights": named["backbone"].get("weights")}
        held = _identity(metadata) | {"backbone.weights": "its own weights"}
        for key, value in wanted.items():
            if not key.startswith("data") and value not in (None, held[key]):
                raise InputError(
                    f"{key}={value} was named, but the checkpoint {setting} holds {held[key]}: "
                    f"leave {key} out, or use another checkpoint."
                )
        return setting, metadata

    def require_comparable(self, config: Config, named: Metadata) -> None:
        """Refuse to let `checkpoint=auto` vary the data or the backbone, unless they are swept."""
        for part in "data", "backbone":
            kind = config[part].get("name") or config[part]["family"]
            if config[part].get("path") and not self._is_benchmark(kind):
                kind += f" at {config[part]['path']}"
            found = self._chosen[f"{part} {named[part]}"]
            found[kind] = f"{config['model']['name']} on {kind} ({config['checkpoint']})"
            if len(found) > 1:
                raise InputError(
                    f"checkpoint=auto would compare {' with '.join(sorted(found.values()))}: "
                    f"name the {part}, or the checkpoints."
                )

    def _automatic(self, named: Metadata) -> str:
        """Return the folder of the newest run that matches, or else `bundled`."""
        for folder, metadata in self._finished_runs:
            if self._matches(named, metadata):
                if not self._has_diverged(folder):
                    return str(folder)
                say_once(f"checkpoint=auto passes over {folder}. Its training diverged.")
        may_be_bundled = named["model"]["name"] in (None, *pretrained.MODELS)
        if may_be_bundled and self._matches(named, self._bundled(named)):
            return pretrained.BUNDLED
        wanted = " ".join(f"{key}={value}" for key, value in _identity(named).items() if value)
        raise InputError(
            f"No finished run under outputs/, and no bundled model, has {wanted}: "
            f"train one with `python train.py {wanted}`, or name a checkpoint."
        )

    def _matches(self, named: Metadata, metadata: Metadata) -> bool:
        wanted, held = _identity(named), _identity(metadata)
        if self._is_benchmark(held["data"]):
            del wanted["data.path"]
        elif named["data"].get("download"):  # Only a benchmark can be downloaded.
            return False
        return all(value in (None, held[key]) for key, value in wanted.items())

    def _is_benchmark(self, data: str) -> bool:
        """Tell whether the data set of this name is the same wherever a copy of it lies."""
        is_known = data in self.groups.options("data")
        return is_known and parts.source_class(self.groups.file("data", data)).same_anywhere

    def _bundled(self, named: Metadata) -> Metadata:
        """Return the metadata of the named bundled model, which by default is FEAT on Conv-4."""
        if (model := named["model"]["name"] or pretrained.MODELS[0]) not in pretrained.MODELS:
            raise InputError(f"No {model} model is bundled: use model=protonet or model=feat.")
        path = pretrained.checkpoint_path(model, named["backbone"].get("family", ""))
        return self.metadata(path if path.exists() else pretrained.checkpoint_path(model))

    @cached_property
    def _finished_runs(self) -> list[tuple[Path, Metadata]]:
        """List the runs under outputs/ whose models can be tested, newest first."""
        runs = []
        for parent, folders, files in os.walk("outputs", followlinks=True):
            folders[:] = [name for name in folders if name not in ("wandb", ".hydra")]
            metadata = _finished(Path(parent)) if FINISHED in files and BEST in files else None
            if metadata and metadata["role"] == Role.MODEL:
                runs.append((Path(parent), metadata))
        return sorted(runs, key=lambda run: run[1]["finished"], reverse=True)


def _identity(metadata: Metadata) -> dict[str, Any]:
    """Return the settings that tell one run from another, as a user would type them."""
    backbone, data = metadata["backbone"], metadata["data"] or {}
    return {
        "model": metadata["model"]["name"],
        "backbone": backbone.get("family"),
        "backbone.name": backbone.get("name"),
        "data": data.get("name"),
        "data.path": data.get("path") and str(Path(data["path"]).absolute()),
    }


def _finished(folder: Path) -> Metadata | None:
    """Return a run's metadata: from `run.json`, which is quick, or else from its checkpoint."""
    with suppress(InputError):
        return _with_local_paths(read_run(folder), folder)
    try:
        ended = datetime.fromtimestamp((folder / BEST).stat().st_mtime, UTC).isoformat()
        return local_metadata(folder) | {"finished": ended}
    except InputError as error:
        say(f"checkpoint=auto passes over {folder}. {error}")
        return None


def local_metadata(path: Path) -> dict[str, Any]:
    """Read the metadata of a checkpoint or of a run's folder, with this machine's paths."""
    checkpoint = read_checkpoint(path)
    return _with_local_paths(checkpoint.metadata, checkpoint.path.absolute().parent)


def _with_local_paths(metadata: Metadata, folder: Path) -> dict[str, Any]:
    """Put back the absolute paths, which a checkpoint leaves out and its run's plan still has."""
    stored = {key: metadata[key] for key in ("data", "backbone", "tester") if metadata.get(key)}
    return {**metadata, **with_paths(stored, planned_config(folder))}


def trained_classes(config: Config, resumed: Path | None = None) -> TrainedClasses:
    """Gather the training classes of a job's network and tester, and of the file it resumes."""
    tester = tester_checkpoint(config)
    starts = weights_path(config), tester and tester.path, resumed
    trained, lineage = TrainedClasses(), [path.resolve() for path in starts if path]
    for path in lineage:  # The loop appends the checkpoints that these started from.
        trained |= recorded_classes(local_metadata(path), config["data"])
        try:
            if (start := unlisted_start(path)) and start not in lineage:
                lineage.append(start)
        except (InputError, OSError):
            trained |= TrainedClasses(may_lack_some=True)
    return trained


def tester_checkpoint(config: Config) -> Checkpoint | None:
    """Read the tester's checkpoint that the job loads, unless it loads none or a bundled one."""
    # `model=sieve` trains a tester without a `tester` node, and starts from `model.weights`.
    weights = (config.get("tester") or config["model"]).get("weights")
    return None if weights in (None, pretrained.BUNDLED) else if_sound(Path(str(weights)))


def if_sound(path: Path) -> Checkpoint | None:
    """Read a checkpoint, unless it is missing or damaged."""
    with suppress(InputError):
        return read_checkpoint(path)
    return None

"""Finding the checkpoint that a setting such as `checkpoint=auto` stands for, and reading it."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Self

from rnnp import pretrained
from rnnp.data.migration import recorded_classes
from rnnp.data.trained_classes import TrainedClasses
from rnnp.errors import InputError
from rnnp.jobs.migration import has_diverged, unlisted_start
from rnnp.jobs.plan import planned_config
from rnnp.nets.checkpoint import BEST, FINISHED, Role, read_checkpoint, read_run, require_network
from rnnp.util.console import say
from rnnp.util.paths import with_paths

Metadata = Mapping[str, Any]
NO_CHECKPOINT: Metadata = {"model": None, "backbone": {}, "data": None, "adapts": False}


@dataclass(frozen=True)
class Named:
    """What the user said of the model, the backbone and the data. A checkpoint decides the rest."""

    model: str | None
    backbone: dict[str, Any]
    data: dict[str, Any]

    @classmethod
    def of(cls, metadata: Metadata) -> Self:
        return cls(metadata["model"]["name"], metadata["backbone"], metadata["data"] or {})

    def identity(self) -> dict[str, Any]:
        """Return the settings that tell one run from another, as a user would type them."""
        return {
            "model": self.model,
            "backbone": self.backbone.get("family"),
            "backbone.name": self.backbone.get("name"),
            "data": self.data.get("name"),
            "data.path": self.data.get("path") and str(Path(self.data["path"]).absolute()),
        }


class Checkpoints:
    """Looks each file and folder up once, so that all the jobs of a sweep see the same ones."""

    def __init__(self, is_benchmark: Callable[[str], bool]) -> None:
        self._is_benchmark = is_benchmark

    @lru_cache(64)  # noqa: B019
    def metadata(self, path: Path) -> Metadata:
        return local_metadata(path)

    @lru_cache(64)  # noqa: B019
    def _is_usable(self, folder: Path) -> bool:
        if diverged := has_diverged(read_checkpoint(folder)):
            say(f"checkpoint=auto passes over {folder}. Its training diverged.")
        return not diverged

    def resolve(self, setting: str, named: Named) -> tuple[str, Metadata]:
        """Return `bundled` or a checkpoint's path, and its metadata, which agrees with `named`."""
        if setting == "auto":
            setting = self._automatic(named)
        if setting == pretrained.BUNDLED:
            metadata = self._bundled(named)
        else:
            path = Path(setting).expanduser().absolute()
            setting = str(path / BEST if path.is_dir() else path)
            metadata = self.metadata(Path(setting))
        require_network(setting, metadata)
        wanted = named.identity() | {"backbone.weights": named.backbone.get("weights")}
        held = Named.of(metadata).identity() | {"backbone.weights": "its own weights"}
        for key, value in wanted.items():
            if not key.startswith("data") and value not in (None, held[key]):
                raise InputError(
                    f"{key}={value} was named, but the checkpoint {setting} holds {held[key]}: "
                    f"leave {key} out, or use another checkpoint."
                )
        return setting, metadata

    def _automatic(self, named: Named) -> str:
        """Return the folder of the newest run that matches, or else `bundled`."""
        for folder, metadata in self._finished_runs:
            if self._matches(named, metadata) and self._is_usable(folder):
                return str(folder)
        if named.model in (None, *pretrained.MODELS) and self._matches(named, self._bundled(named)):
            return pretrained.BUNDLED
        wanted = " ".join(f"{key}={value}" for key, value in named.identity().items() if value)
        raise InputError(
            f"No finished run under outputs/, and no bundled model, has {wanted}: "
            f"train one with `python train.py {wanted}`, or name a checkpoint."
        )

    def _matches(self, named: Named, metadata: Metadata) -> bool:
        wanted, held = named.identity(), Named.of(metadata).identity()
        if self._is_benchmark(held["data"]):
            del wanted["data.path"]
        elif named.data.get("download"):  # Only a benchmark can be downloaded.
            return False
        return all(value in (None, held[key]) for key, value in wanted.items())

    def _bundled(self, named: Named) -> Metadata:
        """Return the metadata of the named bundled model. What isn't named is the default."""
        model, family = named.model or pretrained.MODELS[0], named.backbone.get("family", "")
        if model not in pretrained.MODELS:
            raise InputError(f"No {model} model is bundled: use model=protonet or model=feat.")
        path = pretrained.checkpoint_path(model, family)
        return self.metadata(path if path.exists() else pretrained.checkpoint_path(model))

    @cached_property
    def _finished_runs(self) -> list[tuple[Path, Metadata]]:
        """The runs under outputs/ whose models can be tested, newest first."""
        runs = []
        for parent, folders, files in os.walk("outputs", followlinks=True):
            folders[:] = [name for name in folders if name not in ("wandb", ".hydra")]
            metadata = _finished(Path(parent)) if FINISHED in files and BEST in files else None
            if metadata and metadata["role"] == Role.MODEL:
                runs.append((Path(parent), metadata))
        return sorted(runs, key=lambda run: run[1]["finished"], reverse=True)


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
    parts = {key: metadata[key] for key in ("data", "backbone", "tester") if metadata.get(key)}
    return {**metadata, **with_paths(parts, planned_config(folder))}


def trained_classes(paths: Iterable[Path], data: Mapping[str, Any]) -> TrainedClasses:
    """Gather the training classes of these checkpoints, for a job with these `data` settings."""
    trained, lineage = TrainedClasses(), [path.resolve() for path in paths]
    for path in lineage:  # The list grows, by the checkpoints that these started from.
        trained |= recorded_classes(local_metadata(path), data)
        try:
            start = unlisted_start(read_checkpoint(path))
            if start and (start := read_checkpoint(start).path.resolve()) not in lineage:
                lineage.append(start)
        except (InputError, OSError):
            trained |= TrainedClasses(may_lack_some=True)
    return trained


def tester_checkpoints(config: Mapping[str, Any]) -> list[Path]:
    """Return the checkpoint that the job's tester loads, unless it loads none or a bundled one."""
    weights = (config.get("tester") or {}).get("weights")
    if weights not in (None, pretrained.BUNDLED):
        with suppress(InputError):
            return [read_checkpoint(str(weights)).path]
    return []

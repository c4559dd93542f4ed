"""What `checkpoint=auto` and `checkpoint=bundled` stand for."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from rnnp import pretrained
from rnnp.errors import InputError
from rnnp.files import read_versioned_json
from rnnp.migration import upgraded_metadata
from rnnp.nets.checkpoint import BEST, FINISHED, FORMAT, Role, read_checkpoint

OUTPUTS = Path("outputs")
Metadata = Mapping[str, Any]


@dataclass(frozen=True)
class Named:
    """What the user said of the model, the backbone and the data; the rest is left open."""

    model: str | None
    backbone: dict[str, Any]
    data: dict[str, Any]

    def matches(self, metadata: Metadata, same_anywhere: Callable[[str], bool]) -> bool:
        identifying = [
            (self.model, metadata["model"]["name"]),
            (self.backbone.get("family"), metadata["backbone"]["family"]),
            (self.backbone.get("name"), metadata["backbone"].get("name")),
            (self.data.get("name"), metadata["data"]["name"]),
        ]
        # A benchmark is the same wherever it lies; any other data is known by its path.
        if not same_anywhere(metadata["data"]["name"]):
            identifying.append((self.data.get("path"), metadata["data"].get("path")))
            identifying.append((self.data.get("download") or None, None))
        return all(named in (None, found) for named, found in identifying)


class Checkpoints:
    """Looks each file and folder up once, so that all jobs of a sweep see the same ones."""

    def __init__(self, same_anywhere: Callable[[str], bool]) -> None:
        """`same_anywhere` says of a data set's name whether it is a benchmark's."""
        self._same_anywhere = same_anywhere
        self._metadata_by_path: dict[Path, Metadata] = {}

    def resolve(self, setting: str, named: Named) -> tuple[str, Metadata]:
        """The `checkpoint` for the job's config, which is `bundled` or a file, and its metadata."""
        if setting == pretrained.BUNDLED:
            model = named.model or pretrained.MODELS[0]
            if model not in pretrained.MODELS:
                raise InputError(f"No {model} model is bundled: use model=protonet or model=feat.")
            return setting, self.metadata(pretrained.checkpoint_path(model))
        if setting == "auto":
            return self._automatic(named)
        path = Path(setting).expanduser().absolute()
        path = path / BEST if path.is_dir() else path
        return str(path), self.metadata(path)

    def _automatic(self, named: Named) -> tuple[str, Metadata]:
        for folder, metadata in self._finished_runs:
            if named.matches(metadata, self._same_anywhere):
                return self.resolve(str(folder), named)
        for model in pretrained.MODELS:
            metadata = self.metadata(pretrained.checkpoint_path(model))
            if named.matches(metadata, self._same_anywhere):
                return pretrained.BUNDLED, metadata
        settings = {
            "model": named.model,
            "backbone": named.backbone.get("family"),
            "backbone.name": named.backbone.get("name"),
            "data": named.data.get("name"),
            "data.path": named.data.get("path"),
        }
        wanted = " ".join(f"{key}={value}" for key, value in settings.items() if value)
        raise InputError(
            f"No finished run under {OUTPUTS}/, and no bundled model, has "
            f"{wanted}: train one with `python train.py {wanted}`, or name a checkpoint."
        )

    @cached_property
    def _finished_runs(self) -> list[tuple[Path, Metadata]]:
        """Of the models that can be tested, newest first."""
        runs = [
            (folder, upgraded_metadata(read_versioned_json(folder / FINISHED, FORMAT)))
            for folder in _run_folders()
        ]
        episodic = [run for run in runs if run[1]["role"] == Role.MODEL]
        return sorted(episodic, key=lambda run: run[1]["finished"], reverse=True)

    def metadata(self, path: Path) -> Metadata:
        if path not in self._metadata_by_path:
            self._metadata_by_path[path] = read_checkpoint(path).metadata
        return self._metadata_by_path[path]


def _run_folders() -> Iterator[Path]:
    for parent, folders, files in os.walk(OUTPUTS, followlinks=True):
        folders[:] = [name for name in folders if name not in ("wandb", ".hydra")]
        if FINISHED in files and BEST in files:
            yield Path(parent)

"""Reading checkpoints: a Lightning file with metadata that says how to rebuild the network."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any

from torch import nn

from rnnp.errors import InputError, missing_checkpoint
from rnnp.migration import upgraded_metadata
from rnnp.nets.backbone import Backbone, Weights
from rnnp.nets.feat_format import import_feat
from rnnp.nets.migration import SIEVE_FORMAT, upgrade_sieve_run
from rnnp.nets.network import Network, build_backbone
from rnnp.nets.rounding import from_bytes
from rnnp.nets.weights import load_weights, read_tensors
from rnnp.util.arguments import StrPath, storable
from rnnp.util.files import read_versioned_json, require_format

FORMAT = 2
METADATA = "rnnp"
RANGES = "rnnp_ranges"  # The key for the ranges of weights that were rounded to one byte each.
BEST, LAST = "best.ckpt", "last.ckpt"
FINISHED = "run.json"  # The best checkpoint's metadata, written when a run ends.


class Role(StrEnum):
    """What a run trains."""

    MODEL = "model"  # A network for few-shot testing. `checkpoint=auto` looks for these.
    PRETRAINING = "pretraining"  # A backbone for such a model to start from.
    TESTER = "tester"


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint's content, upgraded to today's format."""

    path: Path
    # The metadata has the `format`, the run's `role` and `val_accuracy`, its `model`, `backbone`
    # and `data` settings, and whether the network `adapts`.
    metadata: dict[str, Any]
    weights: Weights
    hyper_parameters: dict[str, Any] = field(default_factory=dict)

    @property
    def model(self) -> str:
        return self.metadata["model"]["name"]

    @property
    def training(self) -> dict[str, Any]:
        """The record of its training. FEAT's files, the bundled Conv-4s and format 1 have none."""
        return self.metadata.get("training", {})

    @property
    def backbone_settings(self) -> dict[str, Any]:
        """The settings that build the backbone of these weights."""
        require_network(self.path, self.metadata)
        return self.metadata["backbone"] | {"pretrained": False}

    def network(self, backbone: Backbone | None = None) -> Network:
        """Build the network with these weights, in evaluation mode.

        Give a `backbone` to use another image size, or if it isn't a built-in one.
        """
        backbone = backbone or build_backbone(self.backbone_settings)
        network = Network(backbone, adapts=self.metadata["adapts"])
        self.load_into(network, "network.")
        return network.eval()

    def load_into(self, module: nn.Module, prefix: str = "") -> None:
        """Load the weights under `prefix`. They must be exactly those that `module` has."""
        own = {k.removeprefix(prefix): v for k, v in self.weights.items() if k.startswith(prefix)}
        load_weights(module, own, self.path)


def read_checkpoint(path: StrPath) -> Checkpoint:
    """Read a file, or the best checkpoint of a run's folder. Nothing in the file is executed."""
    path = Path(path)
    if path.is_dir():
        path = path / BEST
    if not path.is_file():
        raise missing_checkpoint(path)
    content = read_tensors(path)
    if isinstance(content, dict) and "params" in content:
        metadata, weights = import_feat(path, content["params"])
        return Checkpoint(path, upgraded_metadata({"format": 1, **metadata}), weights)
    if not isinstance(content, dict) or METADATA not in content:
        raise InputError(
            f"{path} is not a checkpoint of rnnp or of FEAT: use a training run's {BEST}, or one "
            "of FEAT's .pth files. A plain state dict goes in backbone.weights."
        )
    require_format(path, content[METADATA]["format"], FORMAT)
    metadata = upgraded_metadata(storable(content[METADATA]))
    if metadata["model"]["name"] == "sieve":
        upgrade_sieve_run(content, metadata)
        require_format(path, metadata["network"]["format"], SIEVE_FORMAT)
    weights = content["state_dict"]
    for name, ranges in content.get(RANGES, {}).items():
        weights[name] = from_bytes(weights[name], *ranges)
    # Format 1 and the bundled files store a model's arguments only among its settings.
    settings = {key: value for key, value in metadata["model"].items() if key != "name"}
    return Checkpoint(path, metadata, weights, content.get("hyper_parameters") or settings)


def read_run(folder: Path) -> dict[str, Any]:
    """Read a finished run's `run.json`: its best checkpoint's metadata, and when it `finished`."""
    with suppress(KeyError, TypeError):
        metadata = upgraded_metadata(read_versioned_json(folder / FINISHED, FORMAT))
        if metadata.keys() >= {"role", "model", "backbone", "val_accuracy", "finished"}:
            return metadata
    raise InputError(f"{folder / FINISHED} is damaged: resume the run to write it again.")


def require_network(path: StrPath, metadata: Mapping[str, Any]) -> None:
    """Refuse a checkpoint that holds a tester, where a backbone is needed."""
    if metadata["role"] == Role.TESTER:
        name = metadata.get("tester", metadata["model"])["name"]
        raise InputError(
            f"{path} holds a tester, not a backbone: use it as tester={name} tester.weights=PATH."
        )

"""Training Sieve on several backbones' features of the base classes."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch import Tensor

from rnnp import pretrained
from rnnp.data.batches import Batches
from rnnp.data.features import Features, read_features
from rnnp.data.mix.batches import MixBatch, NoisyMix
from rnnp.data.mix.pool import as_loose_as
from rnnp.engine import Config
from rnnp.episode import Task
from rnnp.errors import InputError, require_count
from rnnp.models.tester_learner import TesterLearner
from rnnp.nets.backbone import Backbone
from rnnp.nets.checkpoint import METADATA, read_checkpoint
from rnnp.nets.timm_backbone import timm_backbone
from rnnp.testers.learned import PREFIX
from rnnp.testers.sieve.loss import sieve_loss
from rnnp.testers.sieve.migration import FORMAT, from_format_1
from rnnp.testers.sieve.network import SieveNetwork


class SieveLearner(TesterLearner):
    """Minimises `sieve_loss` over the episodes of `NoisyMix`.

    Args:
        backbones: Each is a checkpoint, or the `name` and `image_size` of a timm model.
        crowd: A feature file with people's labels in `given_labels`. Only training draws on it.
    """

    def __init__(
        self,
        config: Config,
        optimizer: Config,
        backbones: Sequence[str | Config],
        images_per_class: int | None,
        rounds: int,
        width: int,
        batch_size: int,
        support_weight: float,
        crowd: str | None = None,
    ) -> None:
        for name, count in ("rounds", rounds), ("width", width), ("batch_size", batch_size):
            require_count(f"model.{name}", count)
        super().__init__(config, optimizer)
        self.metadata |= {"network": {"format": FORMAT, "rounds": rounds, "width": width}}
        self.network = SieveNetwork(rounds, width)
        self.batch_size, self.support_weight = batch_size, support_weight
        self.crowd = None if crowd is None else _read_crowd(Path(crowd))
        self.features: dict[str, list[Features]] = {"train": [], "val": []}
        for backbone in map(_backbone, backbones):
            base, novel = (
                self.frozen_features(backbone, s, images_per_class) for s in self.features
            )
            self.features["train"].append(as_loose_as(base, novel))
            self.features["val"].append(novel)

    def batches(self, split: str, episodes: int) -> Batches:
        batches, seed = math.ceil(episodes / self.batch_size), self.config["seed"]
        crowd = self.crowd if split == "train" else None
        return NoisyMix(self.features[split], crowd, batches, self.batch_size, seed)

    def loss_and_logits(self, batch: MixBatch) -> tuple[Tensor, Tensor]:
        task = Task(batch.support, batch.labels, batch.query, checked=batch.checked)
        return sieve_loss(self.network, task, batch.truth, batch.target, self.support_weight)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """A run of format 1 goes on from its weights and its rate, with new moments."""
        if checkpoint[METADATA]["network"].get("format", 1) == 1:
            checkpoint["state_dict"] = from_format_1(checkpoint["state_dict"], self.network, PREFIX)
            for optimizer in checkpoint["optimizer_states"]:
                optimizer["state"] = {}
                optimizer["param_groups"][0]["params"] = list(range(len([*self.parameters()])))


def _backbone(entry: str | Config) -> Backbone:
    if isinstance(entry, str):
        return read_checkpoint(pretrained.locate(entry)).network().backbone
    return timm_backbone(**entry)


def _read_crowd(path: Path) -> Features:
    crowd = read_features(path)
    if crowd.given_labels is None:
        raise InputError(
            f"{path} has no `given_labels`: set model.crowd to a feature file that has people's "
            "labels beside the true ones."
        )
    return crowd

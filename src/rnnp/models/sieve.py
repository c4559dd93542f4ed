"""Training Sieve on several backbones' features of the base classes."""

import math
from collections.abc import Sequence

from torch import Tensor
from torch.nn.functional import cross_entropy

from rnnp import pretrained
from rnnp.data.batches import Batches
from rnnp.data.features import Features
from rnnp.data.noisy_mix import NoisyBatch, NoisyMix, as_loose_as
from rnnp.engine import Config
from rnnp.episode import Task
from rnnp.errors import require_count
from rnnp.models.tester_learner import TesterLearner, mean_over_supports
from rnnp.nets.backbone import Backbone
from rnnp.nets.checkpoint import read_checkpoint
from rnnp.nets.timm_backbone import timm_backbone
from rnnp.testers.sieve.network import SieveNetwork


class SieveLearner(TesterLearner):
    """The queries' cross-entropy, plus `support_weight` x that of the supports' true classes.

    Each of `backbones` is a checkpoint, or the `name` and `image_size` of a timm model.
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
    ) -> None:
        for name, count in ("rounds", rounds), ("width", width), ("batch_size", batch_size):
            require_count(f"model.{name}", count)
        super().__init__(config, optimizer)
        self.metadata |= {"network": {"rounds": rounds, "width": width}}
        self.network = SieveNetwork(rounds, width)
        self.batch_size, self.support_weight = batch_size, support_weight
        self.features: dict[str, list[Features]] = {"train": [], "val": []}
        for backbone in map(_backbone, backbones):
            base, novel = (
                self.frozen_features(backbone, s, images_per_class) for s in self.features
            )
            self.features["train"].append(as_loose_as(base, novel))
            self.features["val"].append(novel)

    def batches(self, split: str, episodes: int) -> Batches:
        batches, seed = math.ceil(episodes / self.batch_size), self.config["seed"]
        return NoisyMix(self.features[split], batches, self.batch_size, seed, split == "train")

    def loss_and_logits(self, batch: NoisyBatch) -> tuple[Tensor, Tensor]:
        logits, beliefs = self.network(Task(batch.support, batch.labels, batch.query))
        truth = batch.truth % (batch.labels.shape[-1] + 1)  # An outsider is the last class.
        *early, last = (
            mean_over_supports(cross_entropy(belief.mT, truth, reduction="none"), batch.labels)
            for belief in beliefs
        )
        supports = last + 0.1 * sum(early)
        return cross_entropy(logits.mT, batch.target) + self.support_weight * supports, logits


def _backbone(entry: str | Config) -> Backbone:
    if isinstance(entry, str):
        return read_checkpoint(pretrained.locate(entry)).network().backbone
    return timm_backbone(**entry)

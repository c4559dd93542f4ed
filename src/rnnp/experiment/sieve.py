"""Training Sieve on several backbones' features of the base classes."""

import math
from collections.abc import Sequence

from torch import Tensor
from torch.nn.functional import cross_entropy

from rnnp import pretrained
from rnnp.episode import Task
from rnnp.errors import require_count
from rnnp.experiment.batches import Batches
from rnnp.experiment.learner import Config
from rnnp.experiment.noisy_mix import NoisyBatch, NoisyMix
from rnnp.experiment.tester_learner import TesterLearner, mean_over_supports
from rnnp.nets.backbone import Backbone
from rnnp.nets.checkpoint import read_checkpoint
from rnnp.nets.timm_backbone import timm_backbone
from rnnp.testers.sieve_network import SieveNetwork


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
        self.card |= {"network": {"rounds": rounds, "width": width}}
        self.network = SieveNetwork(rounds, width)
        self.backbones, self.images_per_class = backbones, images_per_class
        self.batch_size, self.support_weight = batch_size, support_weight

    def batches(self, split: str, episodes: int) -> Batches:
        features = [
            self.frozen_features(_backbone(entry), split, self.images_per_class)
            for entry in self.backbones
        ]
        batches = math.ceil(episodes / self.batch_size)
        return NoisyMix(features, batches, self.batch_size, self.config["seed"], split == "train")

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

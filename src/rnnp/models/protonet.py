"""Prototypical networks (Snell, Swersky and Zemel, NeurIPS 2017)."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from rnnp.data.batches import Batches, EpisodeBatch, EpisodeBatches
from rnnp.engine import Config
from rnnp.episode import Episodes
from rnnp.errors import require_positive
from rnnp.models.backbone_learner import BackboneLearner


class ProtoNet(BackboneLearner):
    """Cross-entropy of -squared distance / `temperature`, one episode a step."""

    def __init__(
        self, config: Config, optimizer: Config, temperature: float, *, adapts: bool = False
    ) -> None:
        require_positive("model.temperature", temperature)
        super().__init__(config, optimizer, adapts=adapts)
        self.temperature = temperature

    def training_batches(self) -> Batches:
        episodes = self.config["episodes"]
        return EpisodeBatches(self.train_images, self.spec, episodes, size=1, endless=True)

    def training_step(self, batch: EpisodeBatch) -> Tensor:
        images = torch.cat([batch.support, batch.query], 1)
        features = self.network.backbone(images.flatten(0, 1)).unflatten(0, images.shape[:2])
        # Half precision is fine for the convolutions, but too coarse for squared distances.
        with torch.autocast(self.device.type, enabled=False):
            support, query = features.float().tensor_split([batch.support.shape[1]], 1)
            logits = -self.distances(support, batch.episodes.given, query) / self.temperature
            loss = cross_entropy(logits.mT, batch.episodes.target)
            loss = loss + self.auxiliary_loss(support, query, batch.episodes)
        return self.log_step(loss, logits, batch.episodes.target)

    def auxiliary_loss(self, support: Tensor, query: Tensor, episodes: Episodes) -> Tensor | float:
        return 0.0

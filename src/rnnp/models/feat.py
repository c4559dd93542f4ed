"""FEAT (Ye, Hu, Zhan and Sha, CVPR 2020): ProtoNet with attention over the class means."""

from typing import Any

import torch
from torch import Tensor

from rnnp.engine.datamodule import FewShotData
from rnnp.episode import Adapter, Episodes, query_loss
from rnnp.errors import InputError, require_non_negative, require_positive
from rnnp.models.augment import Augmentation
from rnnp.models.backbone_learner import AugmentationLike
from rnnp.models.learner import OptimizerLike
from rnnp.models.optimizer import Optimizer
from rnnp.models.protonet import ProtoNet
from rnnp.nets.backbone import Backbone
from rnnp.nets.prototypes import squared_distances


class Feat(ProtoNet):
    """Trains ProtoNet's loss on the adapted class means, plus `balance * contrastive_loss`."""

    adapts = True

    def __init__(
        self,
        backbone: Backbone,
        temperature: float = 32,
        balance: float = 0.1,
        auxiliary_temperature: float = 64,
        adapter_rate_factor: float = 1,
        optimizer: OptimizerLike = Optimizer(),
        augmentation: AugmentationLike = Augmentation(),
    ) -> None:
        require_non_negative("model.balance", balance)
        require_positive("model.auxiliary_temperature", auxiliary_temperature)
        require_non_negative("model.adapter_rate_factor", adapter_rate_factor)
        super().__init__(backbone, temperature, optimizer, augmentation)
        self.balance = balance
        self.auxiliary_temperature = auxiliary_temperature
        self.adapter_rate_factor = adapter_rate_factor

    def check(self, data: FewShotData) -> None:
        super().check(data)
        if data.spec.noise_model().uneven:
            raise InputError(
                "FEAT trains on labels that keep their counts: use another corruption."
            )

    def parameter_groups(self) -> list[dict[str, Any]]:
        assert self.network.adapter is not None
        adapter_rate = self.optimizer.rate * self.adapter_rate_factor
        return [
            {"params": self.network.backbone.parameters()},
            {"params": self.network.adapter.parameters(), "lr": adapter_rate},
        ]

    def auxiliary_loss(self, support: Tensor, query: Tensor, episodes: Episodes) -> Tensor:
        members = torch.cat([support, query], 1)
        labels = torch.cat([episodes.given, episodes.target], 1)
        # The classes must be of one size, so each is cut to the fewest shots plus queries.
        spec = self.data.spec
        ways = torch.arange(self.data.batch_ways, device=self.device).unsqueeze(-1)
        ends = (labels.unsqueeze(1) <= ways).sum(-1, keepdim=True)  # Padding sorts first.
        last = ends + torch.arange(-spec.fewest_shots - spec.fewest_queries, 0, device=self.device)
        chosen = labels.argsort(stable=True).gather(1, last.flatten(1))
        return self.balance * contrastive_loss(
            members.take_along_dim(chosen.unsqueeze(-1), 1).unflatten(1, (len(ways), -1)),
            self.network.adapt,
            self.auxiliary_temperature,
        )


def contrastive_loss(members: Tensor, adapt: Adapter, temperature: float) -> Tensor:
    """Return FEAT's auxiliary loss, for `members` of shape [episodes, ways, per class, dim].

    Each class passes through the adapter as one set, and its mean is a centre. The unadapted
    members are classified against those centres.
    """
    episodes, ways, per_class, _ = members.shape
    logits = -squared_distances(members.flatten(1, 2), adapt(members).mean(2)) / temperature
    target = torch.arange(ways, device=members.device).repeat_interleave(per_class)
    return query_loss(logits, target.expand(episodes, -1))

"""Testers that train two copies of the backbone on an episode (the RNNP paper's Table 6)."""

import math
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from rnnp.defaults import MAX_STEPS
from rnnp.episode import Prediction, Task, Tester
from rnnp.errors import require_count, require_positive, require_share
from rnnp.nets.prototypes import squared_distances, weighted_means
from rnnp.testers.scale import spread

HEAD_TEMPERATURE = 0.25  # It divides a peer's squared distances, in units of `spread`.


class Peer(nn.Module):
    """Classifies images with its own copy of the backbone, and class centres that it learns."""

    def __init__(self, backbone: nn.Module, centres: Tensor, temperature: Tensor) -> None:
        super().__init__()
        # Batch norm stays frozen: a few images give poor statistics, and queries must not mix.
        self.backbone = deepcopy(backbone).eval().requires_grad_()
        self.unit = temperature.sqrt()
        self.centres = nn.Parameter(centres / self.unit)

    def forward(self, images: Tensor) -> Tensor:
        return -squared_distances(self.backbone(images) / self.unit, self.centres)


class PeerTraining(Tester):
    """Fine-tunes two new peers on each episode with Adam, and then averages their logits.

    Args:
        assumed_noise: The share of supports, those with the highest loss, that a step ignores.
            It starts lower, and reaches this value halfway through.
        steps: How many updates Adam makes, each on all the supports.
        rate: Adam's learning rate.
    """

    needs_pixels = True

    def __init__(self, assumed_noise: float = 0.4, steps: int = 3, rate: float = 1e-4) -> None:
        super().__init__()
        require_share("tester.assumed_noise", assumed_noise, zero=True)
        require_count("tester.steps", steps, maximum=MAX_STEPS)
        require_positive("tester.rate", rate)
        self.assumed_noise, self.steps, self.rate = assumed_noise, steps, rate

    def loss(self, first: Tensor, second: Tensor, labels: Tensor, kept_share: float) -> Tensor:
        """Compute the loss from the peers' logits, [supports, ways], and the labels, [supports]."""
        raise NotImplementedError

    def forward(self, task: Task) -> Prediction:
        assert task.pixels is not None
        logits = []
        for episode, scale in enumerate(spread(task)):
            real = task.present[episode, :, 0] > 0
            images, labels = task.pixels.support[episode], task.labels[episode, real]
            # Equal peers could teach each other nothing, so they start from different means.
            weights = torch.from_numpy(np.random.default_rng(0).gamma(4, size=(2, len(labels), 1)))
            centres = weighted_means(task.support[episode, real], labels * weights.to(labels))
            peers = [Peer(task.pixels.backbone, own, HEAD_TEMPERATURE * scale) for own in centres]
            self._fine_tune(peers, images[real], labels.argmax(-1))
            both = torch.cat([task.pixels.query[episode], images])
            with torch.no_grad():
                logits.append(torch.cat([(peers[0](x) + peers[1](x)) / 2 for x in both.split(32)]))
        return Prediction(*torch.stack(logits).tensor_split([task.query.shape[1]], 1))

    @torch.enable_grad()
    def _fine_tune(self, peers: list[Peer], images: Tensor, labels: Tensor) -> None:
        optimizer = torch.optim.Adam(nn.ModuleList(peers).parameters(), self.rate)
        for step in range(1, self.steps + 1):
            kept_share = 1 - self.assumed_noise * min(1, 2 * step / self.steps)
            optimizer.zero_grad()
            self.loss(peers[0](images), peers[1](images), labels, kept_share).backward()
            optimizer.step()


class CoTeachingPlus(PeerTraining):
    """Trains on the supports that the peers disagree about (Yu et al., ICML 2019).

    Each peer learns from those on which the other has the smallest loss.
    """

    def loss(self, first: Tensor, second: Tensor, labels: Tensor, kept_share: float) -> Tensor:
        disputed = first.argmax(-1) != second.argmax(-1)
        if not disputed.any():  # The peers often agree. The step is then plain Co-teaching.
            disputed = ~disputed
        first, second = (
            cross_entropy(logits[disputed], labels[disputed], reduction="none")
            for logits in (first, second)
        )
        return (
            first[_smallest(second, kept_share)].mean()
            + second[_smallest(first, kept_share)].mean()
        )


class JoCoR(PeerTraining):
    """Trains both peers on the supports with the smallest joint loss (Wei et al., CVPR 2020).

    That loss is `(1 - agreement) * (both cross-entropies) + agreement * (both KL divergences)`.
    """

    def __init__(
        self, assumed_noise: float = 0.4, steps: int = 3, rate: float = 1e-4, agreement: float = 0.5
    ) -> None:
        super().__init__(assumed_noise, steps, rate)
        require_share("tester.agreement", agreement, zero=True)
        self.agreement = agreement

    def loss(self, first: Tensor, second: Tensor, labels: Tensor, kept_share: float) -> Tensor:
        first, second = first.log_softmax(-1), second.log_softmax(-1)
        supervised = -(first + second).gather(1, labels.unsqueeze(1)).squeeze(1)
        divergence = ((first.exp() - second.exp()) * (first - second)).sum(-1)
        joint = (1 - self.agreement) * supervised + self.agreement * divergence
        return joint[_smallest(joint, kept_share)].mean()


def _smallest(losses: Tensor, share: float) -> Tensor:
    """Return the positions of the smallest `share` of the losses."""
    return losses.argsort(stable=True)[: math.ceil(round(share * len(losses), 6))]

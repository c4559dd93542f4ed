"""A vote among the nearest supports."""

import torch
from torch import Tensor

from rnnp.episode import Prediction, Task, Tester
from rnnp.errors import require_count
from rnnp.nets.prototypes import squared_distances

PRIOR_VOTES = 0.1  # For every class, so that none has probability zero.


class NearestK(Tester):
    """The `k` nearest supports vote. Of tied classes, the one with the nearest support wins."""

    def __init__(self, k: int = 5) -> None:
        super().__init__()
        require_count("tester.k", k)
        self.k = k

    def forward(self, task: Task) -> Prediction:
        padding = task.present.mT == 0
        itself = torch.eye(padding.shape[-1], dtype=torch.bool, device=padding.device)
        return Prediction(
            self._vote(task, task.query, padding), self._vote(task, task.support, padding | itself)
        )

    def _vote(self, task: Task, points: Tensor, barred: Tensor) -> Tensor:
        distances = squared_distances(points, task.support).masked_fill(barred, torch.inf)
        nearest = distances.topk(min(self.k, distances.shape[-1]), largest=False)
        rank = torch.arange(nearest.indices.shape[-1], device=points.device)
        votes = (1 + 0.01 * 0.5**rank) * nearest.values.isfinite()
        ballots = torch.zeros_like(distances).scatter_(-1, nearest.indices, votes.to(distances))
        return (ballots @ task.labels + PRIOR_VOTES).log()

"""A vote among the nearest supports."""

import torch
from torch import Tensor

from rnnp.episode import Task
from rnnp.errors import require_count
from rnnp.nets.prototypes import squared_distances
from rnnp.testers.voting import VotingTester

PRIOR_VOTES = 0.1  # Every class starts with this many, so that none has probability zero.


class NearestK(VotingTester):
    """The `k` nearest supports vote. Of tied classes, the one with the nearest support wins."""

    def __init__(self, k: int = 5) -> None:
        super().__init__()
        require_count("tester.k", k)
        self.k = k

    def vote(self, task: Task, points: Tensor, barred: Tensor) -> Tensor:
        distances = squared_distances(points, task.support).masked_fill(barred, torch.inf)
        nearest = distances.topk(min(self.k, distances.shape[-1]), largest=False)
        rank = torch.arange(nearest.indices.shape[-1], device=points.device)
        votes = (1 + 0.01 * 0.5**rank) * nearest.values.isfinite()  # The small bonus breaks ties.
        ballots = torch.zeros_like(distances).scatter_(-1, nearest.indices, votes.to(distances))
        return (ballots @ task.labels + PRIOR_VOTES).log()

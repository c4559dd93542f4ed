"""Matching networks' attention over the supports (Vinyals et al., NeurIPS 2016)."""

import torch
from torch import Tensor

from rnnp.episode import Task
from rnnp.errors import require_positive
from rnnp.nets.prototypes import cosines
from rnnp.testers.voting import VotingTester


class Matching(VotingTester):
    """Takes a softmax of `cosine / temperature` over the supports, and sums it for each label."""

    reads_checked = True  # Every support votes in full already, so a checked one needs no help.

    def __init__(self, temperature: float = 0.3) -> None:
        super().__init__()
        require_positive("tester.temperature", temperature)
        self.temperature = temperature

    def vote(self, task: Task, points: Tensor, barred: Tensor) -> Tensor:
        scores = cosines(points, task.support) / self.temperature
        scores = scores.masked_fill(barred, torch.finfo(scores.dtype).min)
        return (scores.softmax(-1) @ task.labels).clamp_min(1e-30).log()

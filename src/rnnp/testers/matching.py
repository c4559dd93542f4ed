"""Matching networks' attention over the supports (Vinyals et al., NeurIPS 2016)."""

import torch
from torch import Tensor

from rnnp.episode import Prediction, Task, Tester
from rnnp.errors import require_positive
from rnnp.nets.prototypes import cosines


class Matching(Tester):
    """A softmax of `cosine / temperature` over the supports, summed per label."""

    def __init__(self, temperature: float = 0.3) -> None:
        super().__init__()
        require_positive("tester.temperature", temperature)
        self.temperature = temperature

    def forward(self, task: Task) -> Prediction:
        padding = task.present.mT == 0
        itself = torch.eye(padding.shape[-1], dtype=torch.bool, device=padding.device)
        return Prediction(
            self._attend(task, task.query, padding),
            self._attend(task, task.support, padding | itself),
        )

    def _attend(self, task: Task, points: Tensor, barred: Tensor) -> Tensor:
        scores = (cosines(points, task.support) / self.temperature).masked_fill(barred, -torch.inf)
        return (scores.softmax(-1) @ task.labels).clamp_min(1e-30).log()

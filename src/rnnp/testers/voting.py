"""A base class for testers in which each support votes for its own label."""

import torch
from torch import Tensor

from rnnp.defaults import MAX_COMPARED
from rnnp.episode import Prediction, Task, Tester


class VotingTester(Tester):
    """Classifies queries and supports by the same vote, in which no support votes on itself."""

    most_examples = MAX_COMPARED

    def forward(self, task: Task) -> Prediction:
        padding = task.present.mT == 0
        itself = torch.eye(padding.shape[-1], dtype=torch.bool, device=padding.device)
        return Prediction(
            self.vote(task, task.query, padding), self.vote(task, task.support, padding | itself)
        )

    def vote(self, task: Task, points: Tensor, barred: Tensor) -> Tensor:
        """Return the logits of `points`. `barred` marks the supports that may not vote on each."""
        raise NotImplementedError

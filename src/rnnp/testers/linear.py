"""A linear probe: logistic regression on each episode's supports."""

from functools import partial

import torch
from torch import Tensor

from rnnp.defaults import MAX_COMPARED, MAX_STEPS
from rnnp.episode import Head, HeadTester, Task
from rnnp.errors import require_count, require_positive
from rnnp.nets.frame import Centred


class LinearProbe(HeadTester):
    """Minimises `sum of cross-entropies + penalty / 2 * |weights|^2` by Nesterov's method.

    Features are centred and scaled to a mean squared norm of 1. A constant feature of 1 serves
    as the bias. The weights stay a combination of the supports, so only inner products are used.
    """

    most_examples = MAX_COMPARED

    def __init__(self, penalty: float = 1.0, steps: int = 40) -> None:
        super().__init__()
        require_positive("tester.penalty", penalty)
        require_count("tester.steps", steps, maximum=MAX_STEPS)
        self.penalty, self.steps = penalty, steps

    def fit_head(self, task: Task) -> Head:
        present = task.present
        frame, support = Centred.fit(task.support, present)
        gram = (support @ support.mT + 1) * present * present.mT

        # The step is 1 over a bound on the curvature: a softmax's 1/2, times the Gram's norm.
        curvature = torch.linalg.matrix_norm(gram, keepdim=True) / 2 + self.penalty
        root = (self.penalty / curvature).sqrt()
        momentum = (1 - root) / (1 + root)
        weights = ahead = torch.zeros_like(task.labels)
        for _ in range(self.steps):
            gradient = (gram @ ahead).softmax(-1) * present - task.labels + self.penalty * ahead
            weights, last = ahead - gradient / curvature, weights
            ahead = weights + momentum * (weights - last)
        logits = partial(_logits, frame, support.mT @ weights, weights.sum(1, keepdim=True))
        return Head(logits, gram @ weights)


def _logits(frame: Centred, weights: Tensor, bias: Tensor, query: Tensor) -> Tensor:
    return frame(query) @ weights + bias

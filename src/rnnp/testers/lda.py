"""Linear discriminant analysis, with the covariance shrunk towards a sphere."""

from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from rnnp.episode import Head, HeadTester, Task
from rnnp.errors import require_positive
from rnnp.nets.frame import Normalised
from rnnp.nets.kernel_ridge import KernelRidge
from rnnp.nets.prototypes import weighted_means
from rnnp.testers.scale import in_typical_gaps, spread


class LDA(HeadTester):
    """Classifies `Normalised` features `x` by the logits `(x - m_c / 2) . inverse(C) m_c`.

    With `W` the n supports' offsets from their class means `m_c`, and `v` their variance per
    dimension, `C = (W'W + k v I) / (n + k)`, where `k = shrinkage * (n + dim)`.
    """

    def __init__(self, shrinkage: float = 1.0) -> None:
        super().__init__()
        require_positive("tester.shrinkage", shrinkage)
        self.shrinkage = shrinkage

    def fit_head(self, task: Task) -> Head:
        present, dim = task.present, task.support.shape[-1]
        frame, support = Normalised.fit(task.support, present)
        means = weighted_means(support, task.labels)
        offsets = (support - task.labels @ means) * present
        count = present.sum(1, keepdim=True)
        prior = self.shrinkage * (count + dim)
        penalty = prior * spread(replace(task, support=support)) / dim

        weights = _solved(offsets / penalty.sqrt(), means.mT) * (count + prior) / penalty
        logits = partial(_logits, frame, weights, -(means.mT * weights).sum(1, keepdim=True) / 2)
        return Head(logits, in_typical_gaps(logits(task.support), present))


def _solved(rows: Tensor, right: Tensor) -> Tensor:
    """Compute `inverse(rows' rows + I) right`. With few rows, Woodbury's identity is quicker."""
    if rows.shape[1] > rows.shape[2]:
        ones = torch.ones_like(right[..., :1])
        return KernelRidge.fit(rows.mT @ rows, ones, ones).dual(right)
    ones = torch.ones_like(rows[..., :1])
    return right - rows.mT @ KernelRidge.fit(rows @ rows.mT, ones, ones).dual(rows @ right)


def _logits(frame: Normalised, weights: Tensor, bias: Tensor, query: Tensor) -> Tensor:
    return frame(query) @ weights + bias

"""Similarity-weighted prototypes (Liang et al., CVPR 2022)."""

import torch
from torch import Tensor

from rnnp.defaults import MAX_COMPARED
from rnnp.episode import Head, HeadTester, Task
from rnnp.errors import require_choice, require_positive
from rnnp.nets.prototypes import TINY, cosines, squared_distances
from rnnp.testers.nnp import nearest_prototype

DISSIMILARITIES = {
    "l2": lambda support: squared_distances(support, support),
    "l1": lambda support: torch.cdist(support, support, p=1),
    "cosine": lambda support: 1 - cosines(support, support),
}


class SimilarityWeighted(HeadTester):
    """Weighs each support by `softmax(mean similarity to its classmates / temperature)`.

    `temperature` is in units of the mean dissimilarity between classmates in the episode.
    """

    most_examples = MAX_COMPARED

    def __init__(self, similarity: str = "l2", temperature: float = 0.4) -> None:
        super().__init__()
        require_choice("tester.similarity", similarity, DISSIMILARITIES)
        require_positive("tester.temperature", temperature)
        self.similarity, self.temperature = similarity, temperature

    def fit_head(self, task: Task) -> Head:
        classmates = task.labels @ task.labels.mT
        classmates.diagonal(dim1=1, dim2=2).zero_()
        apart = DISSIMILARITIES[self.similarity](task.support) * classmates
        unit = _mean(apart, classmates, (1, 2)).clamp_min(1e-30)
        scores = -_mean(apart, classmates, (2,)) / unit / self.temperature
        weights = torch.where(task.labels > 0, scores, torch.finfo(scores.dtype).min).softmax(1)
        return nearest_prototype(task, weights.mT @ task.support)


def _mean(values: Tensor, counts: Tensor, axes: tuple[int, ...]) -> Tensor:
    return values.sum(axes, keepdim=True) / counts.sum(axes, keepdim=True).clamp_min(TINY)

"""Nearest-prototype testing: what ProtoNet and FEAT do as they come."""

from torch import Tensor

from rnnp.episode import Prediction, Task, Tester
from rnnp.nets.prototypes import squared_distances, weighted_means


class NNP(Tester):
    """A query's logits are -squared distance to `adapt(class means)` (Eqs. 2 and 4)."""

    def forward(self, task: Task) -> Prediction:
        return nearest_prototype(task, weighted_means(task.support, task.labels))


def query_logits(task: Task) -> Tensor:
    """NNP's logits alone: the baseline that every tester is paired with."""
    return -squared_distances(task.query, task.adapt(weighted_means(task.support, task.labels)))


def nearest_prototype(task: Task, means: Tensor) -> Prediction:
    """Classify by the adapted `means`, [episodes, ways, dim]."""
    prototypes = task.adapt(means)
    to_supports = squared_distances(task.support, prototypes)
    # In units of the typical gap between classes, so that the softmax neither saturates nor
    # flattens, whatever the features' scale.
    gaps = (to_supports - to_supports.amin(-1, keepdim=True)).mean(-1, keepdim=True)
    unit = weighted_means(gaps, task.present).clamp_min(1e-30)
    return Prediction(-squared_distances(task.query, prototypes), -to_supports / unit)

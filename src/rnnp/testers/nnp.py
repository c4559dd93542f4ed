"""Nearest-prototype testing: what ProtoNet and FEAT do as they come."""

from functools import partial

from torch import Tensor

from rnnp.episode import Head, HeadTester, Task
from rnnp.nets.prototypes import squared_distances, weighted_means


class NNP(HeadTester):
    """A query's logits are -squared distance to `adapt(class means)` (Eqs. 2 and 4)."""

    def fit_head(self, task: Task) -> Head:
        return nearest_prototype(task, weighted_means(task.support, task.labels))


class Oracle(NNP):
    """A reference line: NNP, from which the evaluation hides the wrong supports."""

    uses_truth = True


def query_logits(task: Task) -> Tensor:
    """NNP's logits, without the cost of judging the supports: every tester's paired baseline."""
    return _logits(task.adapt(weighted_means(task.support, task.labels)), task.query)


def nearest_prototype(task: Task, means: Tensor) -> Head:
    """Classify by the adapted `means`, [episodes, ways, dim]."""
    logits = partial(_logits, task.adapt(means))
    of_supports = logits(task.support)
    # In units of the typical gap between classes, so that the softmax neither saturates nor
    # flattens, whatever the features' scale.
    gaps = (of_supports.amax(-1, keepdim=True) - of_supports).mean(-1, keepdim=True)
    return Head(logits, of_supports / weighted_means(gaps, task.present).clamp_min(1e-30))


def _logits(prototypes: Tensor, points: Tensor) -> Tensor:
    return -squared_distances(points, prototypes)

"""Nearest-prototype testing: what ProtoNet and FEAT do as they come."""

from functools import partial

from torch import Tensor

from rnnp.episode import Head, HeadTester, Task
from rnnp.nets.prototypes import squared_distances, weighted_means
from rnnp.testers.scale import in_typical_gaps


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
    return Head(logits, in_typical_gaps(logits(task.support), task.present))


def _logits(prototypes: Tensor, points: Tensor) -> Tensor:
    return -squared_distances(points, prototypes)

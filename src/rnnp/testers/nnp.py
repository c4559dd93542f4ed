"""Nearest-prototype testing: what ProtoNet and FEAT do as they come."""

from functools import partial

import torch
from torch import Tensor

from rnnp.episode import Head, HeadTester, Task
from rnnp.nets.prototypes import squared_norms, weighted_means
from rnnp.testers.scale import in_typical_gaps


class NNP(HeadTester):
    """A query's logits are -squared distance to `adapt(class means)` (Eqs. 2 and 4)."""

    def fit_head(self, task: Task) -> Head:
        return nearest_prototype(task, weighted_means(task.support, task.labels))


class Oracle(NNP):
    """NNP with the wrong supports hidden by the evaluation, as a reference for the others."""

    uses_truth = True


def query_logits(task: Task) -> Tensor:
    """NNP's logits, without the cost of judging the supports: every tester's paired baseline."""
    return _logits(task.adapt(weighted_means(task.support, task.labels)), task.query)


def nearest_prototype(task: Task, means: Tensor) -> Head:
    """Classify by the adapted `means`, [episodes, ways, dim]."""
    logits = partial(_logits, task.adapt(means))
    return Head(logits, in_typical_gaps(logits(task.support), task.present))


def _logits(prototypes: Tensor, points: Tensor) -> Tensor:
    """Minus the squared distances. Not centring the points halves `squared_distances`' time.

    Far from the origin, rounding then shifts all of a point's logits alike, which is harmless.
    """
    origin = prototypes.mean(-2, keepdim=True)
    offsets = prototypes - origin
    dots = torch.cat([origin, offsets], -2) @ points.mT
    to_origin = (
        squared_norms(points).unsqueeze(-2) - 2 * dots[:, :1] + squared_norms(origin)[:, None]
    )
    lengths = (offsets * (prototypes + origin)).sum(-1, keepdim=True)
    return (2 * dots[:, 1:]).sub_(lengths).sub_(to_origin).mT

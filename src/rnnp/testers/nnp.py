"""Nearest-prototype testing, which is how ProtoNet and FEAT classify in their own papers."""

from functools import partial

import torch
from torch import Tensor

from rnnp.episode import Head, HeadTester, Task
from rnnp.nets.prototypes import squared_norms, weighted_means
from rnnp.testers.scale import in_typical_gaps


class NNP(HeadTester):
    """Scores a query by minus its squared distance to each of `adapt(class means)`."""

    def fit_head(self, task: Task) -> Head:
        return nearest_prototype(task, weighted_means(task.support, task.labels))


class Oracle(NNP):
    """A reference for the other testers: NNP, from which the evaluation hides wrong supports."""

    uses_truth = True


def query_logits(task: Task) -> Tensor:
    """Return NNP's logits for the queries alone. They are the baseline in every test."""
    return _logits(task.adapt(weighted_means(task.support, task.labels)), task.query)


def nearest_prototype(task: Task, means: Tensor) -> Head:
    """Classify by the adapted `means`, [episodes, ways, dim]."""
    logits = partial(_logits, task.adapt(means))
    return Head(logits, in_typical_gaps(logits(task.support), task.present))


def _logits(prototypes: Tensor, points: Tensor) -> Tensor:
    """Return `-squared_distances(points, prototypes)`, but quicker, by not centring the points.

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

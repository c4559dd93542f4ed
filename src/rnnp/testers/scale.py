"""The scale of an episode's features, which makes a method's settings fit any backbone."""

import math

import torch
from torch import Tensor

from rnnp.episode import Task
from rnnp.nets.prototypes import or_one, squared_norms, weighted_means

NEGLIGIBLE = 1e-6
TUNED_WAYS = 5  # The temperatures of k-means were chosen on episodes with so many classes.


def spread(task: Task) -> Tensor:
    """Return the supports' mean squared distance from their class means, as [episodes, 1, 1].

    With one shot, or only duplicates, that is zero, and their mean squared distance from their
    overall mean stands in. If all supports coincide, it is 1.
    """
    present = task.present
    means = weighted_means(task.support, task.labels)
    within = _mean_square(task.support - task.labels @ means, present)
    between = _mean_square(
        means - weighted_means(task.support, present), task.labels.sum(1)[..., None]
    )
    return torch.where(within > NEGLIGIBLE * between, within, or_one(between))


def clustering_scale(task: Task) -> Tensor:
    """Return the unit of soft k-means' temperature: the `spread`, lowered if classes are many.

    A softmax gives each centre a little of every far point. With many classes, those shares would
    outweigh the centre's own points, unless the gaps between logits grow with log(ways).
    """
    return spread(task) / max(1, math.log(task.labels.shape[-1], TUNED_WAYS))


def in_typical_gaps(support_logits: Tensor, present: Tensor) -> Tensor:
    """Divide logits by their typical gap, so that a softmax neither saturates nor flattens."""
    gaps = (support_logits.amax(-1, keepdim=True) - support_logits).mean(-1, keepdim=True)
    return support_logits / weighted_means(gaps, present).clamp_min(1e-30)


def _mean_square(offsets: Tensor, weights: Tensor) -> Tensor:
    return weighted_means(squared_norms(offsets).unsqueeze(-1), weights)

"""What Sieve's training minimises."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from rnnp.episode import Task, as_labels
from rnnp.testers.sieve.network import MOST_ANCHORS, SieveNetwork

EARLY_WEIGHT = 0.1  # The loss of each round but the last has this weight.


def sieve_loss(
    network: SieveNetwork,
    task: Task,
    truth: Tensor,
    target: Tensor,
    support_weight: float,
    most_anchors: int = MOST_ANCHORS,
) -> tuple[Tensor, Tensor]:
    """Return the queries' cross-entropy, plus `support_weight` times that of the supports.

    `truth` is [episodes, supports], with -1 for none of the classes, and `target` is
    [episodes, queries]. Also returns the queries' logits.
    """
    cells, of_rounds, classes = network(task, most_anchors)
    logits = network.answer(classes, task.query)
    judged = task.present.squeeze(-1) * (1 if task.checked is None else ~task.checked)
    is_true = as_labels(truth, cells.ways)
    has_cell, cell = cells.pick(is_true.unsqueeze(1))[:, 0].max(-1)
    column = torch.where(has_cell, cell, of_rounds[0].shape[-1] - 2 + (truth < 0))
    *early, last = (mean_cross_entropy(each, column, judged) for each in of_rounds)
    queries = mean_cross_entropy(logits, target, is_answerable(task, truth, target))
    return queries + support_weight * (last + EARLY_WEIGHT * sum(early)), logits


def is_answerable(task: Task, truth: Tensor, target: Tensor) -> Tensor:
    """Tell for each query whether any support of its class is labelled as such."""
    right = task.labels * as_labels(truth, task.labels.shape[-1])
    return right.amax(1).gather(1, target.clamp_min(0)) * (target >= 0)


def mean_cross_entropy(logits: Tensor, target: Tensor, counted: Tensor) -> Tensor:
    losses = cross_entropy(logits.mT, target.clamp_min(0), reduction="none")
    return (losses * counted).sum() / counted.sum().clamp_min(1)

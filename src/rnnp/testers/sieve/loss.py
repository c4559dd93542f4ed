"""What Sieve's training minimises."""

from torch import Tensor
from torch.nn.functional import cross_entropy

from rnnp.episode import Task
from rnnp.testers.sieve.network import SieveNetwork

EARLY_WEIGHT = 0.1  # Of each round but the last.


def sieve_loss(
    network: SieveNetwork, task: Task, truth: Tensor, target: Tensor, support_weight: float
) -> tuple[Tensor, Tensor]:
    """The queries' cross-entropy, plus `support_weight` x that of the supports' true classes.

    `truth` is [episodes, supports], with -1 for none of the classes, and `target` is
    [episodes, queries]. Also returns the queries' logits.
    """
    beliefs, classes = network(task)
    logits = network.answer(classes, task.query)
    judged = task.present.squeeze(-1) * (1 if task.checked is None else ~task.checked)
    truth = truth % (task.labels.shape[-1] + 1)
    *early, last = (_mean_cross_entropy(belief, truth, judged) for belief in beliefs)
    # A query can't be answered if no support of its class is labelled as such.
    right = task.labels * (task.labels.argmax(-1) == truth).unsqueeze(-1)
    answerable = right.amax(1).gather(1, target)
    queries = _mean_cross_entropy(logits, target, answerable)
    return queries + support_weight * (last + EARLY_WEIGHT * sum(early)), logits


def _mean_cross_entropy(logits: Tensor, target: Tensor, counted: Tensor) -> Tensor:
    losses = cross_entropy(logits.mT, target, reduction="none")
    return (losses * counted).sum() / counted.sum().clamp_min(1)

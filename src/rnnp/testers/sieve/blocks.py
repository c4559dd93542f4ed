"""Sieve on a set too large to compare every support with every other.

1. A cheap classifier, the ridge of `landmarks.py`, gives each support's chance of being of each
   class, going by all the other supports.
2. Classes that the ridge confuses form a *family*, whose supports are dealt into *blocks* that are
   small enough for Sieve's network.
3. The ridge says whether a support is of its label's family at all. If it is, Sieve's network
   judges it within its block.
4. The ridge is fitted again, to those beliefs instead of the labels, and answers the queries.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from scipy.cluster.hierarchy import DisjointSet
from torch import Tensor

from rnnp.episode import Head, Task
from rnnp.nets.prototypes import TINY
from rnnp.nets.samples import even_sample, places_in_class, rows_by_class, turns
from rnnp.testers.sieve.calibration import mistakes
from rnnp.testers.sieve.landmarks import LandmarkRidge, LinearHead
from rnnp.testers.sieve.network import SieveNetwork

# These were chosen on development sets.
LANDMARKS = 2048  # The most supports that the ridge compares a point with.
FAMILY, BLOCK = 25, 1000  # The most classes in a family, and the most supports dealt to a block.
FEWEST_SHOTS = 20  # A block has at least so many of each class's supports, or else all of them.
RIDGE_SHARE = 0.3  # The ridge's weight beside the network's. Only it has seen the other blocks.
PLAINLY_WRONG = 0.1  # Below this chance of its label, a support keeps the ridge's verdict.
# The last fit adds this to the belief in each label, so that it keeps a class that is all in doubt.
LABEL_SHARE = 0.1
LEAST_CHANCE = 1e-30


class Episode(NamedTuple):
    """The supports of one episode or one block, on the CPU and without padding."""

    support: Tensor  # [supports, dim]
    labels: Tensor  # [supports, ways], one-hot
    checked: Tensor  # [supports]


@torch.no_grad()
def fit_in_blocks(network: SieveNetwork, task: Task) -> Head:
    """Do as `Sieve.fit_head` does, an episode at a time. `network` is on the CPU, in float32."""
    present = task.present[..., 0].cpu() > 0
    checked = torch.zeros_like(present) if task.checked is None else task.checked
    arrays = [each.cpu() for each in (task.support, task.labels, checked)]
    if len(present) == 1 and present.all():  # A classifier's arrays are too large to copy.
        head, belief = _fit(network, Episode(*(each[0] for each in arrays)))
        heads, belief = [head], belief[None]
    else:
        heads, belief = [], torch.zeros(task.labels.shape)
        for number, rows in enumerate(present):
            head, belief[number, rows] = _fit(network, Episode(*(x[number, rows] for x in arrays)))
            heads.append(head)
    belief = belief.to(task.labels).clamp_(LEAST_CHANCE, 1)
    quality = belief.gather(-1, task.labels.argmax(-1, keepdim=True))[..., 0]
    quality = torch.where(checked.to(quality.device), 1, quality)
    return Head(partial(answer_each, heads), belief.log_(), quality)


def answer_each(heads: list[LinearHead], query: Tensor) -> Tensor:
    """[episodes, queries, ways]: each episode's logits, from its own head."""
    return torch.stack([head(query[row].cpu()) for row, head in enumerate(heads)]).to(query)


def _fit(network: SieveNetwork, episode: Episode) -> tuple[LinearHead, Tensor]:
    """A head for the queries, and the beliefs, [supports, ways].

    What a support's beliefs leave of 1 is its chance of being of none of the classes.
    """
    support, labels, _ = episode
    given = labels.argmax(1)
    samples = (even_sample(support.numpy(), given.numpy(), LANDMARKS, seed) for seed in (0, 1))
    ridge = LandmarkRidge(support, *map(torch.from_numpy, samples))

    # This one large array holds the ridge's logits, and then, family by family, the beliefs.
    table, rate = _propose(ridge, labels)
    of_class = rows_by_class(given.numpy(), labels.shape[1])
    places = places_in_class(support.numpy(), given.numpy())
    of_class = [rows[places[rows].argsort()] for rows in of_class]
    for family in _families(table, of_class):
        rows = torch.from_numpy(np.concatenate([of_class[member] for member in family]))
        _judge_family(network, episode, family, rows, table, rate)

    of_labels = torch.arange(len(given)), given
    quality = table[of_labels]
    table[of_labels] = quality + LABEL_SHARE
    head = ridge.fit(table)
    table[of_labels] = quality
    return head, table


def _propose(ridge: LandmarkRidge, labels: Tensor) -> tuple[Tensor, float]:
    """Each support's held-out logits, and the share of the labels that seem to be mistakes."""
    head = ridge.fit(labels, for_supports=True)
    logits = ridge.held_out(head.weights, labels, torch.arange(len(labels)))
    for rows in turns(len(labels)):
        logits[rows] = head.calibration(logits[rows])
    # No other support can speak for the only one of its class, so that class ties with the best.
    alone = (labels @ labels.sum(0) == 1).nonzero()[:, 0]
    logits[alone, labels[alone].argmax(1)] = logits[alone].amax(1)
    return logits, head.calibration.rate


def _judge_family(
    network: SieveNetwork,
    episode: Episode,
    family: Tensor,
    rows: Tensor,
    table: Tensor,
    rate: float,
) -> None:
    """Replace the logits in `table` by beliefs, in the `rows` that are labelled with `family`."""
    logits, labels = (each[rows[:, None], family] for each in (table, episode.labels))
    for some in (rows[turn] for turn in turns(len(rows))):
        table[some] = _given_label(table[some], episode.labels[some], episode.checked[some], rate)
    chances = table[rows[:, None], family]
    is_open = (chances * labels).sum(1) > PLAINLY_WRONG
    # The network would take the supports of other families for outliers, and trust the rest less.
    of_family = chances.sum(1, keepdim=True)
    members = (of_family[:, 0] > 0.5).nonzero()[:, 0]
    for numbers, is_own in _blocks(labels[members].argmax(1)):
        chosen = members[numbers]
        block = Episode(
            episode.support[rows[chosen]], labels[chosen], episode.checked[rows[chosen]]
        )
        belief = of_family[chosen] * _judge_block(network, block, logits[chosen])
        judged = is_own & is_open[chosen]
        table[rows[chosen[judged], None], family] = belief[judged]


def _given_label(logits: Tensor, labels: Tensor, checked: Tensor, rate: float) -> Tensor:
    """[supports, ways]: the chances by Bayes' rule, if a share `rate` of the labels is wrong."""
    by_mistake = rate * mistakes(logits, labels.argmax(1, keepdim=True))
    chances = (logits + ((1 - rate) * labels + by_mistake).log()).softmax(1)
    return torch.where(checked[:, None], labels, chances).float()


def _families(logits: Tensor, of_class: list[np.ndarray]) -> list[Tensor]:
    """Join the classes into families, the most confused pair first, as long as there is room."""
    ways = len(of_class)
    flows = torch.stack([logits[rows[:BLOCK]].softmax(1).mean(0) for rows in of_class]).nan_to_num()
    confusion, rivals = (flows + flows.T).topk(min(ways, FAMILY))
    families = DisjointSet(range(ways))
    for pair in confusion.flatten().argsort(descending=True, stable=True).tolist():
        first, second = pair // rivals.shape[1], int(rivals.view(-1)[pair])
        if families.subset_size(first) + families.subset_size(second) <= FAMILY:
            families.merge(first, second)
    return [torch.tensor(sorted(family)) for family in families.subsets()]


def _blocks(classes: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Deal supports, sorted by class, into blocks: each one's numbers, and a mask of its own.

    A block also has guests from the other blocks, wherever a class would have too few supports.
    """
    count, numbers = -(-len(classes) // BLOCK), torch.arange(len(classes))
    is_early = numbers - torch.searchsorted(classes, classes) < FEWEST_SHOTS
    is_guest = is_early & (classes.bincount()[classes] < count * FEWEST_SHOTS)
    for block in range(count):
        is_own = numbers % count == block
        yield numbers[is_own | is_guest], is_own[is_own | is_guest]


def _judge_block(network: SieveNetwork, block: Episode, logits: Tensor) -> Tensor:
    """[supports, ways]: the network's beliefs about a block, mixed with the ridge's `logits`."""
    support, labels, checked = (each[None] for each in block)
    belief = network(Task(support, labels, support[:, :0], checked=checked)).beliefs[-1].softmax(-1)
    belief, of_none, labels = belief[0, :, :-1], belief[0, :, -1:], block.labels.float()
    # The ridge has not seen a support's own label, so it borrows the network's trust in labels.
    doubt = 1 - (belief * labels).sum(1).mean()
    prior = torch.where(labels > 0, 1 - doubt, doubt / max(labels.shape[1] - 1, 1))
    mixed = (belief + TINY).log().lerp(logits + (prior + TINY).log(), RIDGE_SHARE)
    return torch.where(block.checked[:, None], labels, mixed.softmax(1) * (1 - of_none))

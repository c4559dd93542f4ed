"""Sieve on a set too large to compare every support with every other.

1. A landmark ridge gives each support's chances, as all the other supports see it.
2. Classes that it confuses form a *family*, whose supports are dealt into *blocks*.
3. The ridge says whether a support is of its label's family at all. If it is, Sieve's network
   judges it within its block.
4. The ridge is fitted again, to those beliefs, and answers the queries.
"""

from collections.abc import Iterator

import numpy as np
import torch
from scipy.cluster.hierarchy import DisjointSet
from torch import Tensor

from rnnp.episode import Task
from rnnp.nets.prototypes import TINY
from rnnp.nets.samples import even_sample, places_in_class, rows_by_class, turns
from rnnp.testers.sieve.landmarks import LandmarkRidge, LinearHead, calibrate
from rnnp.testers.sieve.network import SieveNetwork

# These were chosen on development sets.
LANDMARKS, FAMILY, BLOCK = 2048, 25, 1000  # The most supports, classes and supports in each.
FEWEST_SHOTS = 20  # A block has at least so many of each class's supports, or else all of them.
RIDGE_SHARE = 0.3  # The ridge's weight beside the network's. Only it has seen the other blocks.
LABEL_SHARE = 0.1  # In the last fit, so that a class whose labels are all in doubt stays.
RATES = torch.tensor([0.005, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6])


def fit_in_blocks(
    network: SieveNetwork, support: Tensor, labels: Tensor, checked: Tensor
) -> tuple[LinearHead, Tensor]:
    """Return a head for the queries, and each support's chances, which leave room for no class.

    The arguments are one episode's, with no padding, on the CPU: [supports, dim], one-hot
    [supports, ways], and [supports]. The chances are [supports, ways].
    """
    given, sizes = labels.argmax(1), labels.sum(0)
    points, classes = support.numpy(), given.numpy()
    sample = torch.from_numpy(even_sample(points, classes, LANDMARKS))
    ridge = LandmarkRidge(support, sample)

    # This one large array holds the ridge's logits, and then, family by family, the beliefs.
    head, table = ridge.fit(labels), torch.empty(labels.shape)
    for turn in turns(len(table)):
        table[turn] = ridge.held_out(head, labels, turn)
    sharpness, rate = calibrate(table[sample], labels[sample], RATES)
    table *= sharpness
    # No other support can speak for the only one of its class.
    alone = (sizes[given] == 1).nonzero()[:, 0]
    table[alone, given[alone]] = table[alone].amax(1)

    of_class, places = rows_by_class(classes, len(sizes)), places_in_class(points, classes)
    for family in _families(table, of_class):
        rows = torch.from_numpy(np.concatenate([of_class[member] for member in family]))
        logits = table[rows[:, None], family]
        for some in (rows[turn] for turn in turns(len(rows))):
            table[some] = _given_label(table[some], labels[some], checked[some], rate)
        # The network would take the supports from other families for outliers, and trust less.
        inside = table[rows[:, None], family].sum(1, keepdim=True)
        is_inside = inside[:, 0] > 0.5
        rows, logits, inside = rows[is_inside], logits[is_inside], inside[is_inside]
        for block, judged in _blocks(classes[rows], places[rows]):
            chosen = rows[block]
            task = Task(
                support[chosen][None],
                labels[chosen[:, None], family][None],
                support[None, :0],
                checked=checked[chosen][None],
            )
            belief = inside[block] * _judged(network, task, logits[block])
            table[chosen[judged, None], family] = belief[judged]

    table[torch.arange(len(given)), given] += LABEL_SHARE
    head = ridge.fit(table)
    logits = ridge.held_out(head, table, sample)
    table[torch.arange(len(given)), given] -= LABEL_SHARE
    sharpness, _ = calibrate(logits, table[sample], RATES[:1])
    return head._replace(sharpness=sharpness), table.clamp_min_(0)


def _given_label(logits: Tensor, labels: Tensor, checked: Tensor, rate: float) -> Tensor:
    """[supports, ways]: the chances by Bayes' rule, if a share `rate` of the labels is random."""
    chances = (logits + ((1 - rate) * labels + rate / labels.shape[1]).log()).softmax(1)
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


def _blocks(classes: np.ndarray, places: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Deal a family's supports into blocks: the numbers of each one's, and a mask of its own.

    A block also has guests from the other blocks, wherever a class would have too few supports.
    """
    count = -(-len(classes) // BLOCK)
    order = np.lexsort((places, classes))
    sizes, first = (
        np.bincount(classes)[classes[order]],
        np.searchsorted(classes[order], classes[order]),
    )
    is_guest = (sizes < count * FEWEST_SHOTS) & (np.arange(len(order)) - first < FEWEST_SHOTS)
    for number in range(count):
        is_own = np.arange(len(order)) % count == number
        yield order[is_own | is_guest], is_own[is_own | is_guest]


def _judged(network: SieveNetwork, block: Task, logits: Tensor) -> Tensor:
    """[supports, ways]: the network's beliefs about a block, mixed with the ridge's `logits`."""
    assert block.checked is not None
    labels, checked = block.labels[0].float(), block.checked[0, :, None]
    belief = network(block).beliefs[-1][0].softmax(1)
    belief, of_none = belief[:, :-1], belief[:, -1:]
    doubt = 1 - (belief * labels).sum(1).mean()
    prior = torch.where(labels > 0, 1 - doubt, doubt / max(labels.shape[1] - 1, 1))
    mixed = (belief + TINY).log().lerp(logits + (prior + TINY).log(), RIDGE_SHARE)
    return torch.where(checked, labels, mixed.softmax(1) * (1 - of_none))

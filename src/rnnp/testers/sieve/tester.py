"""The tester: Sieve's network with trained weights."""

import copy
from functools import cache, partial

import torch

from rnnp.defaults import MAX_COMPARED
from rnnp.episode import Head, HeadTester, Task
from rnnp.errors import require_count
from rnnp.nets.checkpoint import Checkpoint
from rnnp.pretrained import BUNDLED
from rnnp.testers.learned import PREFIX, read_weights
from rnnp.testers.sieve.blocks import fit_in_blocks
from rnnp.testers.sieve.network import SieveNetwork

MOST_IN_FLOAT64 = 4000  # Supports. More are compared in float32, which takes half the memory.
# Beyond these, blocks are quicker, and with so many classes they also judge labels better.
USUAL_SUPPORTS, USUAL_WAYS = 2500, 80
USUAL_SHOTS = 1000  # Given a class of twice this size, the network can doubt most right labels.
MOST_WAYS_AT_ONCE = 250


class Sieve(HeadTester):
    """A small trained network that judges each support by the others, and then scores queries.

    It is told neither the noise rate nor its kind, and it doesn't use `task.adapt`.

    Args:
        weights: "bundled", or the checkpoint or folder of a run of `train.py model=sieve`.
        most_at_once: With more supports than this, or over 250 classes, it works in blocks, whose
            cost grows in proportion to the supports and not to their cube. By default it does so
            beyond 2,500 supports, 80 classes, or 1,000 supports in one class.
    """

    reads_checked = True

    def __init__(self, weights: str = BUNDLED, most_at_once: int | None = None) -> None:
        super().__init__()
        if most_at_once is not None:
            require_count("tester.most_at_once", most_at_once, 0, MAX_COMPARED)
        self.most_at_once = most_at_once
        checkpoint = _bundled() if weights == BUNDLED else read_weights(weights, "sieve")
        shape = checkpoint.metadata["network"]
        self.network = SieveNetwork(shape["rounds"], shape["width"])
        checkpoint.load_into(self.network, PREFIX)
        self.requires_grad_(False)

    def fit_head(self, task: Task) -> Head:
        if not self._takes_at_once(task):
            return fit_in_blocks(copy.deepcopy(self.network).to("cpu", torch.float32), task)
        network = self.network
        if task.support.shape[1] > MOST_IN_FLOAT64:
            network = copy.deepcopy(network).float()
        beliefs, classes = network(task)
        belief = beliefs[-1].to(task.labels)
        quality = (belief.softmax(-1)[..., :-1] * task.labels).sum(-1)
        if task.checked is not None:
            quality = torch.where(task.checked, 1, quality)
        return Head(partial(network.answer, classes), belief[..., :-1], quality)

    def _takes_at_once(self, task: Task) -> bool:
        _, supports, ways = task.labels.shape
        if self.most_at_once is not None:
            return supports <= self.most_at_once and ways <= MOST_WAYS_AT_ONCE
        if supports > USUAL_SUPPORTS or ways > USUAL_WAYS:
            return False
        # A small episode is not counted, since that would make the host wait for a GPU.
        return supports <= USUAL_SHOTS or int(task.labels.sum(1).max()) <= USUAL_SHOTS


@cache
def _bundled() -> Checkpoint:
    """Read once, because reading takes longer than a small fit."""
    return read_weights(BUNDLED, "sieve")

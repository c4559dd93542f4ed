"""The tester: Sieve's network with trained weights."""

import copy
from functools import cache, partial

import torch

from rnnp.episode import Head, HeadTester, Task
from rnnp.nets.checkpoint import Checkpoint
from rnnp.pretrained import BUNDLED
from rnnp.testers.learned import PREFIX, read_weights
from rnnp.testers.sieve.network import SieveNetwork

MOST_IN_FLOAT64 = 4000  # Supports. More are compared in float32, which takes half the memory.


class Sieve(HeadTester):
    """A small trained network that judges each support by the others, and then scores queries.

    It is told neither the noise rate nor its kind, and it doesn't use `task.adapt`.

    Args:
        weights: "bundled", or the checkpoint or folder of a run of `train.py model=sieve`.
    """

    reads_checked = True

    def __init__(self, weights: str = BUNDLED) -> None:
        super().__init__()
        checkpoint = _bundled() if weights == BUNDLED else read_weights(weights, "sieve")
        shape = checkpoint.metadata["network"]
        self.network = SieveNetwork(shape["rounds"], shape["width"])
        checkpoint.load_into(self.network, PREFIX)
        self.requires_grad_(False)

    def fit_head(self, task: Task) -> Head:
        network = self.network
        if task.support.shape[1] > MOST_IN_FLOAT64:
            network = copy.deepcopy(network).float()
        beliefs, classes = network(task)
        belief = beliefs[-1].to(task.labels)
        quality = (belief.softmax(-1)[..., :-1] * task.labels).sum(-1)
        if task.checked is not None:
            quality = torch.where(task.checked, 1, quality)
        return Head(partial(network.answer, classes), belief[..., :-1], quality)


@cache
def _bundled() -> Checkpoint:
    """Read once, because reading takes longer than a small fit."""
    return read_weights(BUNDLED, "sieve")

"""The tester: Sieve's network with trained weights."""

import math
from copy import deepcopy
from functools import cache, partial

import torch

from rnnp.defaults import MAX_COMPARED
from rnnp.episode import Head, HeadTester, Task
from rnnp.errors import require_count
from rnnp.nets.backbone import Weights
from rnnp.nets.migration import upgraded_sieve
from rnnp.pretrained import BUNDLED
from rnnp.testers.learned import PREFIX, read_weights
from rnnp.testers.sieve.network import MOST_ANCHORS, SieveNetwork


class Sieve(HeadTester):
    """A small trained network that judges each support by the others, and then scores queries.

    It is told neither the noise rate nor its kind, and it doesn't use `task.adapt`.

    Args:
        weights: "bundled", or the checkpoint or folder of a run of `train.py model=sieve`.
        most_at_once: The most supports that any point is compared with. The cost for each support
            grows with the square of this.
    """

    reads_checked = True

    def __init__(self, weights: str = BUNDLED, most_at_once: int = MOST_ANCHORS) -> None:
        super().__init__()
        require_count("tester.most_at_once", most_at_once, 2, MAX_COMPARED)
        self.most_at_once = most_at_once
        self.network = deepcopy(_bundled()) if weights == BUNDLED else _read_network(weights)

    def take_weights(self, weights: Weights) -> None:
        """Take the state of another Sieve, of any released format and of any shape."""
        weights = upgraded_sieve(weights, PREFIX)
        rounds = {key.split(".")[2] for key in weights if key.startswith(f"{PREFIX}rounds.")}
        self.network = SieveNetwork(len(rounds), len(weights[f"{PREFIX}start.weight"]))
        self.load_state_dict(weights)
        self.requires_grad_(False)

    def fit_head(self, task: Task) -> Head:
        cells, (*_, logits), classes = self.network(task, self.most_at_once)
        in_cells, rest, _ = logits.log_softmax(-1).to(task.labels).tensor_split([-2, -1], -1)
        without_cell = max(cells.ways - in_cells.shape[-1], 1)
        support_logits = cells.spread(in_cells, rest - math.log(without_cell))
        quality = support_logits.gather(-1, task.labels.argmax(-1, keepdim=True))[..., 0].exp()
        quality = quality * task.present[..., 0]
        if task.checked is not None:
            quality = torch.where(task.checked, 1, quality)
        return Head(partial(self.network.answer, classes), support_logits, quality)


@cache
def _bundled() -> SieveNetwork:
    """Build the bundled network only once, because that takes longer than a small fit."""
    with torch.random.fork_rng(devices=[]), torch.inference_mode(False):
        return _read_network(BUNDLED)


def _read_network(weights: str) -> SieveNetwork:
    checkpoint = read_weights(weights, "sieve")
    shape = checkpoint.metadata["network"]
    network = SieveNetwork(shape["rounds"], shape["width"])
    checkpoint.load_into(network, PREFIX)
    return network.requires_grad_(False)

"""The tester: Sieve's network with trained weights."""

import copy
from functools import cache, partial

import torch
from torch import Tensor

from rnnp.defaults import MAX_COMPARED
from rnnp.episode import Head, HeadTester, Task
from rnnp.errors import require_count
from rnnp.nets.checkpoint import Checkpoint
from rnnp.pretrained import BUNDLED
from rnnp.testers.learned import PREFIX, read_weights
from rnnp.testers.sieve.blocks import fit_in_blocks
from rnnp.testers.sieve.landmarks import LinearHead
from rnnp.testers.sieve.network import SieveNetwork

MOST_IN_FLOAT64 = 4000  # Supports. More are compared in float32, which takes half the memory.
MOST_WAYS_AT_ONCE = 250
LEAST_CHANCE = 1e-30


class Sieve(HeadTester):
    """A small trained network that judges each support by the others, and then scores queries.

    It is told neither the noise rate nor its kind, and it doesn't use `task.adapt`.

    Args:
        weights: "bundled", or the checkpoint or folder of a run of `train.py model=sieve`.
        most_at_once: With more supports than this, or over 250 classes, it works in blocks, whose
            cost grows in proportion to the supports and not to their cube.
    """

    reads_checked = True

    def __init__(self, weights: str = BUNDLED, most_at_once: int = 2500) -> None:
        super().__init__()
        require_count("tester.most_at_once", most_at_once, 0, MAX_COMPARED)
        self.most_at_once = most_at_once
        checkpoint = _bundled() if weights == BUNDLED else read_weights(weights, "sieve")
        shape = checkpoint.metadata["network"]
        self.network = SieveNetwork(shape["rounds"], shape["width"])
        checkpoint.load_into(self.network, PREFIX)
        self.requires_grad_(False)

    def fit_head(self, task: Task) -> Head:
        _, supports, ways = task.labels.shape
        if supports > self.most_at_once or ways > MOST_WAYS_AT_ONCE:
            return self._fit_in_blocks(task)
        network = self.network
        if supports > MOST_IN_FLOAT64:
            network = copy.deepcopy(network).float()
        beliefs, classes = network(task)
        belief = beliefs[-1].to(task.labels)
        quality = (belief.softmax(-1)[..., :-1] * task.labels).sum(-1)
        if task.checked is not None:
            quality = torch.where(task.checked, 1, quality)
        return Head(partial(network.answer, classes), belief[..., :-1], quality)

    @torch.no_grad()
    def _fit_in_blocks(self, task: Task) -> Head:
        network = copy.deepcopy(self.network).to("cpu", torch.float32)
        checked = torch.zeros(task.labels.shape[:2]) > 0 if task.checked is None else task.checked
        heads, beliefs = [], []
        for episode in zip(task.support, task.labels, checked, strict=True):
            present = episode[1].any(1).cpu()
            is_whole = bool(present.all())  # Then the large arrays need no copy.
            head, belief = fit_in_blocks(
                network, *(x.cpu() if is_whole else x.cpu()[present] for x in episode)
            )
            heads.append(head)
            beliefs.append(
                belief if is_whole else torch.zeros(episode[1].shape).index_put((present,), belief)
            )
        belief = (beliefs[0][None] if len(beliefs) == 1 else torch.stack(beliefs)).to(task.labels)
        quality = belief.gather(-1, task.labels.argmax(-1, keepdim=True))[..., 0].clamp_max(1)
        return Head(partial(answer_each, heads), belief.clamp_min_(LEAST_CHANCE).log_(), quality)


def answer_each(heads: list[LinearHead], query: Tensor) -> Tensor:
    """[episodes, queries, ways]: each episode's logits, from its own head."""
    return torch.stack([head(query[row].cpu()) for row, head in enumerate(heads)]).to(query)


@cache
def _bundled() -> Checkpoint:
    """Read once, because reading takes longer than a small fit."""
    return read_weights(BUNDLED, "sieve")

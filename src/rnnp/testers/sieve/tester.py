"""Sieve: a learned tester that sees only similarities, so one set of weights fits any backbone."""

from rnnp.episode import Prediction, Task, Tester
from rnnp.pretrained import BUNDLED
from rnnp.testers.learned import PREFIX, read_weights
from rnnp.testers.sieve.network import SieveNetwork


class Sieve(Tester):
    """It is told neither the noise rate nor its kind, and it doesn't use `task.adapt`.

    Args:
        weights: "bundled", or the checkpoint or folder of a run of `train.py model=sieve`.
    """

    def __init__(self, weights: str = BUNDLED) -> None:
        super().__init__()
        checkpoint = read_weights(weights, "sieve")
        self.network = SieveNetwork(**checkpoint.metadata["network"])
        checkpoint.load_into(self.network, PREFIX)
        self.requires_grad_(False)

    def forward(self, task: Task) -> Prediction:
        logits, beliefs = self.network(task)
        belief = beliefs[-1].to(task.labels)
        quality = (belief.softmax(-1)[..., :-1] * task.labels).sum(-1)
        return Prediction(logits.to(task.labels), belief[..., :-1], quality)

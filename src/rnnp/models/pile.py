"""Training the network that improves the bundled Sieve's answers with an unlabelled pile."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import kl_div

from rnnp.data.mix.piles import PileBatch, PileMix
from rnnp.episode import Task
from rnnp.models.sieve import SieveLearner, evening
from rnnp.testers.evidence.combining import before_the_pile, learn_from_pile
from rnnp.testers.evidence.pile import Kind, PileNetwork
from rnnp.testers.sieve import Sieve
from rnnp.testers.sieve.loss import EARLY_WEIGHT, is_answerable, mean_cross_entropy

RESTRAINT = 5  # This weights the penalty for changing answers when the pile is of strangers.


class PileLearner(SieveLearner):
    """Minimises the cross-entropy of the pile, of fresh queries, and of the supports' true classes.

    It takes `SieveLearner`'s arguments. Sieve itself is not trained.
    """

    mix = PileMix
    network: PileNetwork  # type: ignore[assignment]

    def build_network(self, rounds: int, width: int) -> Any:
        self.metadata |= {"network": {"rounds": rounds, "width": width}}
        self._tester = [Sieve()]  # The list keeps Sieve out of the checkpoint.
        return PileNetwork(rounds, width)

    def loss_and_logits(self, batch: PileBatch) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        support, query, pile = batch.support, batch.query, batch.pile
        if batch.is_evened and batch.descriptions is None:  # With names, they are evened later.
            support, query, pile = map(evening(support), (support, query, pile))
        evidence = {"descriptions": batch.descriptions, "unlabelled": pile}
        task = Task(support, batch.labels, query, checked=batch.checked, **evidence)  # type: ignore[arg-type]
        sieve = self._tester[0].to(self.device)
        with torch.no_grad():
            informed = before_the_pile(sieve, task, sieve.fit_head)
        learned, of_rounds = learn_from_pile(self.network, informed, task, batch.only_members)
        points, before = informed.evidence.read(query), informed.logits(query)
        logits = self.network.answer(learned, points, before, Kind.QUERY)

        def loss(logits: Tensor, truth: Tensor) -> Tensor:
            return mean_cross_entropy(logits, truth, is_answerable(task, batch.truth, truth))

        size = support.shape[1]
        *early, last = (loss(each[:, size:], batch.pile_truth) for each in of_rounds)
        of_supports = loss(of_rounds[-1][:, :size], batch.truth.masked_fill(batch.checked, -1))
        others = self.support_weight * (of_supports + loss(logits, batch.target))
        # A pile of strangers has nothing to teach, so it should leave the tester's answers alone.
        change = kl_div(logits.log_softmax(-1), before.softmax(-1), reduction="none").sum(-1)
        strangers = (batch.pile_truth < 0).float().mean(1, keepdim=True)
        meddling = RESTRAINT * (strangers.square() * change).mean()
        return last + EARLY_WEIGHT * sum(early) + others + meddling, logits

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Do nothing, since this network's weights have only one format."""

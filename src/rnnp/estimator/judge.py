"""Showing a classifier's examples to its tester, as one episode with all the evidence."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from rnnp.episode import Adapter, Head, Task, Tester, as_labels
from rnnp.estimator.beliefs import Beliefs
from rnnp.estimator.checked import fit_with_checked
from rnnp.estimator.groups import Supports
from rnnp.estimator.queries import require_numbers, with_queries_apart
from rnnp.nets.samples import turns
from rnnp.testers.evidence import Informed, fit_with_evidence
from rnnp.testers.gradients import with_gradients_if_needed
from rnnp.testers.sieve import Sieve


@dataclass(frozen=True)
class Judge:
    """Call it to fit the tester to some supports, and to get its beliefs about each of them."""

    tester: Tester
    adapter: Adapter
    views: tuple[int, ...]
    descriptions: np.ndarray | None  # [classes, the last view's width]
    pile: np.ndarray  # [rows, dim], which may be none.

    def __call__(self, supports: Supports) -> tuple[Informed, Beliefs]:
        support, given, checked = map(torch.from_numpy, supports[:3])
        labels = as_labels(given, int(given.max()) + 1).to(support)
        texts = self.descriptions
        task = Task(
            support[None],
            labels[None],
            query=support[None, :1],
            adapt=self.adapter,
            checked=checked[None] if checked.any() else None,
            views=self.views,
            descriptions=None if texts is None else torch.from_numpy(texts).to(support)[None],
            unlabelled=torch.from_numpy(self.pile)[None] if len(self.pile) else None,
        )
        informed = fit_with_evidence(self.tester, task, self._fit_head)

        def beliefs(rows: slice) -> Beliefs:
            logits = torch.cat([informed.support_logits[0, rows], informed.none_logits[0, rows]], 1)
            certain = torch.nn.functional.pad(labels[rows], (0, 1))
            table = torch.where(checked[rows, None], certain, logits.softmax(1))
            return Beliefs.of(require_numbers(table), given[rows], informed.are_chances)

        found = Beliefs.joined(map(beliefs, turns(len(given))))
        # The beliefs say all that is needed of the supports' logits, which may be large.
        return informed._replace(support_logits=torch.empty(0)), found

    def _fit_head(self, task: Task) -> Head:
        if type(self.tester).fit_head is Sieve.fit_head:  # Its head needs no guard, and is stored.
            return self.tester.fit_head(task)
        logits, *of_supports = with_gradients_if_needed(fit_with_checked)(self.tester, task)
        detached = (None if each is None else each.detach() for each in of_supports)
        return with_queries_apart(Head(partial(_detached, logits), *detached), task.support[0])


def _detached(logits: Callable[[Tensor], Tensor], query: Tensor) -> Tensor:
    return with_gradients_if_needed(logits)(query).detach()

"""Showing a classifier's examples to its tester, as one episode with all the evidence."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from rnnp.episode import Adapter, Head, Task, Tester, as_labels
from rnnp.estimator.checked import fit_with_checked
from rnnp.estimator.groups import Supports
from rnnp.estimator.queries import in_turns, require_numbers, with_queries_apart
from rnnp.estimator.verdicts import Verdicts
from rnnp.testers.evidence import Informed, fit_with_evidence
from rnnp.testers.gradients import with_gradients_if_needed


@dataclass(frozen=True)
class Judge:
    """Call it to fit the tester to some supports, and to get a verdict on each one's label."""

    tester: Tester
    adapter: Adapter
    views: tuple[int, ...]
    descriptions: np.ndarray | None  # [classes, the last view's width]
    pile: np.ndarray  # [rows, dim], which may be none.

    def __call__(self, supports: Supports) -> tuple[Informed, Verdicts]:
        support, checked = torch.from_numpy(supports.features), torch.from_numpy(supports.checked)
        labels = as_labels(torch.from_numpy(supports.labels), supports.labels.max() + 1).to(support)
        descriptions = None
        if self.descriptions is not None:
            # Strangers are a further class, which has no description.
            padding = (0, labels.shape[1] - len(self.descriptions)), (0, 0)
            descriptions = torch.from_numpy(np.pad(self.descriptions, padding)).to(support)[None]
        task = Task(
            support[None],
            labels[None],
            query=support[None, :1],
            adapt=self.adapter,
            checked=checked[None] if checked.any() else None,
            views=self.views,
            descriptions=descriptions,
            unlabelled=torch.from_numpy(self.pile)[None] if len(self.pile) else None,
        )
        informed = fit_with_evidence(self.tester, task, self._fit_head)
        head = with_queries_apart(informed.head, support)
        if head.support_logits is None:
            logits = in_turns(lambda rows: head.logits(rows[None])[0], support)
        else:
            logits = require_numbers(head.support_logits[0])
        quality = None if head.support_quality is None else head.support_quality[0]
        verdicts = Verdicts.of(logits, quality, labels, checked)
        # The verdicts say all that is needed of the supports' logits, which may be large.
        return informed._replace(head=head._replace(support_logits=None)), verdicts

    def _fit_head(self, task: Task) -> Head:
        logits, *of_supports = with_gradients_if_needed(fit_with_checked)(self.tester, task)
        detached = (None if each is None else each.detach() for each in of_supports)
        return Head(partial(_detached, logits), *detached)


def _detached(logits: Callable[[Tensor], Tensor], query: Tensor) -> Tensor:
    return with_gradients_if_needed(logits)(query).detach()

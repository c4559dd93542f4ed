"""Asking a fitted tester about queries, so that no answer depends on another query."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from rnnp.episode import Head
from rnnp.errors import InputError
from rnnp.nets.samples import turns

PROBES, ASKED_ALONE = 16, 2
ROUNDING = 1e-4  # As a share of how far the logits lie apart.


@torch.no_grad()
def in_turns(answer: Callable[[Tensor], Tensor], query: Tensor) -> Tensor:
    """Apply `answer` to [queries, dim], to a limited number at a time."""
    answers = torch.empty(0)
    for rows in turns(len(query)):
        part = require_numbers(answer(query[rows]))
        if not rows.start:  # Joining the parts at the end would hold all of them twice.
            answers = part.new_empty(len(query), *part.shape[1:])
        answers[rows] = part
    return answers


def as_tensor(rows: np.ndarray) -> Tensor:
    return torch.from_numpy(rows if rows.flags.writeable else rows.copy())


def require_numbers(values: Tensor) -> Tensor:
    if values.isnan().any():
        raise InputError(
            "The tester's answer is not a number: scale the features down, or if you set its "
            "penalty or shrinkage, raise that."
        )
    return values


def probes(support: Tensor) -> Tensor:
    """Make PROBES trial queries between pairs of supports. The first are the least clear."""
    rows = torch.linspace(0, len(support) - 1, PROBES).long()
    shares = torch.linspace(0.4, 0.05, PROBES).to(support)[:, None]
    return support[rows].lerp(support[rows.roll(PROBES // 3)], shares)


def with_queries_apart(head: Head, support: Tensor) -> Head:
    """Make `head` take one query at a time, if other queries change its answer to one.

    A false alarm only costs time.
    """
    query = probes(support)[None]
    together = head.logits(query)[:, :ASKED_ALONE].log_softmax(-1)
    alone = _one_by_one(head.logits, query[:, :ASKED_ALONE]).log_softmax(-1)
    rounding = ROUNDING * float(together.nan_to_num(0, 0, 0).abs().max())
    if torch.allclose(alone, together, rtol=0, atol=rounding):
        return head
    return head._replace(logits=partial(_one_by_one, head.logits))


def _one_by_one(logits: Callable[[Tensor], Tensor], query: Tensor) -> Tensor:
    return torch.cat([logits(each) for each in query.split(1, 1)], 1)

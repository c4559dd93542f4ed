"""Giving checked labels their weight with a tester that doesn't read `task.checked`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from rnnp.episode import Head, Task, Tester, as_labels
from rnnp.errors import InputError
from rnnp.nets.prototypes import held_out_distances


def fit_with_checked(tester: Tester, task: Task) -> Head:
    """Fit the tester to one episode without padding, so that checked labels count in full.

    Checked supports that are unlike their class become a class of their own, where nothing can
    outvote them. The class that they came from then scores as the better of its two parts.
    """
    if tester.reads_checked or task.checked is None:
        return tester.fit_head(task)
    given, ways = task.labels[0].argmax(-1), task.labels.shape[-1]
    apart = task.checked[0] & _is_unlike_its_class(task.support[0], task.labels[0])
    split, numbers = given[apart].unique(return_inverse=True)
    labels = as_labels(given.index_put((apart,), ways + numbers), ways + len(split)).to(task.labels)
    try:
        tester.check(labels.shape[-1], int(labels.sum(0).max()))
    except InputError:  # Such as a network that was trained for one number of classes.
        return tester.fit_head(task)
    head = tester.fit_head(replace(task, labels=labels[None]))
    support_logits = None if head.support_logits is None else _joined(split, head.support_logits)
    quality = head.support_quality
    if quality is not None and head.support_logits is not None:
        of_kin = head.support_logits.softmax(-1)[..., ways:] * (given[:, None] == split)
        quality = (quality + of_kin.sum(-1)).clamp_max(1)
    return Head(partial(_joined_logits, split, head.logits), support_logits, quality)


def _is_unlike_its_class(support: Tensor, labels: Tensor) -> Tensor:
    """Tell whether each support has a smaller margin than the median of its class.

    A margin is the distance to the nearest other class, minus that to the rest of one's own.
    The support with the median margin stays, so no class is left empty.
    """
    distances, own = held_out_distances(support, labels), labels > 0
    margin = distances.masked_fill(own, torch.inf).amin(-1) - distances[own]
    median = torch.where(own, margin[:, None], torch.nan).nanmedian(0).values[labels.argmax(-1)]
    return margin < median


def _joined(split: Tensor, logits: Tensor) -> Tensor:
    """Fold the extra classes' logits back into those in `split`, by taking the better part.

    Adding their chances would favour a split class wherever the logits are flat.
    """
    whole, parts = logits.tensor_split([logits.shape[-1] - len(split)], -1)
    return whole.index_copy(-1, split, whole[..., split].maximum(parts))


def _joined_logits(split: Tensor, logits: Callable[[Tensor], Tensor], query: Tensor) -> Tensor:
    return _joined(split, logits(query))

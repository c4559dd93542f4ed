"""Turning what a tester believes of its supports into a verdict on each one's label."""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from rnnp.nets.prototypes import or_one
from rnnp.nets.samples import turns
from rnnp.testers.evidence.labels import class_chances

EVEN = 0.5  # A label is flagged below this. Without a classmate to vouch for it, it gets no more.
MOST_LIKELY = 32  # Only so many classes' chances are kept for each row, to bound the memory.


class Verdicts(NamedTuple):
    """Each field has a row for each support, or for each example."""

    likely: np.ndarray  # [rows, up to MOST_LIKELY]: the likeliest classes.
    chances: np.ndarray  # Their chances. What they leave of 1 is for "none of these".
    quality: np.ndarray  # How likely the given label is right.
    flagged: np.ndarray
    suggested: np.ndarray  # The likeliest class if the label is flagged, or else the label.

    @classmethod
    def of(cls, logits: Tensor, quality: Tensor | None, labels: Tensor, checked: Tensor) -> Self:
        """`logits` and `labels` are [supports, ways]. `quality` is `Head.support_quality`."""
        is_alone = (labels @ labels.sum(0) == 1) & ~checked
        parts = (
            _judged(
                logits[rows].softmax(-1),
                None if quality is None else quality[rows],
                *(each[rows] for each in (labels, checked, is_alone)),
            )
            for rows in turns(len(labels))
        )
        return cls(*(torch.cat(field).numpy() for field in zip(*parts, strict=True)))

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(*(field[rows] for field in self))

    def replaced(self, mask: np.ndarray, others: Self) -> Self:
        """These verdicts, but those of `others` in the rows where `mask` is true."""
        pairs = zip(others, self, strict=True)
        return type(self)(*(np.where(mask, new.T, old.T).T for new, old in pairs))

    def chance_of(self, label: int) -> np.ndarray:
        """[rows]: the chance of one class."""
        return (self.chances * (self.likely == label)).sum(1)

    def belief(self, ways: int) -> np.ndarray:
        """[rows, ways]: the chance of each of the first `ways` classes."""
        table = np.zeros((len(self.likely), max(ways, self.likely.max() + 1)), self.chances.dtype)
        np.put_along_axis(table, self.likely, self.chances, 1)
        return table[:, :ways]


def _judged(
    belief: Tensor, quality: Tensor | None, labels: Tensor, checked: Tensor, is_alone: Tensor
) -> tuple[Tensor, ...]:
    """The fields of `Verdicts`, for some of the supports."""
    belief = torch.where(checked[:, None], labels, belief)
    if quality is None:
        # Such beliefs rank the classes, but are not chances that a threshold could cut. For
        # the only example of a class, they tell just whether it may vote for itself.
        chances, quality = belief, (belief * labels).sum(-1)
        flagged = (quality < belief.amax(-1)) & ~is_alone
        quality = quality.masked_fill(is_alone, EVEN)
    else:
        quality = quality.masked_fill(checked, 1)
        chances, flagged = class_chances(belief, labels, quality), quality < EVEN
        quality = torch.where(is_alone, quality.clamp_max(EVEN), quality)
    suggested = torch.where(flagged, belief.argmax(-1), labels.argmax(-1))
    kept, likely = chances.topk(min(MOST_LIKELY, chances.shape[1]))
    kept *= chances.sum(1, keepdim=True) / or_one(kept.sum(1, keepdim=True))
    return likely, kept, quality, flagged, suggested

"""Blending several views of each image into one feature vector.

A view is a block of the features, such as one layer of one network. Views of one width are taken
for layers of one network, with its output first. The networks start with equal shares, and an
inner layer with a small one. Three cues then move the shares: how well a view predicts the labels,
whether it agrees with the others, and whether it has any structure at all. A view that is plainly
noise is passed over, wherever it stands.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor

from rnnp.nets.frame import directions
from rnnp.nets.kernel_ridge import KernelRidge, balanced, cosine_kernel
from rnnp.nets.prototypes import TINY, or_one, squared_norms, weighted_means
from rnnp.nets.samples import evenly_spaced

# benchmarks/refit.py chose these on development sets.
# A direction that holds more than this share of a view's variance is damped by more than half. In
# an inner layer, such directions are mostly colour and brightness.
KNEE = 0.3
INNER_START = -5.0  # An inner layer's log-share is this times its disagreement with the output.
PER_LEAD = 2.0  # A view's log-share gains this much for its lead in predicting the labels.
RIDGE_SHARPNESS = 10  # Makes logits of the scores of the ridge that predicts the labels.
WRONG = 0.3  # The share of the labels that is taken to be random when evidence is weighed by them.

# A view is more than noise if its cosines vary STRUCTURED times as much as those of noise, or if it
# beats noise by CLEAR standard deviations in `_profile` or in predicting the labels.
STRUCTURED, CLEAR = 2.2, 3.75
MOST_READ = 512  # More supports than these add cost, and little else.


class View(NamedTuple):
    """Centres one view, evens out its columns and directions, and gives it a spread of 1."""

    mean: Tensor  # [episodes, 1, dim]
    scale: Tensor  # [episodes, 1, dim]
    # Both are [episodes, points, dim]. Their product is the damped part of the covariance.
    sample: Tensor
    damping: Tensor

    @classmethod
    def fit(cls, support: Tensor, present: Tensor, strength: Tensor) -> Self:
        """Fit it to the supports. At a `strength` of 0, [episodes, 1, 1], it only scales them."""
        mean, scale = _standardising(support, present, strength)
        support, present = (evenly_spaced(MOST_READ, each) for each in (support, present))
        sample = (support - mean) * scale * present
        spread = _spread(sample, present)
        sample = sample / spread
        ridge = KernelRidge.fit(sample @ sample.mT, KNEE * present.sum(1, keepdim=True), present)
        damping = strength * ridge.dual(sample)
        spread = spread * _spread(sample - sample @ sample.mT @ damping, present)
        return cls(strength * mean, scale / spread, sample, damping)

    def __call__(self, points: Tensor) -> Tensor:
        points = (points - self.mean) * self.scale
        return points - points @ self.sample.mT @ self.damping


class Blend(NamedTuple):
    """All the views side by side, each with its share of a total spread of 1."""

    views: tuple[View, ...]
    shares: Tensor  # [episodes, views]

    @classmethod
    def fit(
        cls, support: Tensor, labels: Tensor, widths: Sequence[int], strength: Tensor | float = 0
    ) -> Self:
        """Weigh and even out the views, whose numbers of columns are in `widths`.

        Evening out suits the layers of large backbones, and costs other features a little. So it is
        done in full only if two views are more than noise, and else as far as `strength` asks.
        """
        present, blocks = labels.sum(-1, keepdim=True), support.split(list(widths), -1)
        shares, evenness = torch.ones_like(present[:, 0]), strength + 0 * present[:, :1]
        if len(blocks) > 1:
            judged = evenly_spaced(MOST_READ, labels)
            of_views = [Cues.of(evenly_spaced(MOST_READ, block), judged) for block in blocks]
            cues = Cues(*(torch.stack(field, 1) for field in zip(*of_views, strict=True)))
            shares, is_noise = _shares(cues, present.sum(1))
            evenness = evenness.maximum((~is_noise).sum(1).view(-1, 1, 1) > 1)
        return cls(tuple(View.fit(block, present, evenness) for block in blocks), shares)

    def __call__(self, points: Tensor) -> Tensor:
        """Blend the views of [episodes, points, dim], which keeps that shape."""
        blocks = points.split([view.mean.shape[-1] for view in self.views], -1)
        gains = self.shares.sqrt()[:, None].split(1, -1)
        parts = zip(self.views, blocks, gains, strict=True)
        return torch.cat([view(block) * gain for view, block, gain in parts], -1)


class Cues(NamedTuple):
    """What the supports tell of a view. For several, each field has the views as its axis 1."""

    width: Tensor  # [episodes]
    cosines: Tensor  # [episodes, pairs]: between different supports, about their mean.
    fit: Tensor  # [episodes]: how well a ridge on this view predicts held-out labels.
    is_proven: Tensor  # [episodes]: whether it predicts them too well for chance.
    has_structure: Tensor  # [episodes]: whether its cosines or its columns differ from noise's.

    @classmethod
    def of(cls, support: Tensor, labels: Tensor) -> Self:
        present = labels.sum(-1, keepdim=True)
        mean, scale = _standardising(support, present)
        points = directions((support - mean) * scale)
        cosines = points @ points.mT
        ridge = KernelRidge.fit(cosine_kernel(cosines), balanced(WRONG, labels), present)
        logits = RIDGE_SHARPNESS * ridge.held_out(labels - present / labels.shape[-1])
        has_classmate = labels @ labels.sum(1, keepdim=True).mT > 1
        fit = weighted_means(explained(logits.softmax(-1), labels) * has_classmate, present)

        pairs = present * present.mT
        pairs.diagonal(dim1=1, dim2=2).zero_()
        cosines, pairs = cosines.flatten(1)[..., None], pairs.flatten(1)[..., None]
        cosines = (cosines - weighted_means(cosines, pairs)) * pairs
        # Between points of unrelated noise, cosines have a variance of 1 / the width.
        excess = weighted_means(cosines.square(), pairs).flatten() * support.shape[-1]
        # Half the square of a z-score is the logarithm of a likelihood ratio.
        is_proven = (fit * present.sum(1, keepdim=True)).flatten() > CLEAR**2 / 2
        has_structure = (excess > STRUCTURED) | (_profile(support, present) > CLEAR)
        width = torch.full_like(excess, support.shape[-1])
        return cls(width, cosines[..., 0], fit.flatten(), is_proven, has_structure)


def explained(chances: Tensor, labels: Tensor) -> Tensor:
    """Return the logarithm of how much likelier than a guess each label is, [..., supports, 1].

    `chances` and `labels` are [..., supports, ways], and padding gets 0. A share `WRONG` of the
    labels is taken to be random, so that no single label can count much against the evidence.
    """
    ratio = labels.shape[-1] * (chances * labels).sum(-1, keepdim=True)
    return ((1 - WRONG) * ratio + WRONG).log() * labels.sum(-1, keepdim=True)


def _shares(cues: Cues, count: Tensor) -> tuple[Tensor, Tensor]:
    """Return each view's share, and whether it is noise.

    Both are [episodes, views]. `count` is [episodes, 1], the number of labels.
    """
    is_real = cues.is_proven | cues.has_structure
    numbers = torch.arange(cues.fit.shape[1], device=count.device)
    # A few supports can look like noise in every view. The first is then taken to be real.
    is_noise = ~is_real & (is_real.any(1, keepdim=True) | (numbers > 0))
    same_network = cues.width[:, :, None] == cues.width[:, None]
    # Each view's network's output, and the first output of all. `argmax` takes the first of a tie.
    output = (same_network * (2 - is_noise.int()[:, None])).argmax(-1)
    first = is_noise.int().argmin(1, keepdim=True).expand_as(output)
    is_output = output == numbers

    # Two views agree as far as their cosines correlate.
    cosines = directions(cues.cosines)
    agreement = cosines @ cosines.mT
    with_output, with_first = (agreement.gather(2, of[..., None])[..., 0] for of in (output, first))
    by_labels = PER_LEAD * cues.fit + (~is_noise + TINY).log()
    as_layer = by_labels + INNER_START * (1 - with_output) * ~is_output
    within_networks = as_layer[:, None].masked_fill(~same_network, -torch.inf).softmax(-1)

    # Until the labels bear it out, a network that is narrow, or unrelated to the first, gets less.
    narrowness = (cues.width / cues.width.gather(1, first)).clamp_max(1)
    unrelated = _can_tell(count) * (1 - 2 * with_first).clamp(0, 1)
    as_later = (narrowness * (1 - unrelated).square() + TINY).log() * ~cues.is_proven
    of_networks = (by_labels / 2 + as_later).masked_fill(~is_output, -torch.inf).softmax(-1)
    return (of_networks[:, None] @ within_networks)[:, 0], is_noise


def _profile(support: Tensor, present: Tensor) -> Tensor:
    """Return a z-score for how far the supports share their high and low columns, [episodes].

    It is the sum of the correlations between different supports, over its deviation under noise.
    """
    rows = directions(support - support.mean(-1, keepdim=True)) * present
    squares = rows.square()
    total = (rows.sum(1).square() - squares.sum(1)).sum(-1)
    variance = 2 * (squares.sum(1).square() - squares.square().sum(1)).sum(-1)
    return total / or_one(variance).sqrt()


def _can_tell(count: Tensor) -> Tensor:
    """Weigh the views' agreement from 0 to 1. With two or three supports, all views agree."""
    return ((count - 2) / 3).clamp(0, 1)


def _standardising(
    support: Tensor, present: Tensor, strength: Tensor | float = 1
) -> tuple[Tensor, Tensor]:
    """Return the mean, and a factor for each column that makes the variances more alike."""
    mean = weighted_means(support, present)
    variance = weighted_means((support - mean).square(), present)
    return mean, (1 + strength * variance / or_one(variance.mean(-1, keepdim=True))).rsqrt()


def _spread(centred: Tensor, present: Tensor) -> Tensor:
    return or_one(weighted_means(squared_norms(centred).unsqueeze(-1), present)).sqrt()

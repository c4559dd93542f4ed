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
from torch.nn.functional import logsigmoid

from rnnp.nets.frame import directions
from rnnp.nets.kernel_ridge import KernelRidge, balanced, cosine_kernel
from rnnp.nets.prototypes import or_one, squared_norms, weighted_means
from rnnp.nets.samples import evenly_spaced
from rnnp.testers.evidence.labels import explained

# These were chosen on development sets.
# A direction that holds much more than the knee's share of a view's variance is damped, by up to
# DAMPING. In an inner layer, such directions are mostly colour and brightness.
OUTPUT_KNEE, INNER_KNEE, DAMPING = 0.28, 0.075, 0.82
# An inner layer's log-share, against its network's output. The terms are a start, and factors on
# its agreement with that output, on how many labels there are, and on its lead in predicting them.
INNER_START, PER_AGREEMENT, PER_LABELS, PER_LEAD = -6.25, 5.5, 2.3, 6.0
NETWORK_PER_LEAD = 2.0  # The same for a network, against the others.
HALF_TRUSTED = 30  # With so many labels, what they say of a view counts half.
AGREES, STEEPNESS = 0.25, 12  # A network that agrees less with the first loses most of its share.
# A view counts as noise unless its cosines vary so many times as much as noise's do.
STRUCTURED, LEAST_STRUCTURE = 2.2, 0.002
FEWEST_TO_DOUBT = 10  # It takes more supports than this to suspect the first view of being noise.
PROOF = 6  # A view that makes held-out labels e^this times as likely as a guess is no noise.
# Some of a network's columns are high for every image, which noise's are not. A view with a
# greater z-score of that pattern is no noise.
CLEAR_PROFILE = 3.75
PASSED_OVER = -30.0  # The log-share of a view that is plainly noise.
RIDGE_PENALTY, RIDGE_SHARPNESS, WRONG = 0.3, 10, 0.15  # Of the ridge that predicts the labels.
MOST_DAMPED_BY, MOST_JUDGED_BY = 256, 768  # More supports than these add cost, and little else.


class View(NamedTuple):
    """Centres one view, evens out its columns and directions, and gives it a spread of 1."""

    mean: Tensor  # [episodes, 1, dim]
    scale: Tensor  # [episodes, 1, dim]
    # Both are [episodes, points, dim]. Their product is the damped part of the covariance.
    sample: Tensor
    damping: Tensor

    @classmethod
    def fit(cls, support: Tensor, present: Tensor, knee: Tensor | float, strength: Tensor) -> Self:
        """`knee` and `strength` are [episodes, 1, 1]. At strength 0, it only scales the view."""
        mean, scale = _standardising(support, present, strength)
        support, present = (evenly_spaced(MOST_DAMPED_BY, each) for each in (support, present))
        sample = (support - mean) * scale * present
        spread = _spread(sample, present)
        sample = sample / spread
        ridge = KernelRidge.fit(sample @ sample.mT, knee * present.sum(1, keepdim=True), present)
        damping = strength * DAMPING * ridge.dual(sample)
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
        """`widths` has each view's number of columns.

        Evening out suits the layers of large backbones, and costs other features a little. So it
        goes only as far as two views have structure, or as far as `strength` asks.
        """
        present, blocks = labels.sum(-1, keepdim=True), support.split(list(widths), -1)
        shares, evenness = torch.ones_like(present[:, 0]), strength + 0 * present[:, :1]
        is_output = shares > 0
        if len(blocks) > 1:
            judged = evenly_spaced(MOST_JUDGED_BY, labels)
            of_views = [Cues.of(evenly_spaced(MOST_JUDGED_BY, block), judged) for block in blocks]
            cues = Cues(*(torch.stack(field, 1) for field in zip(*of_views, strict=True)))
            shares, is_output, structure = _shares(cues, present.sum(1))
            evenness = evenness.maximum(structure.topk(2).values[:, None, 1:])
        knees = INNER_KNEE + (OUTPUT_KNEE - INNER_KNEE) * is_output.to(shares)
        pairs = zip(blocks, knees[:, None].split(1, -1), strict=True)
        return cls(tuple(View.fit(block, present, knee, evenness) for block, knee in pairs), shares)

    def __call__(self, points: Tensor) -> Tensor:
        """[episodes, points, dim] to the same shape."""
        blocks = points.split([view.mean.shape[-1] for view in self.views], -1)
        gains = self.shares.sqrt()[:, None].split(1, -1)
        parts = zip(self.views, blocks, gains, strict=True)
        return torch.cat([view(block) * gain for view, block, gain in parts], -1)


class Cues(NamedTuple):
    """What the supports tell of a view. For several, each field has the views as its axis 1."""

    width: Tensor  # [episodes]
    cosines: Tensor  # [episodes, pairs]: between different supports, about their mean.
    flatness: Tensor  # [episodes]: from 0 to 1, where the cosines vary as little as noise's do.
    fit: Tensor  # [episodes]: how well a ridge on this view predicts held-out labels.
    is_proven: Tensor  # [episodes]: from 0 to 1, where it predicts them too well for chance.
    profile: Tensor  # [episodes]: see `_profile`.

    @classmethod
    def of(cls, support: Tensor, labels: Tensor) -> Self:
        present = labels.sum(-1, keepdim=True)
        mean, scale = _standardising(support, present)
        points = directions((support - mean) * scale)
        cosines = points @ points.mT
        ridge = KernelRidge.fit(cosine_kernel(cosines), balanced(RIDGE_PENALTY, labels), present)
        logits = RIDGE_SHARPNESS * ridge.held_out(labels - present / labels.shape[-1])
        has_classmate = labels @ labels.sum(1, keepdim=True).mT > 1
        fit = weighted_means(explained(logits.softmax(-1), labels, WRONG) * has_classmate, present)

        pairs = present * present.mT
        pairs.diagonal(dim1=1, dim2=2).zero_()
        cosines, pairs = cosines.flatten(1)[..., None], pairs.flatten(1)[..., None]
        cosines = (cosines - weighted_means(cosines, pairs)) * pairs
        # Between points of unrelated noise, cosines have a variance of 1 / the width.
        excess = weighted_means(cosines.square(), pairs).flatten() * support.shape[-1]
        return cls(
            torch.full_like(excess, support.shape[-1]),
            cosines[..., 0],
            1 / (1 + (excess / STRUCTURED) ** 6),
            fit.flatten(),
            (fit.flatten() * present.sum((1, 2)) - PROOF).sigmoid(),
            _profile(support, present),
        )

    def is_plain_noise(self) -> Tensor:
        """[episodes, views]: whether it passes for noise in every way, while another doesn't.

        Unlike `flatness` alone, this can be told from one support a class.
        """
        is_real = (self.profile > CLEAR_PROFILE) | (self.flatness < 0.5) | (self.is_proven > 0.5)
        return ~is_real & is_real.any(1, keepdim=True)


def _shares(cues: Cues, count: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each view's share, whether it is a network's output, and its structure from 0 to 1.

    All three are [episodes, views]. `count` is [episodes, 1], the number of labels.
    """
    is_noise, numbers = cues.is_plain_noise(), torch.arange(cues.fit.shape[1], device=count.device)
    same_network = cues.width[:, :, None] == cues.width[:, None]
    # Each view's network's output, and the first output of all. `argmax` takes the first of a tie.
    output = (same_network * (2 - is_noise.int()[:, None])).argmax(-1)
    first = is_noise.int().argmin(1, keepdim=True).expand_as(output)
    is_output, is_first = output == numbers, first == numbers

    # A few supports of different classes can look flat in any view, so the first is doubted last.
    doubt = _can_tell(count) * torch.where(is_first, (count / FEWEST_TO_DOUBT - 1).clamp(0, 1), 1)
    structure = (1 - doubt * cues.flatness * (1 - cues.is_proven)) * ~is_noise
    log_structure = (structure + LEAST_STRUCTURE).log() + PASSED_OVER * is_noise
    # Two views agree as far as their cosines correlate. No view need agree with a flat one.
    cosines = directions(cues.cosines)
    agreement = (cosines @ cosines.mT).maximum(structure[:, :, None] - structure[:, None])
    with_output, with_first = (agreement.gather(2, of[..., None])[..., 0] for of in (output, first))

    trust, lead = count / (count + HALF_TRUSTED), cues.fit - cues.fit.gather(1, output)
    as_inner = INNER_START + PER_AGREEMENT * with_output + trust * (PER_LABELS + PER_LEAD * lead)
    as_layer = log_structure + as_inner * ~is_output
    within_networks = as_layer[:, None].masked_fill(~same_network, -torch.inf).softmax(-1)

    narrowness = (cues.width / cues.width.gather(1, first)).log().clamp_max(0)
    as_later = _can_tell(count) * logsigmoid(STEEPNESS * (with_first - AGREES)) + narrowness
    as_network = NETWORK_PER_LEAD * trust * cues.fit + log_structure
    as_network = as_network + as_later * (1 - cues.is_proven) * ~is_first
    of_networks = as_network.masked_fill(~is_output, -torch.inf).softmax(-1)
    return (of_networks[:, None] @ within_networks)[:, 0], is_output, structure


def _profile(support: Tensor, present: Tensor) -> Tensor:
    """[episodes]: how surely the supports share their high and low columns, as a z-score.

    It is the sum of the correlations between different supports, over its deviation under noise.
    """
    rows = directions(support - support.mean(-1, keepdim=True)) * present
    squares = rows.square()
    total = (rows.sum(1).square() - squares.sum(1)).sum(-1)
    variance = 2 * (squares.sum(1).square() - squares.square().sum(1)).sum(-1)
    return total / or_one(variance).sqrt()


def _can_tell(count: Tensor) -> Tensor:
    """From 0 to 1. About their mean, two supports look the same in any view, and three nearly."""
    return ((count - 2) / 3).clamp(0, 1)


def _standardising(
    support: Tensor, present: Tensor, strength: Tensor | float = 1
) -> tuple[Tensor, Tensor]:
    """The mean, and a factor for each column that brings their variances nearer to each other."""
    mean = weighted_means(support, present)
    variance = weighted_means((support - mean).square(), present)
    return mean, (1 + strength * variance / or_one(variance.mean(-1, keepdim=True))).rsqrt()


def _spread(centred: Tensor, present: Tensor) -> Tensor:
    return or_one(weighted_means(squared_norms(centred).unsqueeze(-1), present)).sqrt()

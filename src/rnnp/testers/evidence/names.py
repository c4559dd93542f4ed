"""Reading each image against its class's description, and trusting that as far as the labels agree.

A description is a vector in the space of the last view, such as a text encoder's features of
"a photo of a wren." The labels decide three things: whether the descriptions say anything, how
sharply, and for each class, whether its own description fits it.
"""

import math
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from rnnp.defaults import MAX_COMPARED
from rnnp.nets.frame import directions
from rnnp.nets.prototypes import TINY, weighted_means
from rnnp.nets.samples import evenly_spaced
from rnnp.testers.evidence.views import explained

# benchmarks/refit.py chose these on development sets.
SCALE = 150  # The greatest factor that makes logits of cosines. The labels choose a fraction of it.
WIDEST = 4.5  # Logits that vary more than this are from another kind of space, and are scaled down.
USEFUL = 1.0  # Descriptions count half once they make the labels e^this times as likely as a guess.
FITS = 1.5  # The log-odds that a class's own description fits it, before any label is seen.
WEIGHT = 3.0  # The most that a description adds at one shot. It falls with the root of the shots.
AS_FEATURES = 0.8  # The spread of the descriptions' chances as a view, where the rest have 1.
# Descriptions count twice, as a view and as logits, so this share of the final logits is taken off.
COUNTED_TWICE = 0.2

FRACTIONS = 6  # So many fractions of SCALE are tried.
MOST_COLUMNS = 256  # As a view, the chances have at most so many columns, which classes then share.


class Names(NamedTuple):
    texts: Tensor  # [episodes, ways, dim]: the descriptions, scaled so that products are logits.
    bias: Tensor  # [episodes, 1, ways]
    useful: Tensor  # [episodes, 1, 1]: the chance that the descriptions say anything.
    fits: Tensor  # [episodes, 1, ways]: the chance that each one fits its own class.
    weight: Tensor  # [episodes, 1, 1]

    @classmethod
    def fit(
        cls, support: Tensor, labels: Tensor, descriptions: Tensor, present: Tensor | None = None
    ) -> Self:
        """Learn how far to trust `descriptions`, [episodes, ways, dim], which are zero if missing.

        If `present` marks them, rows without a label also show which descriptions suit every image.
        """
        ways, count = labels.shape[-1], labels.sum((1, 2), keepdim=True)
        present = labels.sum(-1, keepdim=True) if present is None else present
        rows = support, labels, present
        support, labels, present = (evenly_spaced(MAX_COMPARED, each) for each in rows)
        texts = directions(descriptions)
        is_described = (texts != 0).any(-1, keepdim=True).to(texts)
        texts = SCALE * (texts - weighted_means(texts, is_described)) * is_described
        logits = _products(support, texts)
        mean = weighted_means(logits, present)  # Some descriptions suit every image.
        variance = weighted_means((logits - mean).square(), present).mean(-1, keepdim=True)
        scale = WIDEST / variance.sqrt().clamp_min(WIDEST)
        texts, bias, logits = scale * texts, scale * mean, scale * (logits - mean)
        # The classes without a description share one logit, which wins where no description fits.
        is_missing = 1 - is_described.mT
        stand_in = is_missing * _level_of_no_match(logits, labels, present, is_missing)
        sharing = is_missing * is_missing.sum(-1, keepdim=True).clamp_min(1).log()
        bias, logits = bias - stand_in, logits + stand_in

        def explained_at(factor: Tensor) -> Tensor:
            return explained((factor * logits - sharing).softmax(-1), labels)

        factors = (torch.arange(FRACTIONS).to(logits).view(-1, 1, 1, 1) + 1) / FRACTIONS
        evidence = torch.stack([*map(explained_at, factors)]).sum(-2, keepdim=True)
        factor = (evidence.softmax(0) * factors).sum(0)
        useful = (2 * (evidence.logsumexp(0) - math.log(FRACTIONS) - USEFUL)).sigmoid()
        fits = (FITS + explained_at(factor).mT @ labels).sigmoid()
        weight = WEIGHT * (ways / count).sqrt() / math.log1p(ways)
        return cls(factor * texts, factor * bias + sharing, useful, fits, weight)

    def chances(self, points: Tensor) -> Tensor:
        """Return the chances by the descriptions alone, [episodes, points, ways]."""
        return self._read(points).softmax(-1)

    def features(self, points: Tensor) -> Tensor:
        """Return the chances as one more view, from which a tester learns what the names mean."""
        chances, ways = (self._read(points) / 2).softmax(-1), self.texts.shape[1]
        columns = min(ways, MOST_COLUMNS)
        folded = pad(chances - 1 / ways, (0, -ways % columns)).unflatten(-1, (-1, columns)).sum(-2)
        return AS_FEATURES * self.useful * folded

    def logits(self, points: Tensor) -> Tensor:
        """Return logits to add to a tester's. A name that doesn't fit its class adds nothing."""
        chances = self.chances(points)
        ratios = self.fits * chances * chances.shape[-1] + 1 - self.fits
        return self.weight * self.useful * ratios.clamp_min(TINY).log()

    def added_to(self, logits: Tensor, points: Tensor) -> Tensor:
        """Revise a tester's `logits` for `points` by the descriptions."""
        described = (self.texts != 0).any(-1, keepdim=True).to(logits).mean(1, keepdim=True)
        return (1 - COUNTED_TWICE * self.useful * described) * (logits + self.logits(points))

    def _read(self, points: Tensor) -> Tensor:
        return _products(points, self.texts) - self.bias


def _level_of_no_match(
    logits: Tensor, labels: Tensor, present: Tensor, is_missing: Tensor
) -> Tensor:
    """Find the logit that beats every description in as many rows as lack one, [episodes, 1, 1]."""
    best = torch.where(is_missing > 0, logits.amin(-1, keepdim=True), logits).amax(-1, keepdim=True)
    ranked = best.masked_fill(present == 0, torch.inf).sort(1).values
    share = weighted_means(is_missing.mT, labels.sum(1, keepdim=True).mT)
    return ranked.gather(1, (share * (present.sum(1, keepdim=True) - 1)).round().long())


def _products(points: Tensor, texts: Tensor) -> Tensor:
    return directions(points[..., -texts.shape[-1] :]) @ texts.mT

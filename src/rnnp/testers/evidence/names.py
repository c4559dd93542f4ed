"""Reading each image against its class's description, and trusting that as far as the labels agree.

A description is a vector in the space of the last view, such as a text encoder's features of
"a photo of a wren." The labels decide three things: whether the descriptions say anything, how
sharply, and for each class, whether its own description fits it.
"""

import math
from typing import NamedTuple, Self

import torch
from torch import Tensor

from rnnp.nets.frame import directions
from rnnp.nets.prototypes import weighted_means
from rnnp.nets.samples import evenly_spaced
from rnnp.testers.evidence.labels import explained

# These were chosen on development sets.
SCALE = 100  # Makes logits of cosines, as CLIP and SigLIP do.
WIDEST = 3.0  # Logits that vary more than this are from another kind of space, and are scaled down.
UNBIASED = 0.9  # Some descriptions suit every image. This share of each one's mean is taken off.
SHARPNESS = 0.25, 1.5, 6  # The least and the greatest factor on the logits, and how many are tried.
WRONG, WRONG_IN_CLASS = 0.3, 0.1  # The share of labels that may disagree with a good description.
# Descriptions count half once they make the labels e^USEFUL times as likely as guessing does.
USEFUL, STEEPNESS = 1.0, 2.0
FITS = 1.5  # The log-odds that a class's own description fits it, before any label is seen.
WEIGHT = 1.5  # On the logits at one shot. It falls with the root of the shots.
AS_FEATURES = 0.8  # The spread of the descriptions' chances as a view, where the rest have 1.

# Descriptions count twice, as a view and as logits, so this share of the final logits is taken off.
COUNTED_TWICE = 0.2
MOST_READ = 10_000  # More supports than these add cost, and little else.
MOST_AS_FEATURES = 250  # With more classes, their chances would outnumber a view's columns.


class Names(NamedTuple):
    texts: Tensor  # [episodes, ways, dim]: the descriptions, scaled so that products are logits.
    bias: Tensor  # [episodes, 1, ways]
    useful: Tensor  # [episodes, 1, 1]: the chance that the descriptions say anything.
    fits: Tensor  # [episodes, 1, ways]: the chance that each one fits its own class.
    weight: Tensor  # [episodes, 1, 1]

    @classmethod
    def fit(cls, support: Tensor, labels: Tensor, descriptions: Tensor) -> Self:
        """`descriptions` is [episodes, ways, dim], and zero for a class that has none."""
        ways, count = labels.shape[-1], labels.sum((1, 2), keepdim=True)
        support, labels = (evenly_spaced(MOST_READ, each) for each in (support, labels))
        present = labels.sum(-1, keepdim=True)
        texts = directions(descriptions)
        is_described = (texts != 0).any(-1, keepdim=True).to(texts)
        texts = SCALE * (texts - weighted_means(texts, is_described)) * is_described
        logits = _products(support, texts)
        mean = weighted_means(logits, present)
        variance = weighted_means((logits - mean).square(), present).mean(-1, keepdim=True)
        scale = WIDEST / variance.sqrt().clamp_min(WIDEST)
        texts, bias = scale * texts, scale * UNBIASED * mean
        logits = scale * logits - bias

        factors = torch.linspace(*SHARPNESS, dtype=logits.dtype, device=logits.device).view(
            -1, 1, 1, 1
        )
        evidence = torch.stack(
            [explained((f * logits).softmax(-1), labels, WRONG) for f in factors]
        )
        evidence = evidence.sum(-2, keepdim=True)
        factor = (evidence.softmax(0) * factors).sum(0)
        useful = (STEEPNESS * (evidence.logsumexp(0) - math.log(len(factors)) - USEFUL)).sigmoid()
        of_class = explained((factor * logits).softmax(-1), labels, WRONG_IN_CLASS).mT @ labels
        fits = (FITS + of_class).sigmoid() * is_described.mT
        weight = WEIGHT * (ways / count).sqrt()
        return cls(factor * texts, factor * bias, useful, fits, weight)

    def features(self, points: Tensor) -> Tensor:
        """[episodes, points, ways]: one more view, from which a tester learns what names mean."""
        if self.texts.shape[1] > MOST_AS_FEATURES:
            return points[..., :0]
        chances = (self._read(points) / 2).softmax(-1)
        return AS_FEATURES * self.useful * (chances - 1 / chances.shape[-1])

    def logits(self, points: Tensor) -> Tensor:
        """[episodes, points, ways], to add to a tester's. A name that doesn't fit says nothing."""
        chances = self._read(points).softmax(-1)
        ratios = self.fits * chances * chances.shape[-1] + 1 - self.fits
        return self.weight * self.useful * ratios.clamp_min(1e-6).log()

    def added_to(self, logits: Tensor, points: Tensor) -> Tensor:
        """A tester's `logits` for `points`, revised by the descriptions."""
        return (1 - COUNTED_TWICE * self.useful) * (logits + self.logits(points))

    def _read(self, points: Tensor) -> Tensor:
        return _products(points, self.texts) - self.bias


def _products(points: Tensor, texts: Tensor) -> Tensor:
    return directions(points[..., -texts.shape[-1] :]) @ texts.mT

"""Parts for RNNP that mix the supports' images instead of their features (its paper's Table 5)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from rnnp.episode import Task
from rnnp.testers.hybrids import NewFeatures, Pairs, per_pair

IMAGES_AT_ONCE = 32


@dataclass(frozen=True)
class Mixup(NewFeatures):
    """Embeds the blended images `alpha * x_i + (1 - alpha) * x_j` (Zhang et al., ICLR 2018)."""

    needs_pixels: ClassVar[bool] = True

    def features(self, task: Task, pairs: Pairs, alpha: float) -> Tensor:
        assert task.pixels is not None
        images, embed = task.pixels.support, task.pixels.backbone
        draws = np.random.default_rng(0).random((pairs.valid.shape[1], 2))
        places = per_pair(draws, pairs, like=task.support)
        features = task.support.new_zeros(*pairs.valid.shape, task.support.shape[-1])
        for chunk in pairs.valid.nonzero().split(IMAGES_AT_ONCE):
            episode, _ = which = tuple(chunk.T)
            first, second = (images[episode, side[which]].float() for side in pairs[:2])
            share = self.second_share(1 - alpha, places.to(first)[which], first.shape[-1])
            features[which] = embed(first.lerp(second, share)).to(features)
        return features

    def second_share(self, share: float, places: Tensor, size: int) -> Tensor:
        """Return how much each pixel takes from the second image, which is `share` on average.

        `places`, [images, 2], holds random numbers from 0 to 1, for a subclass that needs a place.
        """
        return places.new_tensor(share)


@dataclass(frozen=True)
class CutMix(Mixup):
    """Embeds x_i with 1 - alpha of its area covered by a square of x_j (Yun et al., ICCV 2019)."""

    def second_share(self, share: float, places: Tensor, size: int) -> Tensor:
        side = round(size * share**0.5)
        corner = (places * (size - side + 1)).floor().unsqueeze(-1)
        pixel = torch.arange(size, device=places.device)
        rows, columns = ((corner <= pixel) & (pixel < corner + side)).unbind(1)
        return (rows[:, None, :, None] & columns[:, None, None, :]).to(places)

"""Augmentation of a whole batch on its device, with different draws for each image.

torchvision's transforms draw once per call, which would mean a Python loop over the images.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import affine_grid, avg_pool2d, grid_sample, pad

from rnnp.errors import require_count, require_flag, require_share

LUMA = (0.299, 0.587, 0.114)
MOST_PADDING = 128


@dataclass(frozen=True)
class Augmentation:
    """Crops, flips, shifts and recolours images at random. The defaults change nothing."""

    smallest_crop: float = 1.0  # A crop keeps at least this share of the image's area.
    jitter: float = 0.0  # Brightness, contrast and saturation each scale by 1 +/- this.
    flip: bool = False
    padding: int = 0  # The image moves by up to so many pixels, over black, as in `RandomCrop`.

    def __post_init__(self) -> None:
        require_share("model.augmentation.jitter", self.jitter, zero=True)
        require_flag("model.augmentation.flip", self.flip)
        require_count("model.augmentation.padding", self.padding, 0, MOST_PADDING)
        if self.smallest_crop != 1:
            require_share("model.augmentation.smallest_crop", self.smallest_crop)

    def __call__(self, images: Tensor, size: int) -> Tensor:
        """Augment [batch, 3, height, width] into [batch, 3, size, size], both from 0 to 255."""
        with torch.autocast(images.device.type, enabled=False):
            images = self._shift(images) if self.padding else images
            images = self._crop_and_flip(images.float(), size)
            return self._jitter(images) if self.jitter else images

    def _shift(self, images: Tensor) -> Tensor:
        padded = pad(images, [self.padding] * 4)
        windows = padded.unfold(2, images.shape[2], 1).unfold(3, images.shape[3], 1)
        top, left = torch.randint(2 * self.padding + 1, (2, len(images)), device=images.device)
        return windows[torch.arange(len(images), device=images.device), :, top, left]

    def _crop_and_flip(self, images: Tensor, size: int) -> Tensor:
        def between(low: float, high: float) -> Tensor:
            return images.new_empty(len(images)).uniform_(low, high)

        area = between(self.smallest_crop, 1)
        stretch = math.log(4 / 3) if self.smallest_crop < 1 else 0
        aspect = between(-stretch, stretch).exp()
        width, height = (area * aspect).sqrt().clamp_max(1), (area / aspect).sqrt().clamp_max(1)
        transform = images.new_zeros(len(images), 2, 3)
        transform[:, 0, 0] = torch.where(between(0, 1) < self.flip / 2, -width, width)
        transform[:, 1, 1] = height
        transform[:, 0, 2] = (1 - width) * between(-1, 1)
        transform[:, 1, 2] = (1 - height) * between(-1, 1)
        # Shrinking an image would skip some of its pixels, so each new pixel averages several.
        samples = max(1, round(images.shape[-1] / size))
        grid = affine_grid(transform, [len(images), 3, *[size * samples] * 2], align_corners=False)
        images = grid_sample(images, grid, padding_mode="border", align_corners=False)
        return avg_pool2d(images, samples) if samples > 1 else images

    def _jitter(self, images: Tensor) -> Tensor:
        def blend(images: Tensor, towards: Tensor) -> Tensor:
            share = images.new_empty(len(images), 1, 1, 1).uniform_(-self.jitter, self.jitter)
            return images.lerp(towards, share).clamp(0, 255)

        def grey(images: Tensor) -> Tensor:
            red, green, blue = images.split(1, 1)
            return LUMA[0] * red + LUMA[1] * green + LUMA[2] * blue

        images = blend(images, images.new_zeros(()))
        images = blend(images, grey(images).mean((2, 3), keepdim=True))
        return blend(images, grey(images))

"""What every backbone shares: it takes raw pixels, and states how it wants them."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Geometry:
    """Resize a photo's shorter side to `resize`, then crop the central `size` x `size`."""

    size: int = 84
    resize: int = 92
    interpolation: str = "bilinear"

    @classmethod
    def of_feat(cls, size: int) -> "Geometry":
        """FEAT's 92 then 84, scaled to `size`."""
        return cls(size, round(size * 92 / 84))


@dataclass(frozen=True)
class Preprocessing:
    geometry: Geometry
    mean: tuple[float, ...]
    deviation: tuple[float, ...]
    channels: str = "rgb"  # The order in which the network reads them. Stores are always RGB.


class Backbone(nn.Module):
    """Eq. 1: RGB images from 0 to 255, [batch, 3, size, size], to features, [batch, dim]."""

    shift: Tensor
    scale: Tensor

    def __init__(self, body: nn.Module, dim: int, preprocessing: Preprocessing) -> None:
        super().__init__()
        # On a CPU, channels-last convolutions train about 1.5 times as fast.
        self.body = body.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.dim = dim
        self.preprocessing = preprocessing
        for name, values in ("shift", preprocessing.mean), ("scale", preprocessing.deviation):
            self.register_buffer(name, 255 * torch.tensor(values).view(3, 1, 1), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        if self.preprocessing.channels == "bgr":
            images = images.flip(1)
        images = (images - self.shift) / self.scale
        return self.body(images.contiguous(memory_format=torch.channels_last))

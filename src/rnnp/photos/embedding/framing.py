"""Showing a backbone all of a photo. The benchmarks crop it, but its subject may lie anywhere."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from PIL import Image

from rnnp.nets.backbone import Backbone, Geometry

MAX_ASPECT = 4  # A longer photo is squeezed to this, so that its short side keeps some detail.
LEAST_SIDE = 256  # A large photo is first shrunk by a quick, coarse method, to no less than this.


@dataclass(frozen=True)
class WholeFrame:
    """Resize a photo to about `size` x `size` pixels in all, in whole cells of `cell` x `cell`."""

    size: int
    cell: int
    max_aspect: int  # At 1, every photo is squashed to a square.
    interpolation: str

    def shape(self, width: int, height: int) -> tuple[int, int]:
        """Return the width and height at which the backbone sees a photo of this size."""
        stretch = math.sqrt(min(max(width / height, 1 / self.max_aspect), self.max_aspect))
        cells = self.size // self.cell
        across, down = max(round(cells * stretch), 1), max(round(cells / stretch), 1)
        return across * self.cell, down * self.cell

    def crop(self, photo: Image.Image) -> np.ndarray:
        """Resize the photo to the backbone's input, [height, width, 3] uint8."""
        # First shrink by a power of two, as JPEG's decoder does, so that all formats agree.
        halvings = max(min(photo.size) // least_side(self), 1).bit_length() - 1
        photo = photo.reduce(2**halvings)
        method = Image.Resampling[self.interpolation.upper()]
        return np.asarray(photo.resize(self.shape(*photo.size), method))


Framing = WholeFrame | Geometry


def least_side(framing: Framing) -> int:
    """Return the length that a photo's shorter side must keep while it is shrunk coarsely."""
    return max(framing.size if isinstance(framing, WholeFrame) else framing.resize, LEAST_SIDE)


def whole_frame(backbone: Backbone) -> WholeFrame:
    """Frame photos at their own aspect if the backbone takes any, or else as a square."""
    geometry = backbone.geometry
    square = WholeFrame(geometry.size, 1, 1, geometry.interpolation)
    if backbone.cell is None:
        return square
    own_aspect = replace(square, cell=backbone.cell, max_aspect=MAX_ASPECT)
    return own_aspect if _takes(backbone, *own_aspect.shape(16, 9)) else square


@torch.inference_mode()
def _takes(backbone: Backbone, width: int, height: int) -> bool:
    """Try the backbone on this shape, since some need a fixed size but don't declare it."""
    try:
        backbone(torch.zeros(1, 3, height, width))
    except (RuntimeError, AssertionError):
        return False
    return True

"""Storing numbers in one byte each, so that the bundled ResNet-12 models fit in the package."""

import torch
from torch import Tensor

LARGEST_CODE = 255


def to_bytes(values: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """Round values between `low` and `high` to the nearest of 256 even steps, as uint8."""
    shares = ((values - low) / (high - low)).nan_to_num()  # A constant row has no range.
    return (LARGEST_CODE * shares).round().to(torch.uint8)


def from_bytes(codes: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """Undo `to_bytes`, in float32. Each step is one exact operation, so any CPU gets these bits."""
    return low + codes.float() * ((high - low) / LARGEST_CODE)


def row_ranges(weights: Tensor) -> Tensor:
    """Return the least and the greatest weight of each output, as [2, outputs, 1, ...]."""
    inputs = tuple(range(1, weights.ndim))
    return torch.stack([weights.amin(inputs, keepdim=True), weights.amax(inputs, keepdim=True)])

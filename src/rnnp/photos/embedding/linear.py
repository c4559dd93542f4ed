"""Quicker stand-ins for a linear layer's `forward`, on an x86 CPU.

They call the same oneDNN kernels as `torch.compile`, without its long compilation.
"""

from collections.abc import Callable

import numpy as np
import scipy.linalg
import torch
from torch import Tensor, nn

USUAL_TOKENS = 1024  # oneDNN lays weights out for this many rows of input, but any number works.
MIXED_CHANNELS = 64
LARGEST_CODE = 127


def quick_linear(layer: nn.Linear, dtype: torch.dtype) -> Callable[[Tensor], Tensor]:
    """Return a quicker `layer.forward`, in 8 bits if `dtype` and its width allow, or else in 32.

    PyTorch doesn't document these kernels. If one is gone or has changed, the layer does the work.
    """
    in_bytes = dtype == torch.int8 and layer.in_features % MIXED_CHANNELS == 0
    try:
        quick = (ByteLinear if in_bytes else PackedLinear)(layer.weight, layer.bias)
        quick(layer.weight[:1])
    except (AttributeError, RuntimeError, TypeError):
        return layer.forward
    return quick


class PackedLinear:
    """A linear layer in 32 bits, whose weights are laid out once rather than at every call."""

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        self._weight = torch.ops.mkldnn._reorder_linear_weight(weight, USUAL_TOKENS)
        self._bias = bias

    def __call__(self, inputs: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(inputs, self._weight, self._bias, "none", [], "")


class ByteLinear:
    """A linear layer that multiplies in 8-bit integers. Its inputs and outputs have 32 bits.

    Each token has its own scale, so nothing is calibrated, and no photo affects another. A few of
    a transformer's channels are so large that they would leave the rest no digits. So the inputs
    and the weights are first given the same rotation, which mixes channels and keeps the product.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        # Without random signs, the mean of a group's channels would all land in its first one.
        signs = np.random.RandomState(0).choice([-1, 1], MIXED_CHANNELS)
        rotation = scipy.linalg.hadamard(MIXED_CHANNELS) * signs / MIXED_CHANNELS**0.5
        self._rotation = PackedLinear(torch.tensor(rotation, dtype=torch.float32))
        weight = self._rotated(weight)
        # A CPU without VNNI adds neighbouring products in 16 bits, so their sum must fit too.
        steps = torch.maximum(_step(weight), _step(weight[:, ::2] + weight[:, 1::2]))
        codes = weight.div_(steps).round_().to(torch.int8)
        packed = torch.ops.onednn.qlinear_prepack(codes, [USUAL_TOKENS, codes.shape[1]])
        self._weight = packed, steps[:, 0], torch.zeros(len(codes), dtype=torch.long)
        self._bias = torch.zeros(len(codes)) if bias is None else bias

    def __call__(self, inputs: Tensor) -> Tensor:
        tokens = self._rotated(inputs)
        steps, zero = _step(tokens), LARGEST_CODE + 1
        # Adding 0.5 makes the cast round. PyTorch reaches uint8 much faster through int16.
        codes = tokens.div_(steps).add_(zero + 0.5).to(torch.int16).to(torch.uint8)
        # Each operand comes with its scale and its zero point. No bias or activation is fused.
        products = torch.ops.onednn.qlinear_pointwise(
            codes, 1.0, zero, *self._weight, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return torch.addcmul(self._bias, products, steps, out=products)

    def _rotated(self, rows: Tensor) -> Tensor:
        return self._rotation(rows.reshape(-1, MIXED_CHANNELS)).view(rows.shape)


def _step(rows: Tensor) -> Tensor:
    """Return the unit, [..., 1], in which each row's largest magnitude is `LARGEST_CODE`."""
    largest = torch.maximum(rows.amax(-1, keepdim=True), -rows.amin(-1, keepdim=True))
    return largest.clamp_min(1e-30) / LARGEST_CODE

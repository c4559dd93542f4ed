"""Muon (Jordan et al., 2024): momentum, made orthogonal, for a network's convolutions.

A step then moves a layer equally far in every direction, so a network learns in far fewer passes
than with SGD. PyTorch's own Muon takes only matrices, and leaves the other weights to the caller.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

import torch
from torch import Tensor, optim

MOMENTUM = 0.9
ADAM_RATE_FACTOR = 0.2  # AdamW trains the other weights, at this share of Muon's rate.
COLOURS = 3
# Each Newton-Schulz step maps a singular value s to a s + b s^3 + c s^5, which pushes it towards 1.
NEWTON_SCHULZ_STEPS, NEWTON_SCHULZ_TERMS = 4, (3.4445, -4.7750, 2.0315)


class Muon(optim.AdamW):
    """Takes Muon's steps for every convolution but the first, and AdamW's for the other weights."""

    def __init__(self, params: list[dict[str, Any]], lr: float, weight_decay: float) -> None:
        groups = []
        for group in params:
            weights, rate = list(group["params"]), group.get("lr", lr)
            inner = [w for w in weights if _is_inner_convolution(w)]
            others = [w for w in weights if not _is_inner_convolution(w)]
            groups.append(group | {"params": inner, "lr": rate, "orthogonal": True})
            groups.append(group | {"params": others, "lr": rate * ADAM_RATE_FACTOR})
        super().__init__(groups, lr, weight_decay=weight_decay)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        for group in self.param_groups:
            for weights in group["params"] if group.get("orthogonal") else ():
                if weights.grad is not None:
                    self._orthogonal_step(weights, group["lr"], group["weight_decay"])
                    weights.grad = None  # AdamW skips weights that have no gradient.
        super().step()
        return loss

    @torch.no_grad()
    def _orthogonal_step(self, weights: Tensor, rate: float, decay: float) -> None:
        assert weights.grad is not None
        state = self.state[weights]
        if not state:  # AdamW expects a step count in every state that it loads.
            state |= {"step": torch.zeros(()), "momentum": torch.zeros_like(weights)}
        state["momentum"].lerp_(weights.grad, 1 - MOMENTUM)
        ahead = weights.grad.lerp(state["momentum"], MOMENTUM)  # This is Nesterov's momentum.
        # The weights lie in memory with their channels last, so this order needs no copy.
        by_pixel = ahead.permute(0, 2, 3, 1)
        update = orthogonalised(by_pixel.flatten(1)).reshape(by_pixel.shape).permute(0, 3, 1, 2)
        weights.mul_(1 - rate * decay).sub_(update, alpha=rate)


def orthogonalised(matrix: Tensor) -> Tensor:
    """Return the matrix with the same singular vectors, and singular values near 1."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    a, b, c = NEWTON_SCHULZ_TERMS
    # Each step multiplies the matrix by a polynomial of its Gram matrix, which for a convolution is
    # nine times smaller. So the polynomials are multiplied together first, and applied once.
    matrix = matrix / matrix.norm().clamp_min(torch.finfo(matrix.dtype).tiny)
    gram = matrix @ matrix.T
    factors: list[Tensor] = []
    for step in range(NEWTON_SCHULZ_STEPS):
        gram = factors[-1] @ gram @ factors[-1] if step else gram
        factors.append(torch.addmm(gram, gram, gram, beta=b, alpha=c))
        factors[-1].diagonal().add_(a)
    return reduce(torch.matmul, reversed(factors)) @ matrix


def _is_inner_convolution(weights: Tensor) -> bool:
    return weights.ndim == 4 and weights.shape[1] > COLOURS

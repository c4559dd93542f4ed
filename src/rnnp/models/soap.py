"""SOAP (Vyas et al., 2024): Adam, in the eigenbasis of each weight matrix's gradients.

For a network of small matrices it costs little more than Adam, and needs far fewer steps.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, optim

MOMENTUM, MEMORY = 0.95, 0.99  # The mean gradient and the second moments decay by these.
STEPS_PER_BASIS = 20
EPSILON = 1e-8


class Soap(optim.Optimizer):
    def __init__(self, params: list[dict[str, Any]], lr: float, weight_decay: float) -> None:
        super().__init__(params, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        for group in self.param_groups:
            for weights in group["params"]:
                if weights.grad is not None:
                    gradient = torch.atleast_1d(weights.grad)
                    update = _update(self.state[weights], gradient.reshape(len(gradient), -1))
                    weights.mul_(1 - group["lr"] * group["weight_decay"])
                    weights.sub_(update.view_as(weights), alpha=group["lr"])
        return loss


def _update(state: dict[str, Any], gradient: Tensor) -> Tensor:
    """Return one matrix's step, from Adam's moments in the rotated basis that `state` keeps."""
    if not state:
        rows, columns = (torch.eye(size).to(gradient) for size in gradient.shape)
        state |= {"steps": 0, "mean": 0 * gradient, "square": 0 * gradient}
        state |= {"left": rows, "right": columns, "rows": 0 * rows, "columns": 0 * columns}
    state["steps"] += 1
    steps, left, right = state["steps"], state["left"], state["right"]
    state["mean"].lerp_(gradient, 1 - MOMENTUM)
    state["square"].lerp_((left.T @ gradient @ right).square_(), 1 - MEMORY)
    state["rows"].addmm_(gradient, gradient.T, beta=MEMORY, alpha=1 - MEMORY)
    state["columns"].addmm_(gradient.T, gradient, beta=MEMORY, alpha=1 - MEMORY)
    size = (state["square"] / (1 - MEMORY**steps)).sqrt_().add_(EPSILON)
    update = left @ (left.T @ state["mean"] @ right / size) @ right.T
    if steps % STEPS_PER_BASIS == 0:
        state["left"], state["right"] = _basis(state["rows"]), _basis(state["columns"])
        turn_left, turn_right = state["left"].T @ left, right.T @ state["right"]
        state["square"] = turn_left.square() @ state["square"] @ turn_right.square()
    return update.div_(1 - MOMENTUM**steps)


def _basis(covariance: Tensor) -> Tensor:
    return torch.linalg.eigh(covariance.cpu().double()).eigenvectors.to(covariance)

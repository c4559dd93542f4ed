"""Kernel ridge regression, whose leave-one-out scores cost no more than its fit."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

LEAST_RELATIVE_SIZE = 0.05  # With a smaller penalty, float32 can't invert.


class KernelRidge(NamedTuple):
    """A fitted ridge, `A = inverse(K + diag(penalty))`. It can be applied to any targets."""

    inverse: Tensor  # [..., supports, supports]

    @classmethod
    def fit(cls, kernel: Tensor, penalty: Tensor, present: Tensor) -> Self:
        """Fit it, overwriting `kernel`. The others are [..., supports, 1]; padding is ignored."""
        kernel.mul_(present).mul_(present.mT)
        kernel.diagonal(dim1=-2, dim2=-1).add_((penalty * present + 1 - present).squeeze(-1))
        return cls(_inverse(kernel))

    @property
    def precision(self) -> Tensor:
        """`diag(A)`, [..., supports, 1], is one over a support's variance given all the others."""
        return self.inverse.diagonal(dim1=-2, dim2=-1).unsqueeze(-1)

    def dual(self, targets: Tensor) -> Tensor:
        """Return `A @ targets`. A query's scores are its row of `K` times this."""
        return self.inverse @ targets

    def held_out(self, targets: Tensor) -> Tensor:
        """Score each support by a fit to all the others: `targets - A @ targets / diag(A)`."""
        return targets - self.dual(targets) / self.precision


def cosine_kernel(cosines: Tensor) -> Tensor:
    """Return `exp(cosine - 1)`."""
    return (cosines - 1).exp_()


def balanced(penalty: float, labels: Tensor) -> Tensor:
    """Give each support `penalty * class size / mean size`, so that all classes weigh alike."""
    sizes = labels.sum(1, keepdim=True)
    relative = labels @ (sizes / sizes.mean(-1, keepdim=True)).mT
    return penalty * relative.clamp_min(LEAST_RELATIVE_SIZE)


def _inverse(matrix: Tensor) -> Tensor:
    """Invert positive definite matrices. One that fails gives NaN, which its reader catches."""
    if matrix.is_cpu:  # This way takes a third of the work.
        factor, failed = torch.linalg.cholesky_ex(matrix)
        factor.diagonal(dim1=-2, dim2=-1).masked_fill_(failed[..., None] > 0, torch.nan)
        return torch.cholesky_inverse(factor)
    # `cholesky_inverse` makes the host wait for a GPU, and a Mac's has neither step in torch 2.6.
    inverse = torch.linalg.inv_ex(matrix).inverse
    is_positive = (inverse.diagonal(dim1=-2, dim2=-1) > 0).all(-1)
    return torch.where(is_positive[..., None, None], inverse, torch.nan)

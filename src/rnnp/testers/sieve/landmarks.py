"""The sums over pairs of supports, at a cost that grows only in proportion to their number.

Each support is compared with a sample of them, the anchors. A kernel `K` then becomes
`F F' + diag(what that leaves of K's diagonal)`, where `F` has a column for each anchor (FITC:
Snelson and Ghahramani, NeurIPS 2005), and one for each of some axes of the features. If every
support is an anchor, that is exactly `K`.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple, Self

import torch
from torch import Tensor

from rnnp.nets.prototypes import squared_norms
from rnnp.nets.samples import turns
from rnnp.testers.sieve.cells import Cells

# This much of each penalty is moved into the anchors' kernel, so that it can always be factored.
MOVED_PENALTY = 0.02
STRIPS = 6  # `_add_lower_triangle` does less work with more strips, but in slower products.

_solve = partial(torch.linalg.solve_triangular, upper=True, left=False)


class Tall(NamedTuple):
    """A matrix with a row for each support. It may be kept in half precision, to save memory."""

    values: Tensor  # [episodes, supports, dim]

    def in_turns(self, dtype: torch.dtype = torch.float32) -> Iterator[tuple[slice, Tensor]]:
        return ((rows, self.values[:, rows].to(dtype)) for rows in turns(self.values.shape[1]))

    def totals(self, cells: Cells, weights: Tensor) -> Tensor:
        """Sum the rows, by their `weights` in each class's cells, into [episodes, ways, dim]."""
        totals = weights.new_zeros(len(weights), cells.ways, self.values.shape[-1])
        for rows, part in self.in_turns(weights.dtype):
            totals += cells.of_rows(rows).totals(weights[:, rows], part)
        return totals

    def sums_over_all(self, cells: Cells, weights: Tensor) -> Tensor:
        """Give each cell its row's product with its class's total: `M M' weights`."""
        totals, parts = self.totals(cells, weights), self.in_turns(weights.dtype)
        return torch.cat([cells.of_rows(rows).products(part, totals) for rows, part in parts], 1)


class LandmarkRidge(NamedTuple):
    """A kernel ridge, as `KernelRidge` is, whose inverse is a diagonal matrix minus `P P'`."""

    factor: Tall  # P
    own: Tensor  # [episodes, supports, 1]: the diagonal of `P P'`.
    precision: Tensor  # [episodes, supports, 1]: the diagonal of the inverse.
    to_dual: Tensor  # [episodes, anchors, anchors]

    @classmethod
    def fit(cls, described: Tall, root: Tensor, penalty: Tensor, present: Tensor) -> Self:
        """Fit it to `F`, which is `described` and is overwritten. `root` is that of `describe`."""
        weights = torch.empty_like(penalty, dtype=torch.float32)
        matrix = torch.eye(root.shape[-1]).to(root).repeat(len(root), 1, 1)
        for rows, part in described.in_turns():
            left_over = (1 + MOVED_PENALTY - squared_norms(part).unsqueeze(-1)).clamp_min(0)
            weights[:, rows] = present[:, rows] / (penalty[:, rows] - MOVED_PENALTY + left_over)
            _add_lower_triangle(matrix, part * weights[:, rows].sqrt())
        whitening = torch.linalg.cholesky(matrix.double()).mT.float()
        factor, own = described.values, torch.empty_like(weights)
        for rows, part in described.in_turns():
            factor[:, rows] = _solve(whitening, part).mul_(weights[:, rows])
            own[:, rows] = squared_norms(factor[:, rows].float()).unsqueeze(-1)
        identity = torch.eye(root.shape[-1]).to(root)
        to_dual = _solve(whitening, _solve(root, identity))
        precision = weights - own + 1 - present
        return cls(Tall(factor), own.to(penalty), precision.to(penalty), to_dual.to(penalty))

    def held_out(self, cells: Cells, targets: Tensor) -> Tensor:
        """Score each support's cells by a fit to all the other supports."""
        return (self.factor.sums_over_all(cells, targets) - self.own * targets) / self.precision

    def dual(self, cells: Cells, targets: Tensor) -> Tensor:
        """Return [episodes, anchors, ways]. A query's scores are its kernel row times this."""
        return self.to_dual @ self.factor.totals(cells, targets).mT


def _add_lower_triangle(matrix: Tensor, rows: Tensor) -> None:
    """Add `rows' rows` in strips, and skip most of what lies above the diagonal."""
    width = -(-rows.shape[-1] // STRIPS)
    for total, own in zip(matrix, rows, strict=True):
        for start in range(0, len(total), width):
            total[start:, start : start + width].addmm_(own[:, start:].T, own[:, start:][:, :width])


def kernel_root(kernel: Tensor, present: Tensor) -> Tensor:
    """Factor the kernel among the anchors and the axes as `R'R`.

    `kernel` has the anchors' rows of it, and `present` is 0 for an anchor that is padding.
    """
    episodes, anchors, columns = kernel.shape
    upper = torch.eye(columns).to(kernel.device, torch.float64).repeat(episodes, 1, 1)
    upper[:, :anchors] = kernel * present
    upper[..., :anchors] *= present.mT
    upper.diagonal(dim1=1, dim2=2)[:, :anchors] = 1 + MOVED_PENALTY
    return torch.linalg.cholesky(upper, upper=True).float()


def describe(kernel: Tensor, root: Tensor, present: Tensor, is_self: Tensor) -> Tensor:
    """Return some supports' rows of `F`, and overwrite their `kernel` with the anchors and axes."""
    kernel[..., : present.shape[1]].mul_(present.mT).masked_fill_(is_self, 1 + MOVED_PENALTY)
    return _solve(root, kernel.float())

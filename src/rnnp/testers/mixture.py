"""The points that RNNP clusters, held as mixes of a few basis vectors."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from rnnp.testers.assignment import Assignment

LARGEST_DENSE = 2**22  # An episode's mixing matrix with more entries is never held whole.
CACHED_ELEMENTS = 2**19  # An array of this many numbers stays in a CPU's cache.

Product = Callable[[Tensor], Tensor]  # It multiplies [episodes, rows, ways, columns] by a matrix.


class Mixture:
    """Holds points, of which point p is `sum over k of shares[p, k] * basis[parents[p, k]]`.

    `basis` is [episodes, vectors, dim] and starts with the supports. `parents` and `shares` are
    [episodes, points, k]. A point's shares sum to 1, or to 0 for padding, which then has no effect.
    """

    _to_points: "Dense | Sparse"  # The mixing matrix, [episodes, points, vectors].
    _to_basis: "Dense | Sparse"  # Its transpose.

    def __init__(self, basis: Tensor, parents: Tensor, shares: Tensor) -> None:
        self.basis = basis
        (episodes, self.points, k), vectors = parents.shape, basis.shape[1]
        if suits_sparse(basis, self.points):
            point = torch.arange(self.points, device=basis.device).repeat_interleave(k)[None]
            parents, shares = parents.flatten(1), shares.flatten(1)
            self._to_points = Sparse(point, parents, shares, self.points, vectors)
            self._to_basis = Sparse(parents, point, shares, vectors, self.points)
        else:
            matrix = shares.new_zeros(episodes, self.points, vectors)
            matrix = matrix.scatter_add_(-1, parents, shares)
            self._to_points, self._to_basis = Dense(matrix), Dense(matrix.mT)

    def assign(self, rule: Assignment, closeness: Tensor, labels: Tensor) -> Tensor:
        """Share the points out among the centres by `rule`, and pass each share on to the parents.

        Arguments and result are per basis vector, [episodes, vectors, ways, queries or 1]. A
        point's closeness and labels are the same mix of its parents' as the point itself.
        """
        (of_all,) = self._to_points.split(len(labels))
        few = episodes_in_cache(closeness, self.points * closeness[0, 0].numel())
        wholes = self._to_points, self._to_basis, closeness, of_all(labels)
        weights = []
        for to_points, to_basis, near, given in zip(*(w.split(few) for w in wholes), strict=True):
            weights.append(to_basis(rule(to_points(near), given)))
        return torch.cat(weights)


def suits_sparse(basis: Tensor, points: int) -> bool:
    """Tell whether to hold the mixing matrix as a list: if it is large, or to be quick on a CPU.

    Training keeps a small matrix whole, because `embedding_bag` has no second derivative.
    """
    is_large = points * basis.shape[1] > LARGEST_DENSE
    return is_large or (basis.is_cpu and not torch.is_grad_enabled())


class Dense:
    """A matrix for each episode, held whole. Every kind of GPU can multiply by that."""

    def __init__(self, matrix: Tensor) -> None:
        self.matrix = matrix

    def split(self, few: int) -> list[Product]:
        return [partial(torch.einsum, "erc,ecnq->ernq", part) for part in self.matrix.split(few)]


class Sparse:
    """A matrix for each episode, held as a list of its entries in the order of their rows.

    `rows`, `columns` and `values` are [episodes or 1, entries]. A hybrid has only two parents, so
    on a CPU this product is over three times as fast as a dense one.
    """

    def __init__(
        self, rows: Tensor, columns: Tensor, values: Tensor, height: int, width: int
    ) -> None:
        # A stable sort can't be exported.
        self.rows, order = rows.sort() if torch.compiler.is_compiling() else rows.sort(stable=True)
        each_row = torch.arange(height, device=rows.device).repeat(len(rows), 1)
        self.starts, self.width = torch.searchsorted(self.rows, each_row), width
        order = order.expand_as(values)
        self.columns = columns.expand_as(order).gather(1, order)
        self.values = values.gather(1, order)

    def split(self, few: int) -> list[Product]:
        """Join the matrices of every `few` episodes into one, along its diagonal."""
        if torch.compiler.is_compiling():  # An export has one episode, and no `embedding_bag`.
            return [self._scattered]
        episodes, entries = self.values.shape
        place = torch.arange(episodes, device=self.values.device).unsqueeze(1) % few
        joined = self.starts + place * entries, self.columns + place * self.width, self.values
        parts = (whole.flatten().split(few * whole.shape[1]) for whole in joined)
        return [partial(_sparse_product, *part) for part in zip(*parts, strict=True)]

    def _scattered(self, dense: Tensor) -> Tensor:
        terms = dense[:, self.columns[0]] * self.values[..., None, None]
        sums = terms.new_zeros(1, self.starts.shape[1], *dense.shape[2:])
        return sums.scatter_add(1, self.rows[..., None, None].expand_as(terms), terms)


def _sparse_product(starts: Tensor, columns: Tensor, values: Tensor, dense: Tensor) -> Tensor:
    episodes, rows, *rest = dense.shape
    table, values = dense.reshape(episodes * rows, -1), values.to(dense.dtype)
    sums = embedding_bag(columns, table, starts, mode="sum", per_sample_weights=values)
    return sums.view(episodes, -1, *rest)


def episodes_in_cache(batch: Tensor, elements_each: int) -> int:
    """Count how many of a batch's episodes fit a CPU's cache at once. A GPU takes them all."""
    return max(1, CACHED_ELEMENTS // elements_each) if batch.is_cpu else len(batch)

"""The points that RNNP clusters, held as mixes of a few basis vectors."""

import torch
from torch import Tensor

LARGEST_DENSE = 2**22  # Entries of one episode's mixing matrix.


class Mixture:
    """Point p is `sum over k of shares[p, k] * basis[parents[p, k]]`.

    `basis` is [episodes, vectors, dim] and starts with the supports. `parents` and `shares` are
    [episodes, points, k]. A point's shares sum to 1, or to 0 for padding, which then has no effect.
    """

    def __init__(self, basis: Tensor, parents: Tensor, shares: Tensor) -> None:
        self.basis = basis
        episodes, self.points, _ = parents.shape
        shape = episodes, self.points, basis.shape[1]
        if self.points * basis.shape[1] <= LARGEST_DENSE:
            self._matrix = shares.new_zeros(shape).scatter_add_(-1, parents, shares)
            self._transposed = self._matrix.mT
        else:
            episode, point, _ = used = shares.nonzero(as_tuple=True)
            where = torch.stack([episode, point, parents[used]])
            matrix = torch.sparse_coo_tensor(where, shares[used], shape, check_invariants=False)
            self._matrix, self._transposed = matrix.coalesce(), matrix.mT.coalesce()

    def spread(self, per_vector: Tensor) -> Tensor:
        """[episodes, vectors, ...] to [episodes, points, ...], for anything affine in a point."""
        return _apply(self._matrix, per_vector)

    def collect(self, per_point: Tensor) -> Tensor:
        """Weights on the points to the weights on the basis that give the same sum."""
        return _apply(self._transposed, per_point)


def _apply(matrix: Tensor, values: Tensor) -> Tensor:
    return torch.bmm(matrix, values.flatten(2)).unflatten(2, values.shape[2:])

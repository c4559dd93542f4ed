"""Measures how close points are to the centres, for all of an episode's clusterings at once.

Each query has a clustering of its own, and one more clustering has no query. Every centre is a mix
of the query and the *basis*: the supports, and any unlabelled points that are not mixes of them.

Arrays here are [episodes, rows, ways, columns]. A column is one clustering, and the last is the one
without a query. An array with a single column holds for all of them. The columns come last so that
each step is one matrix product or one pass over contiguous memory.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from rnnp.episode import Adapter, identity
from rnnp.nets.prototypes import squared_norms
from rnnp.testers.mixture import episodes_in_cache

LANES = 16  # A softmax over whole SIMD vectors is twice as fast, so the columns are padded.


class Means(NamedTuple):
    """Each cluster's mean, as weights on the basis and on the query, which together sum to 1."""

    on_basis: Tensor  # It has a row for each basis vector.
    on_query: Tensor | None = None  # It has one row, or is None if the query takes no part.


class Closeness(NamedTuple):
    """How close each point x is to each centre c: `2 x.c - |c|^2`, or `|x|^2 - |x - c|^2`.

    This is affine in x, so a hybrid's closeness is the same mix of its parents' as the hybrid is.
    """

    of_basis: Tensor
    of_query: Tensor


class Frame(NamedTuple):
    """Subtracts an `origin` among the supports from points, and divides them by a `unit`.

    That origin keeps float32 precise. The unit is sqrt(temperature), so distances give logits.
    """

    origin: Tensor  # [episodes, 1, dim]
    unit: Tensor  # [episodes or 1, 1, 1]

    def __call__(self, points: Tensor) -> Tensor:
        return torch.addcmul(-self.origin / self.unit, points, 1 / self.unit)


class Space:
    """Gives the closeness of the basis and of the queries to the centres of any `Means`.

    Each kind takes a basis, [episodes, vectors, dim], and queries, [episodes, queries, dim].
    """

    basis_norms: Tensor  # [episodes, vectors]: the `|x|^2` that `Closeness` leaves out.
    query_norms: Tensor  # [episodes, queries]

    def closeness(self, means: Means) -> Closeness:
        raise NotImplementedError


class Gram(NamedTuple):
    """Holds the inner products between two sets of vectors, the left and the right.

    Each set has a basis and the queries, and a field's name gives the left side first. On the
    right, each query may have several vectors, which are called its parts.
    """

    basis_basis: Tensor  # [episodes, left, right]
    basis_query: Tensor  # [episodes, left, parts, columns]
    query_basis: Tensor  # [episodes, right, 1, columns]
    query_query: Tensor  # [episodes, parts, 1, columns]

    def dots(self, means: Means) -> tuple[Tensor, Tensor]:
        """Return the left basis's and the left query's products with mixes of the right vectors."""
        of_query = weighted_sum(means.on_basis, self.query_basis)
        if means.on_query is not None:
            of_query = of_query + weighted_sum(means.on_query, self.query_query)
        return mixed(self.basis_basis, self.basis_query, means), of_query


class InnerProducts(Space):
    """Measures by the inner products of the basis and the queries, and never forms a centre."""

    def __init__(self, basis: Tensor, query: Tensor, frame: Frame) -> None:
        sizes, products, norms = [basis.shape[1], query.shape[1]], [], []
        few = episodes_in_cache(basis, sum(sizes) * basis.shape[2])
        groups = (whole.split(few) for whole in (frame.origin, basis, query))
        for origin, *basis_and_query in zip(*groups, strict=True):
            points = torch.cat(basis_and_query, 1).sub_(origin)
            products.append(points[:, : sizes[0]] @ points.mT)
            norms.append(squared_norms(points))
        temperature = frame.unit.square()
        among_basis, cross = (torch.cat(products) / temperature).split(sizes, -1)
        self.basis_norms, self.query_norms = (torch.cat(norms) / temperature[:, 0]).split(sizes, -1)
        cross, own = query_columns(cross), self.query_norms[..., None, None]
        self.gram = Gram(among_basis.contiguous(), cross, cross, in_columns(own))

    def closeness(self, means: Means) -> Closeness:
        basis_dots, query_dots = self.gram.dots(means)
        norms = weighted_sum(means.on_basis, basis_dots)
        if means.on_query is not None:
            norms = norms.addcmul_(means.on_query, query_dots)
        return Closeness(torch.add(-norms, basis_dots, alpha=2), 2 * query_dots - norms)


class ExplicitCentres(Space):
    """Forms each centre. It suits any adapter, and is quickest if vectors outnumber features."""

    def __init__(self, basis: Tensor, query: Tensor, frame: Frame, adapt: Adapter) -> None:
        basis, query = frame(basis), frame(query)
        self.basis_norms, self.query_norms = squared_norms(basis), squared_norms(query)
        self.basis, self.query = basis, pad(query, (0, 0, 0, 1))
        self.frame, self.adapt = frame, adapt

    def closeness(self, means: Means) -> Closeness:
        centres = torch.einsum("ebnq,ebd->eqnd", means.on_basis, self.basis)
        if means.on_query is not None:
            centres = centres.addcmul_(means.on_query.transpose(1, 3), self.query[:, :, None])
        if self.adapt is not identity:
            origin, unit = (part.unsqueeze(1) for part in self.frame)
            centres = Frame(origin, unit)(self.adapt(torch.addcmul(origin, centres, unit)))
        norms = squared_norms(centres).mT.unsqueeze(1)
        basis_dots = torch.einsum("ebd,eqnd->ebnq", self.basis, centres)
        query_dots = torch.einsum("eqd,eqnd->enq", self.query, centres).unsqueeze(1)
        return Closeness(torch.add(-norms, basis_dots, alpha=2), 2 * query_dots - norms)


def query_columns(products: Tensor) -> Tensor:
    """Lay [episodes, vectors, queries] out as [episodes, vectors, 1, columns]."""
    return in_columns(products.mT).unsqueeze(2)


def in_columns(values: Tensor) -> Tensor:
    """Lay [episodes, queries, ...] out as [episodes, ..., columns], with 0 in spare columns."""
    columns = values.shape[1] + 1
    spare = -columns % LANES if columns > LANES else 0
    return pad(values.movedim(1, -1), (0, 1 + spare)).contiguous()


def mixed(of_basis: Tensor, of_query: Tensor, means: Means) -> Tensor:
    """Mix [episodes, rows, vectors] and [episodes, rows, parts, columns] by the means' weights."""
    on_basis, on_query = means
    mix = (of_basis @ on_basis.flatten(2)).unflatten(2, on_basis.shape[2:])
    if on_query is not None:
        for values, weights in zip(of_query.split(1, 2), on_query.split(1, 1), strict=True):
            mix = mix.addcmul_(values, weights)
    return mix


def weighted_sum(weights: Tensor, rows: Tensor) -> Tensor:
    """Sum the `rows`, each times its weight, into [episodes, 1, ways, columns]."""
    if weights.shape[-1] == 1 and rows.shape[2] == 1:  # Then one matrix product is quicker.
        return (weights.squeeze(3).mT @ rows.squeeze(2)).unsqueeze(1)
    return (weights * rows).sum(1, keepdim=True)

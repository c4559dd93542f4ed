"""All that Sieve sees of an episode: how alike its supports are.

The network needs only sums over the pairs of supports. `AllPairs` takes them as they are written.
`LandmarkPairs` takes them through a sample of the supports, and agrees with it if that is all.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from rnnp.episode import Task
from rnnp.nets.frame import Centred, Normalised
from rnnp.nets.kernel_ridge import KernelRidge, balanced, cosine_kernel
from rnnp.nets.prototypes import squared_norms, weighted_means
from rnnp.nets.samples import even_sample, turns
from rnnp.testers.sieve.anchors import (
    SHARP_PENALTY,
    SMOOTH_PENALTY,
    Anchors,
    Compared,
    Lengths,
    crowding,
    distances_of,
    lengths_of,
    local_kernel,
    neighbour_weights,
)
from rnnp.testers.sieve.cells import Cells, SomeCells
from rnnp.testers.sieve.landmarks import LandmarkRidge, Tall, describe, kernel_root

RESOLUTION = 1e-3  # Added to a deviation or a spacing, which is zero if all supports coincide.


class AllPairs(NamedTuple):
    between: Tensor  # [episodes, views, supports, supports]; zero on the diagonal and for padding.
    neighbours: Tensor  # [episodes, supports, supports]: weights on the most similar others.
    ridges: list[KernelRidge]

    def pull(self, cells: Cells, weights: Tensor) -> Tensor:
        """Sum the other supports' weights in each class, times their similarity in each view."""
        return cells.pick(self.between @ cells.spread(weights).unsqueeze(1))

    def held_out(self, cells: Cells, targets: Tensor) -> Tensor:
        """Score each support's cells by each ridge, fitted to the other supports' `targets`."""
        targets = cells.spread(targets)
        return cells.pick(torch.stack([ridge.held_out(targets) for ridge in self.ridges], 1))

    def duals(self, cells: Cells, targets: Tensor) -> Tensor:
        """Return [episodes, ridges, anchors, ways], which turns a query's kernels into scores."""
        targets = cells.spread(targets)
        return torch.stack([ridge.dual(targets) for ridge in self.ridges], 1)

    def of_neighbours(self, vectors: Tensor) -> Tensor:
        """Average the vectors of each support's neighbours."""
        return self.neighbours @ vectors

    def first_scores(self, labels: Tensor) -> Iterator[Tensor]:
        """Yield rough scores for every class from the other supports' labels, in `turns`."""
        scores = sum(ridge.held_out(labels) for ridge in self.ridges[1:])
        return (scores[:, rows] for rows in turns(labels.shape[1]))  # type: ignore[index]


class LandmarkPairs(NamedTuple):
    views: Tensor  # [episodes, views, supports, dim]
    contrast: Tensor
    own: Tensor  # As in `Similarities`.
    rows: Tensor  # [episodes, anchors, 1]: the supports that are anchors, padded with -1.
    neighbours: Tall  # [episodes, supports, anchors]
    ridges: list[LandmarkRidge]

    def pull(self, cells: Cells, weights: Tensor) -> Tensor:
        sums = [Tall(view).sums_over_all(cells, weights) for view in self.views.unbind(1)]
        return torch.stack(sums, 1) / self.contrast - self.own * weights.unsqueeze(1)

    def held_out(self, cells: Cells, targets: Tensor) -> Tensor:
        return torch.stack([ridge.held_out(cells, targets) for ridge in self.ridges], 1)

    def duals(self, cells: Cells, targets: Tensor) -> Tensor:
        return torch.stack([ridge.dual(cells, targets) for ridge in self.ridges], 1)

    def of_neighbours(self, vectors: Tensor) -> Tensor:
        vectors = _take(vectors, self.rows)
        return torch.cat([part @ vectors for _, part in self.neighbours.in_turns(vectors.dtype)], 1)

    def first_scores(self, labels: Tensor) -> Iterator[Tensor]:
        # A support's own label raises only that class's score, and the label has a cell anyway.
        present, label = labels.max(-1, keepdim=True)
        cells, ridges = SomeCells(labels.shape[-1], label), self.ridges[1:]
        totals = [ridge.factor.totals(cells, present.float()).mT for ridge in ridges]
        for rows in turns(labels.shape[1]):
            yield sum(  # type: ignore[misc]
                ridge.factor.values[:, rows].float() @ total / ridge.precision[:, rows]
                for ridge, total in zip(ridges, totals, strict=True)
            )


class Similarities(NamedTuple):
    """How alike the supports are. Inner products are in units of `anchors.contrast`."""

    anchors: Anchors
    pairs: AllPairs | LandmarkPairs
    views: Tensor  # [episodes, views, supports, dim]; zero for padding.
    lengths: Lengths
    own: Tensor  # [episodes, views, supports, 1]: each support's product with itself.
    nearest: Tensor  # [episodes, supports, 1]: the squared distance to the nearest other anchor.
    copies: Tensor  # [episodes, supports, 1]: how many anchors are its near-copies.

    @classmethod
    @torch.no_grad()
    def of(cls, task: Task, dtype: torch.dtype, most_anchors: int) -> Self:
        """Compare the supports. They become `dtype` once centred, so an offset costs nothing."""
        centred, raw = Centred.fit(task.support, task.present)
        normalised, unit = Normalised.fit(task.support, task.present)
        mean_square = weighted_means(squared_norms(task.support).unsqueeze(-1), task.present)
        labels, present = task.labels.to(dtype), task.present.to(dtype)
        views = torch.stack([raw, unit], 1).to(dtype).mul_(present.unsqueeze(1))
        del raw, unit
        lengths = lengths_of(task.support, mean_square, views[:, 0])
        sharp = SHARP_PENALTY * torch.ones_like(present)
        penalties = sharp, balanced(SMOOTH_PENALTY, labels), sharp

        rows, spanning = _sample(task, most_anchors)
        own_views = views if rows is None else _take(views, rows.unsqueeze(1))
        *own_lengths, is_anchor = (
            each if rows is None else _take(each, rows) for each in (*lengths, present)
        )
        between = own_views @ own_views.mT
        distances = distances_of(between[:, 0], Lengths(*own_lengths), Lengths(*own_lengths))
        distances.diagonal(dim1=1, dim2=2).zero_()
        is_other = (is_anchor.mT > 0).expand_as(distances).clone()
        is_other.diagonal(dim1=1, dim2=2).fill_(False)
        nearest, copies = crowding(distances, is_other)
        spacing = weighted_means(nearest, is_anchor) + RESOLUTION
        cosine, local = cosine_kernel(between[:, 1]), local_kernel(distances, spacing)

        between.diagonal(dim1=2, dim2=3).zero_()
        count = is_anchor.sum(1, keepdim=True).unsqueeze(1)
        squares = squared_norms(between).sum(-1)[..., None, None]
        contrast = (squares / (count * (count - 1)).clamp_min(1)).sqrt() + RESOLUTION
        own = squared_norms(views).unsqueeze(-1) / contrast
        anchors = Anchors(
            centred, normalised, own_views, mean_square, Lengths(*own_lengths), contrast, spacing
        )
        if rows is None or spanning is None:
            kernels = zip((cosine.clone(), cosine, local), penalties, strict=True)
            ridges = [KernelRidge.fit(kernel, penalty, present) for kernel, penalty in kernels]
            pairs = AllPairs(between.div_(contrast), neighbour_weights(between[:, 1]), ridges)
            return cls(anchors, pairs, views, lengths, own, nearest, copies)

        spanning = spanning.unsqueeze(1)
        axes = torch.linalg.qr(_take(views, spanning).mT).Q * (spanning.mT >= 0)
        anchors = anchors._replace(axes=axes)
        of_anchors = Compared([*own_views.unbind(1)], anchors.lengths, between[:, 1], distances)
        roots = [kernel_root(kernel, is_anchor) for kernel in anchors.kernels(of_anchors)[1:]]
        nearest, copies, neighbours, of_cosine, of_local = _against_anchors(
            task.support, anchors, rows, is_anchor, roots
        )
        parts = zip((Tall(of_cosine.values.clone()), of_cosine, of_local), penalties, strict=True)
        fitted = [
            LandmarkRidge.fit(described, roots[described is of_local], penalty, present)
            for described, penalty in parts
        ]
        sampled = LandmarkPairs(views, contrast, own, rows, neighbours, fitted)
        return cls(anchors, sampled, views, lengths, own, nearest, copies)


def _sample(task: Task, most: int) -> tuple[Tensor, Tensor] | tuple[None, None]:
    """Choose `most` supports, to which the classes give in turn, unless that is all of them.

    Returns those that are anchors, and those that span the axes, each as [episodes, rows, 1] and
    padded with -1. Each support over `most` turns one of its episode's anchors into an axis, until
    the axes span the features or are half.
    """
    if task.support.shape[1] <= most:
        return None, None
    present, labels = task.labels.max(-1)
    anchors, spanning = [], []
    for support, given, is_there in zip(task.support, labels, present > 0, strict=True):
        rows = is_there.nonzero()
        points, given = support[is_there].cpu().numpy(), given[is_there].cpu().numpy()
        axes = min(most // 2, points.shape[1], max(len(rows) - most, 0))
        first, sample = (even_sample(points, given, size) for size in (most - axes, most))
        anchors.append(rows[first])
        spanning.append(rows[np.setdiff1d(sample, first)])
    padded = partial(pad_sequence, batch_first=True, padding_value=-1)
    return padded(anchors), padded(spanning)


def _take(values: Tensor, rows: Tensor) -> Tensor:
    """Pick the `rows`, [..., rows, 1], of [..., supports, dim]. A row of -1 gets zeros."""
    return values.take_along_dim(rows.clamp_min(0), -2) * (rows >= 0)


def _against_anchors(
    support: Tensor, anchors: Anchors, anchor_rows: Tensor, is_anchor: Tensor, roots: list[Tensor]
) -> tuple[Tensor, Tensor, Tall, Tall, Tall]:
    """Return the supports' `crowding`, their neighbours, and their `F` under both kernels."""
    episodes, supports, _ = support.shape
    neighbours, *described = (
        support.new_empty(episodes, supports, each.shape[1], dtype=torch.float16)
        for each in (anchor_rows, *roots)
    )
    nearest, copies = (is_anchor.new_empty(episodes, supports, 1) for _ in range(2))
    numbers = torch.arange(supports, device=support.device).unsqueeze(-1)
    for rows in turns(supports):
        compared, is_self = anchors.compare(support[:, rows]), numbers[rows] == anchor_rows.mT
        is_other = (is_anchor.mT > 0) & ~is_self
        nearest[:, rows], copies[:, rows] = crowding(compared.distances, is_other)
        similarities = compared.cosines * is_other / anchors.contrast[:, 1]
        neighbours[:, rows] = neighbour_weights(similarities)
        for own, kernel, root in zip(described, anchors.kernels(compared)[1:], roots, strict=True):
            own[:, rows] = describe(kernel, root, is_anchor, is_self)
    return nearest, copies, Tall(neighbours), Tall(described[0]), Tall(described[1])

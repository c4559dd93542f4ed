"""The pairs of a support and a class that Sieve weighs, which are called *cells*.

Among few classes, a support has a cell for each. Among many, it has cells for its label and its
likeliest rivals, so that the cost doesn't grow with the number of classes. Values in cells have the
shape [episodes, supports, cells], with an axis of channels after the first where that is allowed.
"""

import warnings
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag


class AllCells(NamedTuple):
    """A cell for each support and each class. Every operation is then a plain product."""

    ways: int

    def of_rows(self, rows: slice) -> "AllCells":
        return self

    def pick(self, by_class: Tensor) -> Tensor:
        """Take each cell's value from [episodes, channels, supports or 1, ways]."""
        return by_class

    def spread(self, values: Tensor, others: Tensor | float = 0) -> Tensor:
        """Lay values out as [episodes, supports, ways]. A class without a cell gets `others`."""
        return values

    def sums(self, values: Tensor) -> Tensor:
        """Sum each class's values, in channels, into [episodes, channels, 1, ways]."""
        return values.sum(2, keepdim=True)

    def totals(self, values: Tensor, vectors: Tensor) -> Tensor:
        """Sum the supports' `vectors`, weighted by their values, into [episodes, ways, dim]."""
        return values.mT @ vectors

    def mixtures(self, values: Tensor, vectors: Tensor) -> Tensor:
        """Sum the classes' `vectors`, weighted by the values, into [episodes, supports, dim]."""
        return values @ vectors

    def products(self, of_supports: Tensor, of_classes: Tensor) -> Tensor:
        """Give each cell the inner product of its support's vector and its class's."""
        return of_supports @ of_classes.mT

    def flows(self, given: Tensor, belief: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return three entries of the table that sums the beliefs by the supports' labels.

        For the cell of label `l` and class `c`, they are at `[l, c]`, `[c, l]` and `[c, c]`.
        """
        table = given.mT @ belief
        return given @ table, given @ table.mT, table.diagonal(dim1=1, dim2=2).unsqueeze(1)


class SomeCells(NamedTuple):
    """Cells for some of each support's classes. It computes what `AllCells` does, sparsely."""

    ways: int
    classes: Tensor  # [episodes, supports, cells], in rising order.

    def of_rows(self, rows: slice) -> "SomeCells":
        return SomeCells(self.ways, self.classes[:, rows])

    def pick(self, by_class: Tensor) -> Tensor:
        return by_class.expand(-1, -1, self.classes.shape[1], -1).gather(
            -1, self.classes.unsqueeze(1).expand(-1, by_class.shape[1], -1, -1)
        )

    def spread(self, values: Tensor, others: Tensor | float = 0) -> Tensor:
        by_class = values.new_zeros(*values.shape[:2], self.ways).add_(others)
        return by_class.scatter_(-1, self.classes, values)

    def sums(self, values: Tensor) -> Tensor:
        classes = self.classes.flatten(1).unsqueeze(1).expand(-1, values.shape[1], -1)
        sums = values.new_zeros(*values.shape[:2], self.ways)
        return sums.scatter_add_(-1, classes, values.flatten(2)).unsqueeze(2)

    def totals(self, values: Tensor, vectors: Tensor) -> Tensor:
        classes, order = self.numbers().flatten().sort(stable=True)
        every_class = torch.arange(len(values) * self.ways, device=values.device)
        totals = embedding_bag(
            order // values.shape[-1],
            vectors.flatten(0, 1),
            offsets=torch.searchsorted(classes, every_class),
            mode="sum",
            per_sample_weights=values.flatten()[order],
        )
        return totals.unflatten(0, (-1, self.ways))

    def mixtures(self, values: Tensor, vectors: Tensor) -> Tensor:
        weights, vectors = values.flatten(0, 1), vectors.flatten(0, 1).contiguous()
        mixed = embedding_bag(self.numbers(), vectors, mode="sum", per_sample_weights=weights)
        return mixed.unflatten(0, values.shape[:2])

    def products(self, of_supports: Tensor, of_classes: Tensor) -> Tensor:
        return _SampledProducts.apply(of_supports, of_classes, self)

    def flows(self, given: Tensor, belief: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        label = self.classes.gather(-1, given.argmax(-1, keepdim=True))

        def places(row: Tensor, column: Tensor) -> Tensor:
            return (row * self.ways + column).flatten(1)

        table = belief.new_zeros(len(belief), self.ways**2)
        table.scatter_add_(1, places(label, self.classes), belief.flatten(1))
        entries = (label, self.classes), (self.classes, label), (self.classes, self.classes)
        outflow, inflow, kept = (table.gather(1, places(*at)).view_as(belief) for at in entries)
        return outflow, inflow, kept

    def numbers(self) -> Tensor:
        """Number the classes of all episodes in one run: [episodes * supports, cells]."""
        episodes = torch.arange(len(self.classes), device=self.classes.device)
        return (self.classes + self.ways * episodes.view(-1, 1, 1)).flatten(0, 1)


class _SampledProducts(torch.autograd.Function):
    """`SomeCells.products`. Only the classes' vectors get a gradient, as only they need one."""

    @staticmethod
    def forward(context: Any, of_supports: Tensor, of_classes: Tensor, cells: SomeCells) -> Tensor:
        context.of_supports, context.cells = of_supports, cells
        rows, columns = of_supports.flatten(0, 1), of_classes.flatten(0, 1).contiguous()
        numbers, shape = cells.numbers().flatten(), (len(rows), len(columns))
        starts = torch.arange(0, len(numbers) + 1, cells.classes.shape[-1], device=rows.device)
        with warnings.catch_warnings(action="ignore"):  # PyTorch calls sparse tensors a beta.
            wanted = torch.sparse_csr_tensor(starts, numbers, rows.new_zeros(len(numbers)), shape)
            products = torch.sparse.sampled_addmm(wanted, rows, columns.T)
        return products.values().view_as(cells.classes).clone()

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[None, Tensor, None]:
        return None, context.cells.totals(*gradients, context.of_supports), None


Cells = AllCells | SomeCells

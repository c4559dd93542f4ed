"""A metric that collects numbered rows from any number of ranks."""

import torch
from torch import Tensor
from torchmetrics import Metric


class Rows(Metric):
    """A [rows, columns] table, filled in any order. Filling a row twice changes nothing."""

    table: Tensor

    def __init__(self, rows: int, columns: int, ranks: int = 1) -> None:
        super().__init__(sync_on_compute=ranks > 1)
        self.add_state("table", torch.full((rows, columns), -torch.inf), dist_reduce_fx="max")

    def update(self, numbers: Tensor, values: Tensor) -> None:
        self.table[numbers] = values.to(self.table.dtype)

    def compute(self) -> Tensor:
        return self.table

"""The torchmetric that keeps a numbered row for each episode, batch or image.

Its result is the same on any number of devices, even if the ranks' shares are uneven or two
ranks get the same batch, since a row that is filled twice still counts once.
"""

import torch
from torch import Tensor
from torchmetrics import Metric


class Rows(Metric):
    """A [rows, columns] table that is filled in any order. A row that gets no values is -inf.

    The table lies on the device of its values. With several `ranks`, all of them must call
    `compute` or `gathered` together. With one, any other running processes are ignored.
    """

    full_state_update = False
    table: Tensor

    def __init__(self, rows: int, columns: int = 1, ranks: int = 1) -> None:
        super().__init__(sync_on_compute=ranks > 1)
        self.shape = rows, columns
        # The first update makes the table, because torchmetrics keeps a copy of every default.
        self.add_state("table", torch.empty(0, columns), dist_reduce_fx="max")

    def update(self, numbers: Tensor | int, values: Tensor) -> None:
        """Fill the rows with these numbers. `values` is [numbers, columns]."""
        if not len(self.table):
            self.table = torch.full(self.shape, -torch.inf, device=values.device)
        self.table[numbers] = values.to(self.table.dtype)

    def compute(self) -> Tensor:
        return self.table

    def gathered(self) -> Tensor:
        """Return the table with every rank's rows. Unlike `compute`, this makes no copy of it."""
        with self.sync_context(should_sync=self.sync_on_compute):
            return self.table

"""Sharing numbered batches out among the ranks, which are the processes of one job."""

import math
import sys
from collections.abc import Iterator

from pytorch_lightning import LightningDataModule, Trainer
from pytorch_lightning.utilities import suggested_max_num_workers
from torch.utils.data import DataLoader, DistributedSampler

from rnnp.data.batches import Batches

AUTO = "auto"
MOST_AUTO_WORKERS = 4
# A forked worker shares the features and imports nothing, but forking is safe only on Linux.
FORKS = sys.platform == "linux"


class BatchData(LightningDataModule):
    """Serves `Batches` to a Trainer, and gives each rank its own share of them."""

    def __init__(
        self,
        train: Batches | None = None,
        val: Batches | None = None,
        test: Batches | None = None,
        workers: int | str = AUTO,
    ) -> None:
        super().__init__()
        self.train, self.val, self.test, self.workers = train, val, test, workers

    def train_dataloader(self) -> DataLoader:
        return self._loader(self.train, is_training=True)

    def val_dataloader(self) -> DataLoader:
        return self._loader(self.val)

    def test_dataloader(self) -> DataLoader:
        return self._loader(self.test)

    def _loader(self, batches: Batches | None, is_training: bool = False) -> DataLoader:
        assert batches is not None
        assert self.trainer is not None
        on_gpu = self.trainer.strategy.root_device.type == "cuda"
        if self.workers != AUTO:
            workers = int(self.workers)
        elif on_gpu and FORKS:
            workers = min(MOST_AUTO_WORKERS, suggested_max_num_workers(self.trainer.num_devices))
        else:
            workers = 0  # On a CPU, workers would take cores from the network.
        return DataLoader(
            batches,
            batch_size=None,
            sampler=_RankShare(len(batches), self.trainer, is_training),
            num_workers=workers,
            persistent_workers=workers > 0,
            multiprocessing_context="fork" if workers and FORKS else None,
            pin_memory=on_gpu,
        )


class _RankShare(DistributedSampler[int]):
    """Yields the numbers of the batches that this rank gets in one epoch.

    Training counts on from the Trainer's step, so each epoch has new batches, and a resumed run
    gets the same ones. Otherwise a rank that is left short repeats one, which `Rows` counts once.
    """

    def __init__(self, batches: int, trainer: Trainer, is_training: bool) -> None:
        # Being a DistributedSampler keeps a user's Trainer from sharing these numbers out again.
        self.batches, self.trainer, self.is_training = batches, trainer, is_training

    def __len__(self) -> int:
        return math.ceil(self.batches / self.trainer.world_size)

    def __iter__(self) -> Iterator[int]:
        trainer = self.trainer
        first = trainer.global_step * trainer.accumulate_grad_batches if self.is_training else 0
        numbers = ((first + n) * trainer.world_size + trainer.global_rank for n in range(len(self)))
        return numbers if self.is_training else (number % self.batches for number in numbers)

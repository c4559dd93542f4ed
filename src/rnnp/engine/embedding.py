"""Passing each image of a store through a backbone once, on any number of devices."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningModule
from torch import Tensor

from rnnp.data.batches import ImageBatches
from rnnp.data.cache import cached_features, save_values
from rnnp.data.features import Features
from rnnp.data.store import ImageStore
from rnnp.engine.loaders import AUTO, BatchData
from rnnp.engine.rows import Rows
from rnnp.engine.trainer import HARDWARE, build_trainer, precision_of, uses_cuda
from rnnp.nets.backbone import Backbone
from rnnp.util.process import launched_ranks

CPU_BATCH, GPU_BATCH, GPU_PIXELS = 32, 256, 2**22


@dataclass(frozen=True)
class Embedder:
    """Turns a store's images into features, with the batch size and devices of a job."""

    batch: int | str = AUTO
    workers: int | str = AUTO
    trainer: Mapping[str, Any] = field(default_factory=dict)  # Arguments of Lightning's Trainer.

    def batch_size(self, side: int) -> int:
        """Choose how many images of this side to embed at once. A GPU takes more small ones."""
        if self.batch != AUTO:
            return int(self.batch)
        fitting = min(GPU_BATCH, GPU_PIXELS // side**2) if uses_cuda(self.trainer) else 0
        return max(CPU_BATCH, fitting)

    def __call__(
        self, store: ImageStore, backbone: Backbone, per_class: int | None = None
    ) -> Features:
        """Embed the store, or each class's first `per_class` images, unless they are cached."""
        by_class = np.split(np.arange(len(store)), np.cumsum([*store.counts.values()])[:-1])
        rows = np.concatenate([own[:per_class] for own in by_class])
        settings: dict[str, Any] = {"devices": 1, "precision": "32-true"}
        settings |= {key: self.trainer[key] for key in HARDWARE if key in self.trainer}
        if launched_ranks():  # One rank embeds alone, while the others wait for the cache's lock.
            settings |= {"devices": 1, "num_nodes": 1, "strategy": "auto"}

        def run(path: Path) -> None:
            # Under SLURM, Lightning would load any requeue checkpoint in the working folder.
            options: dict[str, Any] = {"default_root_dir": path.parent, "inference_mode": False}
            trainer = build_trainer(settings, "Embedding images", alone=True, **options)
            batches = ImageBatches(store, torch.tensor(rows), self.batch_size(store.size))
            module = Embedding(backbone, Rows(len(rows), backbone.dim, trainer.world_size), path)
            trainer.test(module, BatchData(test=batches, workers=self.workers), verbose=False)

        return cached_features(store, rows, backbone, str(precision_of(settings)), run)


class Embedding(LightningModule):
    """Embeds batches of images as a test run, and saves all ranks' features at `path`."""

    def __init__(self, backbone: Backbone, features: Rows, path: Path) -> None:
        super().__init__()
        self.backbone, self.features, self.path = backbone, features, path

    def test_step(self, batch: tuple[Tensor, Tensor]) -> None:
        rows, images = batch
        self.features.update(rows, self.backbone(images))

    def on_test_epoch_end(self) -> None:
        values = self.features.gathered().cpu().numpy()
        if self.trainer.is_global_zero:
            save_values(self.path, values)

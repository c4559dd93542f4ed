"""Passing each image of a store through a backbone once, on any number of devices."""

from pathlib import Path

import numpy as np
import torch
from pytorch_lightning import LightningModule
from torch import Tensor

from rnnp.data.batches import ImageBatches
from rnnp.data.cache import cached_features, save_values
from rnnp.data.features import Features
from rnnp.data.store import ImageStore
from rnnp.engine import Config
from rnnp.engine.datamodule import FewShotData
from rnnp.engine.rows import Rows
from rnnp.engine.trainer import build_tester_trainer
from rnnp.nets.backbone import Backbone


def embed_store(
    store: ImageStore, backbone: Backbone, config: Config, per_class: int | None = None
) -> Features:
    """The features of the store, or of each class's first images, from the cache if it has them."""
    by_class = np.split(np.arange(len(store)), np.cumsum([*store.counts.values()])[:-1])
    rows = np.concatenate([own[:per_class] for own in by_class])
    precision = str(config["trainer"]["precision"])

    def run(path: Path) -> None:
        batches = ImageBatches(store, torch.tensor(rows), config["embedding_batch"])
        trainer = build_tester_trainer(config["trainer"], "Embedding images", precision)
        data = FewShotData(test=batches, workers=config["workers"])
        trainer.test(Embedding(backbone, len(rows), path), data, verbose=False)

    return cached_features(store, rows, backbone, precision, run)


class Embedding(LightningModule):
    def __init__(self, backbone: Backbone, images: int, path: Path) -> None:
        super().__init__()
        self.backbone, self.path = backbone, path
        self.features = Rows(images, backbone.dim)

    def test_step(self, batch: tuple[Tensor, Tensor]) -> None:
        rows, images = batch
        self.features.update(rows, self.backbone(images))

    def on_test_epoch_end(self) -> None:
        values = self.features.compute().cpu().numpy()
        if self.trainer.is_global_zero:
            save_values(self.path, values)

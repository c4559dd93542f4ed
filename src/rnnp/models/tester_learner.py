"""What the models that train a tester share: frozen features, and validation under noise."""

from torch import Tensor

from rnnp.data.batches import Batches
from rnnp.data.datasets import open_images
from rnnp.data.features import Features
from rnnp.data.mix.batches import MixBatch
from rnnp.engine.datamodule import FewShotData
from rnnp.engine.embedding import embed_store
from rnnp.models.learner import VAL_ACCURACY, Learner, accuracy
from rnnp.nets.backbone import Backbone


class TesterLearner(Learner):
    __test__ = False  # Keeps pytest from collecting it by its name.

    def frozen_features(self, backbone: Backbone, split: str, per_class: int | None) -> Features:
        images = open_images(self.config["data"], split, backbone.preprocessing.geometry)
        return embed_store(images, backbone.eval(), self.config, per_class)

    def batches(self, split: str, episodes: int) -> Batches:
        raise NotImplementedError

    def loss_and_logits(self, batch: MixBatch) -> tuple[Tensor, Tensor]:
        raise NotImplementedError

    def data(self) -> FewShotData:
        return FewShotData(
            self.batches("train", self.config["episodes"]),
            self.batches("val", self.config["validation"]["episodes"]),
            workers=self.config["workers"],
        )

    def training_step(self, batch: MixBatch) -> Tensor:
        return self.log_step(*self.loss_and_logits(batch), batch.target)

    def validation_step(self, batch: MixBatch) -> None:
        _, logits = self.loss_and_logits(batch)
        self.log(VAL_ACCURACY, accuracy(logits, batch.target), batch_size=1, sync_dist=True)

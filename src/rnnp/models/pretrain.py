"""Stage 1: plain classification of the base classes."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from rnnp.data.batches import Batches, ShuffledBatches
from rnnp.engine import Config
from rnnp.errors import require_count
from rnnp.models.augment import Augmentation
from rnnp.models.backbone_learner import BackboneLearner


class Pretrain(BackboneLearner):
    """`early_sizes` gives the first epochs smaller images, which are cheaper to learn from."""

    def __init__(
        self,
        config: Config,
        optimizer: Config,
        augmentation: Config,
        batch_size: int,
        early_sizes: Sequence[int],
    ) -> None:
        require_count("model.batch_size", batch_size, 2)
        super().__init__(config, optimizer)
        self.head = nn.Linear(self.network.backbone.dim, len(self.train_images.classes))
        self.augment = Augmentation(**augmentation)
        self.batch_size = batch_size
        self.early_sizes = dict(enumerate(early_sizes))

    def training_batches(self) -> Batches:
        return ShuffledBatches(self.train_images, self.batch_size, self.config["seed"])

    def training_step(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        images, labels = batch
        size = self.early_sizes.get(self.current_epoch, self.train_images.size)
        logits = self.head(self.network.backbone(self.augment(images, size)))
        return self.log_step(cross_entropy(logits, labels), logits, labels)

"""Pre-training a backbone by plain classification of the base classes."""

import operator
from collections.abc import Callable, Sequence
from functools import cache

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from rnnp.data.batches import Batches
from rnnp.defaults import SMALLEST_IMAGE
from rnnp.engine.datamodule import FewShotData
from rnnp.errors import require_count, require_flag, require_non_negative
from rnnp.models.augment import Augmentation
from rnnp.models.backbone_learner import AugmentationLike, BackboneLearner
from rnnp.models.learner import OptimizerLike
from rnnp.models.optimizer import Optimizer
from rnnp.nets.backbone import Backbone
from rnnp.nets.checkpoint import Checkpoint, Role

TURNS = 4


class Pretrain(BackboneLearner):
    """Train a backbone under a linear head that names each image's class.

    Args:
        classes: The number of classes in the training split.
        early_sizes: Image sizes for the first epochs. Smaller images are cheaper to learn from.
        epochs_per_size: How many epochs each of `early_sizes` lasts.
        rotation_weight: The weight of a second loss, for telling by how many quarter turns each
            image was rotated (Gidaris et al., ICCV 2019). At 0, no image is rotated.
        compile: Whether training steps run the backbone through `torch.compile`.
    """

    role = Role.PRETRAINING

    def __init__(
        self,
        backbone: Backbone,
        classes: int,
        batch_size: int = 64,
        early_sizes: Sequence[int] = (),
        optimizer: OptimizerLike = Optimizer("sgd", 0.05, 5e-4, drop_by=0.1),
        augmentation: AugmentationLike = Augmentation(smallest_crop=0.5, flip=True),
        rotation_weight: float = 0,
        compile: bool = False,
        epochs_per_size: int = 1,
    ) -> None:
        require_non_negative("model.rotation_weight", rotation_weight)
        require_flag("model.compile", compile)
        require_count("model.batch_size", batch_size, 2)
        require_count("model.epochs_per_size", epochs_per_size)
        for size in early_sizes:
            require_count("model.early_sizes", size, SMALLEST_IMAGE)
        super().__init__(backbone, optimizer, augmentation)
        self.head = nn.Linear(backbone.dim, classes)
        self.turn_head = nn.Linear(backbone.dim, TURNS) if rotation_weight else None
        self.batch_size, self.rotation_weight, self.compiles = batch_size, rotation_weight, compile
        self.early_sizes, self.epochs_per_size = dict(enumerate(early_sizes)), epochs_per_size

    def batches(self, data: FewShotData) -> tuple[Batches, Batches]:
        geometry = self.network.backbone.geometry
        return data.labelled_images(geometry, self.batch_size), data.validation_images(geometry)

    def ignored_settings(self, data: FewShotData) -> dict[str, str]:
        own = {
            "episodes": "an epoch takes every image; trainer.limit_train_batches shortens it",
            "noise": "it trains on true labels, and validation.noise makes validation noisy",
        }
        if data.validation.noise is None:
            own["corruption"] = own["noise"]
        return super().ignored_settings(data) | own

    def take_heads(self, start: Checkpoint) -> None:
        for name, head in ("head", self.head), ("turn_head", self.turn_head):
            stored = start.weights.get(f"{name}.weight")
            if head is not None and stored is not None and stored.shape == head.weight.shape:
                start.load_into(head, f"{name}.")

    def training_step(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        images, labels = batch
        size = self.early_sizes.get(self.current_epoch // self.epochs_per_size, images.shape[-1])
        images = self.augment(images, size)
        if self.turn_head is None:
            logits = self.head(self._embed(images))
            return self.log_step(cross_entropy(logits, labels), logits, labels)
        images, turns = turn_quarters(images)
        features = self._embed(images)
        logits = self.head(features)
        turn_loss = cross_entropy(self.turn_head(features), turns)
        loss = cross_entropy(logits, labels) + self.rotation_weight * turn_loss
        return self.log_step(loss, logits, labels)

    def _embed(self, images: Tensor) -> Tensor:
        run = _compiled_call() if self.compiles else operator.call
        return run(self.network.backbone, images)


def turn_quarters(images: Tensor) -> tuple[Tensor, Tensor]:
    """Rotate the quarters of a batch, [batch, 3, size, size], by 0, 90, 180 and 270 degrees.

    Returns the images, and each one's number of turns, [batch]. Showing every image at all four
    turns would cost four times as much.
    """
    quarters = [part.rot90(turns, (2, 3)) for turns, part in enumerate(images.tensor_split(TURNS))]
    counts = [torch.full((len(q),), n, device=images.device) for n, q in enumerate(quarters)]
    return torch.cat(quarters), torch.cat(counts)


@cache
def _compiled_call() -> Callable[[Backbone, Tensor], Tensor]:
    """Compile a call of the backbone. The module itself then validates and saves as usual."""
    return torch.compile(lambda backbone, images: backbone(images), dynamic=False)

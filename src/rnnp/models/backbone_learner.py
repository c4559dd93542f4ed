"""What the models that train a backbone share: episodes of images, and validation by NNP."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, cast

import torch
from torch import Tensor

from rnnp.data.batches import Batches, EpisodeBatch, EpisodeImages
from rnnp.data.sources.feature_file import FeatureFile
from rnnp.engine.averages import defined_mean, percent_right
from rnnp.engine.checkpointing import VAL_ACCURACY
from rnnp.engine.datamodule import FewShotData
from rnnp.engine.rows import Rows
from rnnp.episode import as_labels
from rnnp.errors import InputError
from rnnp.labels.feature_file import LARGEST_VALUE
from rnnp.models.augment import Augmentation
from rnnp.models.learner import Learner, OptimizerLike
from rnnp.models.optimizer import Optimizer
from rnnp.nets.backbone import Backbone
from rnnp.nets.checkpoint import Role
from rnnp.nets.network import Network
from rnnp.nets.prototypes import squared_distances, weighted_means

AugmentationLike = Augmentation | Mapping[str, Any]


class BackboneLearner(Learner):
    """Trains a backbone, by a subclass's `training_step`. `test.py` uses only its `network`."""

    role = Role.MODEL
    adapts: ClassVar[bool] = False  # If this is true, the network has FEAT's adapter.

    def __init__(
        self,
        backbone: Backbone,
        optimizer: OptimizerLike = Optimizer(),
        augmentation: AugmentationLike = Augmentation(),
    ) -> None:
        super().__init__(optimizer)
        if not isinstance(backbone, Backbone):
            raise InputError("Wrap the module first, as in Backbone.of(module, image_size=84).")
        self.network = Network(backbone, adapts=self.adapts)
        self.metadata |= {"backbone": backbone.settings, "adapts": self.adapts}
        if isinstance(augmentation, Mapping):
            augmentation = Augmentation(**augmentation)
        self.augment = augmentation

    def batches(self, data: FewShotData) -> tuple[Batches, Batches]:
        geometry = self.network.backbone.geometry
        return data.image_episodes(geometry), data.validation_images(geometry)

    def check(self, data: FewShotData) -> None:
        if isinstance(data.source, FeatureFile):
            raise InputError(
                "This model needs images, and data=features has none: name other data, or train a "
                "tester with model=tester or model=sieve."
            )
        validation = data.validation.spec(replace(data.spec, noise=0), data.spec.most_ways)
        noise = validation.noise_model()
        if noise.reads_features or noise.reads_given_labels:
            raise InputError(
                "This corruption works on features, and a backbone trains on images: "
                "choose another corruption."
            )

    def episode_features(self, batch: EpisodeBatch) -> tuple[Tensor, Tensor]:
        """Augment and embed the supports and the queries, each to [episodes, images, dim]."""
        images = torch.cat([batch.support, batch.query], 1)
        flat = images.flatten(0, 1)
        if self.augment != Augmentation():
            flat = self.augment(flat, flat.shape[-1])
        features = self.network.backbone(flat).unflatten(0, images.shape[:2])
        support, query = features.float().tensor_split([batch.support.shape[1]], 1)
        return support, query

    def distances(
        self, support: Tensor, given: Tensor, query: Tensor, ways: int | None = None
    ) -> Tensor:
        """Return the squared distances to the adapted class means, [..., queries, ways].

        By default, `ways` is that of the current training step's episodes.
        """
        labels = as_labels(given, ways or self.data.batch_ways)
        prototypes = weighted_means(support, labels.to(support))
        return squared_distances(query, self.network.adapt(prototypes))

    def on_validation_epoch_start(self) -> None:
        self._val = cast(EpisodeImages, self.data.val)
        shape = len(self._val.rows), self.network.backbone.dim
        self._val_features = Rows(*shape, self.trainer.world_size)

    def validation_step(self, batch: tuple[Tensor, Tensor]) -> None:
        positions, images = batch
        self._val_features.update(positions, self.network.backbone(images))

    def on_validation_epoch_end(self) -> None:
        features = self._val_features.gathered()
        if features.isneginf().all(1).any():  # A sanity check or a dev run saw only some images.
            return
        if not (features.abs() < LARGEST_VALUE).all():
            raise InputError(
                "The features became NaN, infinite or huge: lower model.optimizer.rate."
            )
        scores = []  # Every rank has all the features by now, and scores every episode.
        for episodes, _, ways in self._val.groups:
            on_device = (part.to(self.device) for part in episodes)
            for _, support, given, _, query, target in zip(*on_device, strict=True):
                distances = self.distances(features[support], given, features[query], ways)
                scores.append(percent_right(distances.argmin(-1), target))
        self.log(VAL_ACCURACY, defined_mean(torch.stack(scores)).item())

"""Training Sieve on a feature file, or on several backbones' features of a data set's images."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from rnnp import pretrained
from rnnp.data.batches import Batches
from rnnp.data.features import Features, read_features
from rnnp.data.mix.batches import FEWEST_CLASSES, MixBatch, NoisyMix
from rnnp.data.mix.pool import as_loose_as
from rnnp.data.sources.feature_file import FeatureFile
from rnnp.data.trained_classes import TrainedClasses
from rnnp.engine.datamodule import FewShotData
from rnnp.episode import Task
from rnnp.errors import InputError, require_count, require_non_negative
from rnnp.models.learner import OptimizerLike
from rnnp.models.tester_learner import TesterLearner
from rnnp.nets.backbone import Backbone
from rnnp.nets.checkpoint import METADATA, read_checkpoint
from rnnp.nets.migration import SIEVE_FORMAT, upgrade_sieve_run
from rnnp.nets.timm_backbone import timm_backbone
from rnnp.testers.evidence.views import View
from rnnp.testers.learned import PREFIX, read_weights
from rnnp.testers.sieve.loss import sieve_loss
from rnnp.testers.sieve.network import SieveNetwork
from rnnp.util.arguments import StrPath


class SieveLearner(TesterLearner):
    """Minimises `sieve_loss` over the episodes of `NoisyMix`.

    Args:
        backbones: The networks that embed the images. Each is a checkpoint, or the `name` and
            `image_size` of a timm model. A feature file needs none.
        crowd: A feature file with people's labels in `given_labels`. Only training draws on it.
        others: Feature files of other data, such as texts. Only training draws on them.
        weights: A Sieve of the same rounds and width to start from: `bundled`, or a run.
    """

    mix = NoisyMix
    path_settings = "backbones", "crowd", "others", "weights"

    def __init__(
        self,
        optimizer: OptimizerLike,
        backbones: Sequence[str | Mapping[str, Any]],
        images_per_class: int | None,
        rounds: int,
        width: int,
        batch_size: int,
        support_weight: float,
        crowd: StrPath | None = None,
        others: Sequence[StrPath] = (),
        weights: StrPath | None = None,
    ) -> None:
        for name, count in ("rounds", rounds), ("width", width), ("batch_size", batch_size):
            require_count(f"model.{name}", count)
        require_non_negative("model.support_weight", support_weight)
        if images_per_class is not None:
            require_count("model.images_per_class", images_per_class)
        super().__init__(optimizer)
        self.network = self.build_network(rounds, width)
        self.batch_size, self.support_weight = batch_size, support_weight
        self.backbones, self.images_per_class, self.crowd = backbones, images_per_class, crowd
        self.others, self.weights = others, weights

    def build_network(self, rounds: int, width: int) -> SieveNetwork:
        self.metadata |= {"network": {"format": SIEVE_FORMAT, "rounds": rounds, "width": width}}
        return SieveNetwork(rounds, width)

    def check(self, data: FewShotData) -> None:
        if not isinstance(data.source, FeatureFile):
            if not self.backbones:
                raise InputError("model.backbones is empty: list some, as in [bundled].")
            for entry in self.backbones:
                _backbone(entry, pretrained=False)
        self._crowd()

    def ignored_settings(self, data: FewShotData) -> dict[str, str]:
        drawn = "ways", "shots", "queries", "noise"
        keys = *drawn, *(f"validation.{key}" for key in drawn), "corruption"
        remedy = "leave it out, since Sieve's mix draws its own episodes"
        own = dict.fromkeys(keys, remedy)
        if isinstance(data.source, FeatureFile):
            for key in "model.backbones", "model.images_per_class":
                own[key] = "leave it out, since the file has the features"
        return super().ignored_settings(data) | own

    def batches(self, data: FewShotData) -> tuple[Batches, Batches]:
        train, val = zip(*self._features(data), strict=True)
        episodes = data.episodes, data.validation.episodes
        steps, checks = (math.ceil(count / self.batch_size) for count in episodes)
        crowd, others = self._crowd(), [*map(read_features, self.others)]
        for further in filter(None, (crowd, *others)):
            data.trained_classes |= TrainedClasses.of(further)
        size, seed = self.batch_size, data.spec.seed
        training = self.mix(train, crowd, steps, size, seed, others)
        return training, self.mix(val, None, checks, size, seed)

    def _features(self, data: FewShotData) -> Iterator[tuple[Features, Features]]:
        """Yield the training and the validation features: the file's, or each backbone's."""
        if isinstance(data.source, FeatureFile):
            splits = data.source.training_splits(FEWEST_CLASSES, "use a file with more classes")
            base, novel = splits["train"], splits["val"]
            data.trained_classes |= TrainedClasses.of(base)
            # Classes that are new to a backbone spread more widely. Only a second file can show by
            # how much, since the backbone knows one file's held-out classes as well as the rest.
            yield as_loose_as(base, novel) if data.source.val_path else base, novel
            return
        for backbone in map(_backbone, self.backbones):
            base = data.features("train", backbone, self.images_per_class)
            novel = data.features("val", backbone, self.images_per_class)
            yield as_loose_as(base, novel), novel

    def on_fit_start(self) -> None:
        if self.weights is not None and self.trainer.ckpt_path is None:
            start = read_weights(self.weights, self.metadata["model"]["name"])
            start.load_into(self.network, PREFIX)

    def loss_and_logits(self, batch: MixBatch) -> tuple[Tensor, Tensor]:
        support, query = batch.support, batch.query
        if batch.is_evened:
            support, query = map(evening(support), (support, query))
        task = Task(support, batch.labels, query, checked=batch.checked)
        truth, target = batch.truth, batch.target
        return sieve_loss(self.network, task, truth, target, self.support_weight, batch.anchors)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        # To resume, Lightning reads the file itself, and not through `read_checkpoint`.
        upgrade_sieve_run(checkpoint, checkpoint[METADATA])

    def _crowd(self) -> Features | None:
        crowd = None if self.crowd is None else read_features(self.crowd)
        if crowd and crowd.given_labels is None:
            raise InputError(
                f"{self.crowd} has no `given_labels`: set model.crowd to a feature file that has "
                "people's labels beside the true ones."
            )
        return crowd


def evening(support: Tensor) -> Callable[[Tensor], Tensor]:
    """Return the function that evens out an episode's features, as is done to a photo's views."""
    ones = torch.ones_like(support[..., :1])
    return View.fit(support, ones, ones[:, :1]).__call__


def _backbone(entry: str | Mapping[str, Any], **options: Any) -> Backbone:
    if isinstance(entry, str):
        return read_checkpoint(pretrained.locate(entry)).network().backbone
    return timm_backbone(**{**entry, **options})

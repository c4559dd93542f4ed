"""The LightningDataModule of training: it owns the data and the episodes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, cast

from rnnp.data.batches import (
    Batches,
    EpisodeBatch,
    EpisodeBatches,
    EpisodeImages,
    InTurns,
    ShuffledBatches,
)
from rnnp.data.datasets import DataSource
from rnnp.data.features import Features
from rnnp.data.sampler import EpisodeSpec
from rnnp.data.sources.feature_file import FeatureFile
from rnnp.data.store import ImageStore
from rnnp.data.trained_classes import TrainedClasses
from rnnp.engine.embedding import Embedder
from rnnp.engine.loaders import AUTO, BatchData
from rnnp.errors import InputError, require_count
from rnnp.nets.backbone import Backbone, Geometry

MOST_VALIDATION_EPISODES = 100_000  # A backbone's validation holds them all in memory.


@dataclass(frozen=True)
class Validation:
    """Describes the episodes that choose the best epoch. None stands for the training's value."""

    episodes: int = 500
    ways: int | str | None = None  # "all" takes every validation class.
    shots: int | str | None = None
    queries: int | str | None = None
    noise: float | None = None  # By default 0 for a backbone, and the training's for a tester.

    def __post_init__(self) -> None:
        require_count("validation.episodes", self.episodes, maximum=MOST_VALIDATION_EPISODES)

    def spec(self, training: EpisodeSpec, classes: int) -> EpisodeSpec:
        """Return the checked spec of these episodes, for a split that has so many `classes`."""
        own: dict[str, Any] = {k: v for k, v in vars(self).items() if v is not None}
        del own["episodes"]
        if self.ways == "all":
            own["ways"] = classes
        try:
            return replace(training, **own)
        except InputError as error:
            raise InputError(f"In the validation episodes, {error}") from error


class Trainable(Protocol):
    def check(self, data: "FewShotData") -> None: ...

    def batches(self, data: "FewShotData") -> tuple[Batches, Batches]: ...


class FewShotData(BatchData):
    """Opens the data for training. The model chooses its batches by calling the methods below.

    Args:
        source: The data set.
        spec: The training episodes. Its seed also seeds each step.
        episodes: The number of episodes in an epoch.
        validation: How the validation episodes differ from those of training.
        workers: Processes that prepare batches; by default, some for a GPU and none for a CPU.
        embedder: How images pass through a backbone outside training steps.
    """

    def __init__(
        self,
        source: DataSource,
        spec: EpisodeSpec = EpisodeSpec(),
        episodes: int = 1000,
        validation: Validation = Validation(),
        workers: int | str = AUTO,
        embedder: Embedder = Embedder(),
    ) -> None:
        super().__init__(workers=workers)
        require_count("episodes", episodes)
        self.source, self.spec, self.episodes = source, spec, episodes
        self.validation, self.embedder = validation, embedder
        self.trained_classes = TrainedClasses()  # These grow as training data is opened.
        self.batch_ways = spec.most_ways  # The ways of the current step's episodes.
        self._model: Trainable | None = None

    def setup(self, stage: str) -> None:
        assert self.trainer is not None
        self.prepare_for(cast(Trainable, self.trainer.lightning_module))

    def prepare_for(self, model: Trainable) -> None:
        """Decode and embed what `model` needs. Calling this before `fit` spares the ranks that."""
        if model is not self._model:
            model.check(self)
            self.train, self.val = model.batches(self)
            self._model = model

    def on_before_batch_transfer(self, batch: Any, dataloader_idx: int) -> Any:
        if isinstance(batch, EpisodeBatch):  # Count the ways now: reading them from a GPU is slow.
            self.batch_ways = int(batch.target.max()) + 1
        return batch

    def images(self, split: str, geometry: Geometry) -> ImageStore:
        store = self.source.open(split, geometry)
        if split == "train":
            self.trained_classes |= TrainedClasses.of(store, self.source.class_ids(split))
        return store

    def classes(self, geometry: Geometry) -> int:
        """Count the classes of the training split."""
        return len(self.images("train", geometry).classes)

    def labelled_images(self, geometry: Geometry, batch_size: int) -> Batches:
        return ShuffledBatches(self.images("train", geometry), batch_size, self.spec.seed)

    def image_episodes(self, geometry: Geometry) -> Batches:
        """Return the training episodes as images, with one episode in each batch."""
        images = self.images("train", geometry)
        return EpisodeBatches(images, self.spec, self.episodes, size=1)

    def validation_images(self, geometry: Geometry) -> EpisodeImages:
        images = self.images("val", geometry)
        spec = self.validation.spec(replace(self.spec, noise=0), len(images.classes))
        size = self.embedder.batch_size(images.size)
        return EpisodeImages(images, spec, self.validation.episodes, size)

    def features(
        self, split: str, backbone: Backbone | None, per_class: int | None = None
    ) -> Features:
        """Return the features of `train` or `val`, from a feature file or a frozen backbone."""
        if isinstance(self.source, FeatureFile):
            return self._file_splits[split]
        if backbone is None:
            raise InputError("These are images: give the model a network to embed them with.")
        return self.embedder(self.images(split, backbone.geometry), backbone.eval(), per_class)

    def feature_episodes(
        self, train: Features, val: Features, specs: Sequence[EpisodeSpec], size: int
    ) -> tuple[Batches, Batches]:
        """Return training and validation batches of `size` episodes. The `specs` take turns."""
        val_specs = [self.validation.spec(spec, len(val.classes)) for spec in specs]
        return (
            InTurns([EpisodeBatches(train, s, self.episodes, size) for s in specs]),
            InTurns([EpisodeBatches(val, s, self.validation.episodes, size) for s in val_specs]),
        )

    @cached_property
    def _file_splits(self) -> dict[str, Features]:
        assert isinstance(self.source, FeatureFile)
        splits = self.source.training_splits(self.spec.most_ways)
        self.trained_classes |= TrainedClasses.of(splits["train"])
        return splits

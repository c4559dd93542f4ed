"""What the models that train a backbone share: validation by NNP on clean episodes."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from rnnp import pretrained
from rnnp.data.batches import Batches, ImageBatches
from rnnp.data.datasets import open_images
from rnnp.data.sampler import EpisodeSampler, EpisodeSpec
from rnnp.data.store import ImageStore
from rnnp.engine import Config
from rnnp.engine.datamodule import FewShotData
from rnnp.engine.rows import Rows
from rnnp.models.learner import VAL_ACCURACY, Learner, accuracy
from rnnp.nets.backbone import Backbone
from rnnp.nets.checkpoint import read_checkpoint
from rnnp.nets.network import Network, build_backbone
from rnnp.nets.prototypes import squared_distances, weighted_means


def starting_backbone(config: Config) -> Backbone:
    """The config's backbone, with the weights of `init` if there is one."""
    backbone = build_backbone(config["backbone"])
    if config["init"]:
        read_checkpoint(pretrained.locate(config["init"])).load_into(backbone, "network.backbone.")
    return backbone


class BackboneLearner(Learner):
    def __init__(self, config: Config, optimizer: Config, *, adapts: bool = False) -> None:
        super().__init__(config, optimizer)
        self.network = Network(starting_backbone(config), adapts=adapts)
        self.spec = EpisodeSpec.from_config(config)
        geometry = self.network.backbone.preprocessing.geometry
        self.train_images = open_images(config["data"], "train", geometry)
        self.val_images = open_images(config["data"], "val", geometry)

        # Validation embeds each image that its episodes use, once.
        episodes = self._validation_sampler(self.val_images).sample(
            range(config["validation"]["episodes"])
        )
        used = torch.cat([episodes.support, episodes.query], 1)
        self.val_rows, positions = used.unique(return_inverse=True)
        support, query = positions.tensor_split([episodes.support.shape[1]], 1)
        self.val_episodes = episodes._replace(support=support, query=query)
        self.val_features = Rows(len(self.val_rows), self.network.backbone.dim)

    def training_batches(self) -> Batches:
        raise NotImplementedError

    def data(self) -> FewShotData:
        val = ImageBatches(self.val_images, self.val_rows, self.config["embedding_batch"])
        return FewShotData(self.training_batches(), val, workers=self.config["workers"])

    def distances(self, support: Tensor, given: Tensor, query: Tensor) -> Tensor:
        """[..., queries, ways]: squared distances to the adapted class means."""
        prototypes = weighted_means(support, one_hot(given).to(support))
        return squared_distances(query, self.network.adapt(prototypes))

    def validation_step(self, batch: tuple[Tensor, Tensor]) -> None:
        positions, images = batch
        self.val_features.update(positions, self.network.backbone(images))

    def on_validation_epoch_end(self) -> None:
        features, episodes = self.val_features.compute(), self.val_episodes
        scores = [
            accuracy(-self.distances(features[support], given, features[query]).cpu(), target)
            for support, given, query, target in zip(
                episodes.support, episodes.given, episodes.query, episodes.target, strict=True
            )
        ]
        self.log(VAL_ACCURACY, torch.stack(scores).mean())
        self.val_features.reset()

    def _validation_sampler(self, images: ImageStore) -> EpisodeSampler:
        settings = self.config["validation"]
        ways = len(images.classes) if settings["ways"] == "all" else settings["ways"]
        spec = replace(self.spec, ways=ways, shots=settings["shots"], noise=0)
        return EpisodeSampler(
            replace(spec, queries=settings["queries"]), images.classes, images.labels
        )

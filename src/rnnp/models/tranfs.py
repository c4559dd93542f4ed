"""Training TraNFS on one backbone's frozen features (Liang et al., CVPR 2022)."""

import math
from collections.abc import Sequence
from dataclasses import replace

from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, one_hot

from rnnp.data.batches import Batches, EpisodeBatches
from rnnp.data.features import Features
from rnnp.data.mix.batches import MixBatch
from rnnp.data.sampler import EpisodeSpec
from rnnp.engine import Config
from rnnp.episode import Task
from rnnp.errors import InputError, require_count
from rnnp.models.backbone_learner import starting_backbone
from rnnp.models.tester_learner import TesterLearner
from rnnp.nets.network import backbone_fingerprint
from rnnp.nets.prototypes import weighted_means
from rnnp.testers.tranfs import TranfsNetwork, standardised


class TranfsLearner(TesterLearner):
    """The queries' cross-entropy, plus two weighted terms.

    They are the binary cross-entropy of "this support is wrong", and the prototypes' mean squared
    difference from the means of the right supports.
    """

    def __init__(
        self,
        config: Config,
        optimizer: Config,
        noises: Sequence[float],
        batch_size: int,
        wrongness_weight: float,
        clean_mean_weight: float,
    ) -> None:
        require_count("model.batch_size", batch_size)
        if not (config["init"] or config["backbone"].get("pretrained")):
            raise InputError(
                "TraNFS trains on a trained backbone: add init=bundled, init=RUN or backbone=timm."
            )
        super().__init__(config, optimizer)
        backbone = starting_backbone(config)
        shape = {"dim": backbone.dim, "ways": config["ways"]}
        self.metadata |= {"network": shape, "backbone_fingerprint": backbone_fingerprint(backbone)}
        self.network = TranfsNetwork(**shape)
        self.features = {s: self.frozen_features(backbone, s, None) for s in ("train", "val")}
        self.specs = [replace(EpisodeSpec.from_config(config), noise=noise) for noise in noises]
        self.batch_size = batch_size
        self.wrongness_weight, self.clean_mean_weight = wrongness_weight, clean_mean_weight

    def batches(self, split: str, episodes: int) -> Batches:
        return InTurns(self.features[split], self.specs, episodes, self.batch_size)

    def loss_and_logits(self, batch: MixBatch) -> tuple[Tensor, Tensor]:
        task = standardised(Task(batch.support, batch.labels, batch.query), self.dtype)  # type: ignore[arg-type]
        prototypes, wrongness = self.network(task)
        logits = self.network.logits(task.query, prototypes)
        wrong = batch.labels.argmax(-1) != batch.truth
        clean_means = weighted_means(task.support, task.labels * ~wrong.unsqueeze(-1))
        loss = (
            cross_entropy(logits.mT, batch.target)
            + self.wrongness_weight * binary_cross_entropy_with_logits(wrongness, wrong.float())
            + self.clean_mean_weight * (prototypes - clean_means).square().mean()
        )
        return loss, logits


class InTurns(Batches):
    """Batches of episodes that take the specs in turn."""

    def __init__(
        self, features: Features, specs: Sequence[EpisodeSpec], episodes: int, size: int
    ) -> None:
        self.streams = [EpisodeBatches(features, p, episodes, size, endless=True) for p in specs]
        self.batches = math.ceil(episodes / size)

    def __len__(self) -> int:
        return self.batches

    def __getitem__(self, number: int) -> MixBatch:
        episodes, support, query = self.streams[number % len(self.streams)][number]
        labels = one_hot(episodes.given).float()
        return MixBatch(support, labels, episodes.given < 0, episodes.truth, query, episodes.target)

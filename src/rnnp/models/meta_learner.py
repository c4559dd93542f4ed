"""Meta-training any tester that has parameters, on noisy episodes of frozen features."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from torch import Tensor

from rnnp.data.batches import Batches, EpisodeBatch
from rnnp.data.corruption import CORRUPTIONS
from rnnp.data.sampler import EpisodeSpec
from rnnp.data.sources.feature_file import FeatureFile
from rnnp.engine.datamodule import FewShotData
from rnnp.episode import Task, Tester, as_labels, identity
from rnnp.errors import (
    InputError,
    require_choice,
    require_count,
    require_non_negative,
    require_share,
)
from rnnp.models.learner import OptimizerLike
from rnnp.models.optimizer import Optimizer
from rnnp.models.tester_learner import TesterLearner
from rnnp.nets.network import Network, backbone_fingerprint
from rnnp.util.arguments import accepted, storable, takes

MOST_EPISODES_A_BATCH = 10_000


class MetaLearner(TesterLearner):
    """Trains a tester by minimising its `meta_loss`. A checkpoint holds just the tester's weights.

    Args:
        tester: The tester to train.
        network: The frozen backbone and adapter that give the features. None for a feature file.
        noises: The noise rates that the batches take in turn, unless the DataModule sets one.
        batch_size: The number of episodes in a batch.
        corruptions: The rates for each built-in noise model. These replace all other noise.
        images_per_class: How many images of each class to embed. None embeds them all.
        loss_weights: Further arguments of `tester.meta_loss`.
    """

    meta_trains = True

    def __init__(
        self,
        tester: Tester,
        network: Network | None = None,
        noises: Sequence[float] = (0.2, 0.4),
        batch_size: int = 16,
        optimizer: OptimizerLike = Optimizer("adamw", 5e-4, 0.01),
        corruptions: Mapping[str, Sequence[float]] | None = None,
        images_per_class: int | None = None,
        **loss_weights: float,
    ) -> None:
        require_count("model.batch_size", batch_size, maximum=MOST_EPISODES_A_BATCH)
        _require_trainable(tester)
        for key, weight in loss_weights.items():
            if not takes(tester.meta_loss, key):
                raise InputError(f"model.{key} is no setting of the model or of the tester's loss.")
            require_non_negative(f"model.{key}", weight)
        _require_rates("model.noises", noises)
        if not isinstance(corruptions or {}, Mapping):
            raise InputError("model.corruptions needs rates by name, as in {flip:[0.2,0.4]}.")
        for name, rates in (corruptions or {}).items():
            require_choice("model.corruptions", name, CORRUPTIONS)
            _require_rates(f"model.corruptions.{name}", rates)
        if images_per_class is not None:
            require_count("model.images_per_class", images_per_class)
        super().__init__(optimizer)
        self.tester, self.noises, self.batch_size = tester.train(), noises, batch_size
        self.corruptions, self.images_per_class = corruptions, images_per_class
        self.loss_weights = loss_weights
        # Setting it through `vars` makes it no submodule, so Lightning neither trains nor saves it.
        self.frozen: Network | None
        vars(self)["frozen"] = network and network.eval().requires_grad_(False)
        kind = type(tester)
        self.metadata |= {
            "tester": storable(accepted(kind, vars(tester))) | {"name": kind.__name__.lower()},
            "tester_class": kind.__name__,
            "backbone": network and network.backbone.settings,
        }

    def check(self, data: FewShotData) -> None:
        for training in self._specs(data):
            for spec in training, data.validation.spec(training, training.most_ways):
                spec.check_tester(self.tester)

    def ignored_settings(self, data: FewShotData) -> dict[str, str]:
        own = {"noise": "to train on clean labels, use model.noises=[0]"}
        if _has_own_noise(data.spec):
            own = {"model.noises": "leave it out, since the episodes have their own noise"}
        if self.corruptions:
            own = dict.fromkeys(("noise", "corruption", "model.noises"), "set model.corruptions")
        if isinstance(data.source, FeatureFile):
            own["model.images_per_class"] = "leave it out, since the file has the features"
        return super().ignored_settings(data) | own

    def batches(self, data: FewShotData) -> tuple[Batches, Batches]:
        backbone = self.frozen.backbone if self.frozen else None
        train, val = (data.features(s, backbone, self.images_per_class) for s in ("train", "val"))
        # Check the tester again, since `validation.ways=all` only now has a number.
        data.validation.spec(data.spec, len(val.classes)).check_tester(self.tester)
        self.metadata |= {
            "network": {"dim": train.values.shape[1], "ways": data.spec.most_ways},
            "backbone_fingerprint": backbone and backbone_fingerprint(backbone),
        }
        return data.feature_episodes(train, val, self._specs(data), self.batch_size)

    def loss_and_logits(self, batch: EpisodeBatch) -> tuple[Tensor, Tensor]:
        labels = as_labels(batch.episodes.given, self.data.batch_ways).to(batch.support)
        adapter = self.frozen and self.frozen.adapter
        adapt = adapter.to(self.device) if adapter else identity
        task = Task(batch.support, labels, batch.query, adapt)
        return self.tester.meta_loss(task, batch.episodes, **self.loss_weights)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint["state_dict"] = self.tester.state_dict()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["state_dict"] = {f"tester.{k}": v for k, v in checkpoint["state_dict"].items()}

    def _specs(self, data: FewShotData) -> list[EpisodeSpec]:
        if self.corruptions:
            return [
                replace(data.spec, corruption=name, noise=noise)
                for name, noises in self.corruptions.items()
                for noise in noises
            ]
        if _has_own_noise(data.spec):
            return [data.spec]
        return [replace(data.spec, noise=noise) for noise in self.noises]


def _require_rates(key: str, rates: Sequence[float]) -> None:
    if not (isinstance(rates, Sequence) and rates):
        raise InputError(f"{key} is empty or no list: give some rates, as in [0.2,0.4].")
    for rate in rates:
        require_share(key, rate, zero=True)


def _has_own_noise(spec: EpisodeSpec) -> bool:
    return bool(spec.noise) or spec.noise_model().reads_given_labels


def _require_trainable(tester: Tester) -> None:
    name = type(tester).__name__
    if not any(weights.requires_grad for weights in tester.parameters()):
        raise InputError(f"{name} has no parameters to train: test it as it is, with test.py.")
    if tester.needs_pixels:
        raise InputError(f"{name} needs pixels, and testers train on frozen features.")

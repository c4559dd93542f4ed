"""Showing a tester its episodes, and scoring its answers beside NNP's."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from rnnp.data.batches import EpisodeBatch, EpisodeBatches
from rnnp.data.sampler import EpisodeSpec
from rnnp.episode import Episodes, Pixels, Prediction, Task, Tester, identity
from rnnp.errors import InputError, require_count, require_flag
from rnnp.evaluation import metrics
from rnnp.evaluation.setup import LoadedSetup
from rnnp.fingerprint import fingerprint
from rnnp.nets.frame import Normalised
from rnnp.nets.network import weights_fingerprint
from rnnp.paths import without_paths
from rnnp.reproducibility import device_name, package_version, seed_generators
from rnnp.results import Result
from rnnp.testers import NNP, RNNP
from rnnp.testers.nnp import query_logits

MOST_EPISODES_AT_ONCE = 128
BATCH_ELEMENTS = 2**23


class Scorer(nn.Module):
    """Call it on each of its `batches`. The result keeps `record` as its config."""

    def __init__(
        self,
        tester: Tester,
        setup: LoadedSetup,
        spec: EpisodeSpec,
        episodes: int,
        normalize: bool,
        record: Mapping[str, Any],
    ) -> None:
        super().__init__()
        require_count("episodes", episodes)
        require_flag("normalize", normalize)
        setup.require_fit(tester)
        self.tester, self.loaded, self.network = tester, setup, setup.network
        self.spec, self.normalize, self.record = spec, normalize, record
        size = 1 if tester.needs_pixels else episodes_at_once(spec, setup.features.values.shape[1])
        self.batches = EpisodeBatches(setup.features, spec, episodes, size)

    def forward(self, batch: EpisodeBatch) -> Tensor:
        """[episodes, metrics.COLUMNS]"""
        episodes = batch.episodes
        raw = self._task(batch)
        task = self._as_the_tester_sees_it(raw, episodes)
        # The baseline goes first, since a user's tester may write into its task.
        baseline = None if type(self.tester) is NNP and task is raw else query_logits(raw)
        # Batches are the same on any number of devices, so a tester's own draws are too.
        seed_generators(int(fingerprint(self.spec.seed, int(episodes.number[0])), 16))
        prediction = self.tester(replace(task, labels=task.labels.clone()))
        _require_sound(prediction, task)
        if self.tester.uses_truth:
            prediction = Prediction(prediction.logits)
        baseline = prediction.logits if baseline is None else baseline
        return metrics.score(prediction, baseline, raw.labels, episodes)

    def summary(
        self, table: np.ndarray, seconds: float, device: torch.device
    ) -> tuple[Result, dict[str, np.ndarray]]:
        """From all episodes' scores, the result and its per-episode arrays."""
        figures, per_episode = metrics.summarise(table)
        weights, data = self.loaded.weights_fingerprint, self.loaded.features.fingerprint
        result = Result(
            **figures,
            seconds=round(seconds, 4),
            subject=self.loaded.description,
            fingerprints={
                "weights": weights,
                "tester": weights_fingerprint(self.tester) if self.tester.state_dict() else None,
                "data": data,
                "features": self.loaded.description.features_fingerprint(weights, data),
                "episodes": self.spec.fingerprint(len(table), self.loaded.features),
            },
            config=without_paths(self.record),
            uses_truth=self.tester.uses_truth,
            uses_given_labels=self.spec.noise_model().reads_given_labels,
            device=device_name(device),
            version=package_version(),
        )
        return result, per_episode

    def example(self, batch: EpisodeBatch) -> dict[str, np.ndarray] | None:
        """The first episode's moving prototypes, for Figure 1."""
        if not isinstance(self.tester, RNNP):
            return None
        seed_generators(self.spec.seed)
        episodes = Episodes(*(part[:1] for part in batch.episodes))
        first = self._task(EpisodeBatch(episodes, batch.support[:1], batch.query[:1]))
        first = self._as_the_tester_sees_it(first, episodes)
        arrays = {
            "support": first.support,
            "given": episodes.given,
            "truth": episodes.truth,
            "prototypes": self.tester.trajectory(first),
        }
        return {name: values[0].cpu().numpy() for name, values in arrays.items()}

    def _task(self, batch: EpisodeBatch) -> Task:
        labels = one_hot(batch.episodes.given, self.spec.ways).to(batch.support)
        adapt = self.network.adapt if self.network else identity
        return Task(batch.support, labels, batch.query, adapt, self._pixels(batch.episodes))

    def _as_the_tester_sees_it(self, task: Task, episodes: Episodes) -> Task:
        if self.tester.uses_truth:
            task = replace(task, labels=without_wrong_labels(task.labels, episodes))
        if self.normalize:
            frame, support = Normalised.fit(task.support, task.present)
            task = replace(task, support=support, query=frame(task.query))
        return task

    def _pixels(self, episodes: Episodes) -> Pixels | None:
        if not self.tester.needs_pixels:
            return None
        assert self.network is not None
        support, query = map(self.loaded.pixels, (episodes.support, episodes.query))
        return Pixels(support, query, self.network.backbone)


def episodes_at_once(spec: EpisodeSpec, dim: int) -> int:
    """Enough to outweigh Lightning's cost per step; few enough that the arrays stay small."""
    supports, queries = spec.ways * spec.shots, spec.ways * spec.queries
    gathered = (supports + queries) * dim
    clustered = supports * spec.shots * spec.ways * queries
    return max(1, min(MOST_EPISODES_AT_ONCE, BATCH_ELEMENTS // max(gathered, clustered)))


def without_wrong_labels(labels: Tensor, episodes: Episodes) -> Tensor:
    """The oracle's labels: wrong rows become padding, unless their class would be left empty."""
    right = labels * (episodes.given == episodes.truth).unsqueeze(-1)
    return torch.where(right.sum(1, keepdim=True) > 0, right, labels)


def _require_sound(prediction: Prediction, task: Task) -> None:
    if not isinstance(prediction, Prediction):
        raise InputError("The tester's `forward` must return rnnp.episode.Prediction(logits).")
    expected = (*task.query.shape[:2], task.labels.shape[-1])
    if prediction.logits.shape != expected:
        raise InputError(
            f"The tester gave logits of shape {tuple(prediction.logits.shape)}: "
            f"it must give [episodes, queries, ways], here {expected}."
        )
    if prediction.logits.isnan().any():
        raise InputError("The tester gave NaN logits: check its settings, or mend its `forward`.")

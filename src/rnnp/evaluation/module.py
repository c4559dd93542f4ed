"""The LightningModule that runs a tester over episodes, and writes the job's result."""

import time
from dataclasses import asdict, replace
from pathlib import Path

import torch
from pytorch_lightning import LightningModule
from torch import Tensor
from torch.nn.functional import one_hot

from rnnp.data.batches import EpisodeBatch
from rnnp.data.sampler import EpisodeSpec
from rnnp.engine import Config
from rnnp.engine.rows import Rows
from rnnp.episode import Episodes, Pixels, Prediction, Task, Tester, identity
from rnnp.errors import InputError
from rnnp.evaluation import metrics
from rnnp.evaluation.setup import LoadedSetup
from rnnp.fingerprint import fingerprint
from rnnp.nets.network import weights_fingerprint
from rnnp.nets.prototypes import normalised
from rnnp.results import EXAMPLE, Result, write_arrays, write_result
from rnnp.testers import NNP, RNNP
from rnnp.testers.nnp import query_logits

ORACLE = "oracle"


class Evaluation(LightningModule):
    def __init__(self, config: Config, subject: LoadedSetup, tester: Tester, folder: Path) -> None:
        super().__init__()
        self.config, self.subject, self.folder = config, subject, folder
        self.tester, self.network = tester, subject.network
        self.scores = Rows(config["episodes"], metrics.COLUMNS)
        self._is_oracle = config["tester"]["name"] == ORACLE

    def on_test_epoch_start(self) -> None:
        self._started = time.perf_counter()

    def test_step(self, batch: EpisodeBatch) -> None:
        episodes = batch.episodes
        labels = one_hot(episodes.given, self.config["ways"]).to(batch.support)
        adapt = self.network.adapt if self.network else identity
        raw = Task(batch.support, labels, batch.query, adapt, self._pixels(episodes))
        task = self._as_the_tester_sees_it(raw, episodes)
        # The baseline goes first, since a user's tester may write into its task.
        baseline = None if type(self.tester) is NNP and task is raw else query_logits(raw)
        prediction = self.tester(replace(task, labels=task.labels.clone()))
        _require_sound(prediction, task)
        if self._is_oracle:
            prediction = Prediction(prediction.logits)
        baseline = prediction.logits if baseline is None else baseline
        self.scores.update(episodes.number, metrics.score(prediction, baseline, labels, episodes))
        if episodes.number[0] == 0 and self.trainer.is_global_zero:
            self._write_example(task, episodes)

    def on_test_epoch_end(self) -> None:
        table = self.scores.compute().cpu().numpy()
        seconds = time.perf_counter() - self._started
        if not self.trainer.is_global_zero:
            return
        figures, per_episode = metrics.summarise(table)
        result = Result(
            **figures,
            seconds=round(seconds, 4),
            subject=self.subject.description,
            fingerprints={
                "weights": self.subject.weights_fingerprint,
                "tester": weights_fingerprint(self.tester) if self.tester.state_dict() else None,
                "data": self.subject.features.fingerprint,
                "episodes": self._episodes_fingerprint(),
            },
            config=dict(self.config),
        )
        write_result(self.folder, result, per_episode)

    def _as_the_tester_sees_it(self, task: Task, episodes: Episodes) -> Task:
        if self._is_oracle:
            task = replace(task, labels=without_wrong_labels(task.labels, episodes))
        if self.config["normalize"]:
            support, query = normalised(task.support, task.present, task.query)
            task = replace(task, support=support, query=query)
        return task

    def _pixels(self, episodes: Episodes) -> Pixels | None:
        if not self.tester.needs_pixels:
            return None
        assert self.network is not None
        assert self.subject.images is not None
        support, query = (
            self.subject.images[rows].to(self.device) for rows in (episodes.support, episodes.query)
        )
        return Pixels(support, query, self.network.backbone)

    def _write_example(self, task: Task, episodes: Episodes) -> None:
        """Keep the first episode's moving prototypes, for Figure 1."""
        if not isinstance(self.tester, RNNP):
            return
        first = replace(
            task, support=task.support[:1], labels=task.labels[:1], query=task.query[:1]
        )
        arrays = {
            "support": first.support,
            "given": episodes.given,
            "truth": episodes.truth,
            "prototypes": self.tester.trajectory(first),
        }
        write_arrays(self.folder / EXAMPLE, {k: v[0].cpu().numpy() for k, v in arrays.items()})

    def _episodes_fingerprint(self) -> str:
        spec, features = EpisodeSpec.from_config(self.config), self.subject.features
        given = features.given_labels if spec.corruption == "given" else None
        if not spec.noise:  # Without noise, every noise model gives the same episodes.
            spec = replace(spec, corruption="permute")
        labels = features.labels.astype("int64")
        return fingerprint(asdict(spec), self.config["episodes"], labels, given)


def without_wrong_labels(labels: Tensor, episodes: Episodes) -> Tensor:
    """The oracle's labels: wrong rows become padding, unless their class would be left empty."""
    right = labels * (episodes.given == episodes.truth).unsqueeze(-1)
    return torch.where(right.sum(1, keepdim=True) > 0, right, labels)


def _require_sound(prediction: Prediction, task: Task) -> None:
    expected = (*task.query.shape[:2], task.labels.shape[-1])
    if prediction.logits.shape != expected:
        raise InputError(
            f"The tester gave logits of shape {tuple(prediction.logits.shape)}: "
            f"it must give [episodes, queries, ways], here {expected}."
        )
    if prediction.logits.isnan().any():
        raise InputError("The tester gave NaN logits: check its settings, or mend its `forward`.")

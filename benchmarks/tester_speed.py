"""Episodes per second, side by side: 640-d features, 5-way 5-shot 15-query, sampling included.

    python benchmarks/tester_speed.py

Our testers run as a test job does, through Lightning, with scoring and the paired baseline.
Each contestant runs several times in turn, and the median counts. Needs the `benchmarks` extra.
"""

import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from easyfsl.datasets import FeaturesDataset
from easyfsl.methods import PrototypicalNetworks
from easyfsl.samplers import TaskSampler
from easyfsl.utils import evaluate as easyfsl_evaluate
from torch import Tensor
from torch.utils.data import DataLoader, Sampler

from rnnp.data.features import Features
from rnnp.data.sampler import EpisodeSpec
from rnnp.engine.loaders import BatchData
from rnnp.engine.trainer import build_trainer, prepare_process
from rnnp.episode import Prediction, Task, Tester
from rnnp.evaluation.module import Evaluation
from rnnp.evaluation.scorer import Scorer
from rnnp.evaluation.setup import LoadedSetup
from rnnp.nets.network import Network
from rnnp.nets.prototypes import weighted_means
from rnnp.nets.resnet12 import resnet12
from rnnp.results import EvaluationSetup, read_result
from rnnp.testers import NNP, RNNP, Sieve
from rnnp.testers.rnnp.tester import AUTO_TEMPERATURE
from rnnp.testers.scale import spread

CLASSES, PER_CLASS, DIM = 20, 600, 640
ROUNDS = 5


class ExplicitRNNP(Tester):
    """RNNP as one would first batch it: every hybrid, and every query's centres, is a vector."""

    def forward(self, task: Task) -> Prediction:
        # Its arrays are large, so it runs faster on a few episodes at a time.
        parts = (whole.split(8) for whole in (task.support, task.labels, task.query))
        return Prediction(torch.cat([self._logits(Task(*few)) for few in zip(*parts, strict=True)]))

    def _logits(self, task: Task) -> Tensor:
        ways, queries = task.labels.shape[-1], task.query.shape[1]
        own = task.support.unflatten(1, (ways, -1))
        hybrids = [0.8 * own + 0.2 * own.roll(turn, 2) for turn in range(1, own.shape[2])]
        points = torch.cat([own, *hybrids], 2).flatten(1, 2)
        temperature = AUTO_TEMPERATURE * spread(task).unsqueeze(-1)
        query = task.query.unsqueeze(2)

        def of_query(centres: Tensor) -> Tensor:
            return -(query - centres).square().sum(-1, keepdim=True) / temperature

        centres = weighted_means(task.support, task.labels).unsqueeze(1).repeat(1, queries, 1, 1)
        for _ in range(3):
            dots = (centres.flatten(1, 2) @ points.mT).unflatten(1, (queries, ways))
            weights = ((2 * dots - centres.square().sum(-1, keepdim=True)) / temperature).softmax(2)
            on_query = of_query(centres).softmax(2)
            sums = (weights.flatten(1, 2) @ points).view_as(centres) + on_query * query
            centres = sums / (weights.sum(-1, keepdim=True) + on_query)
        return of_query(centres).squeeze(-1)


def generated_features() -> Features:
    torch.manual_seed(0)
    labels = np.arange(CLASSES).repeat(PER_CLASS)
    values = 0.2 * torch.randn(CLASSES, DIM)[labels] + torch.randn(len(labels), DIM)
    return Features(values.relu(), labels, tuple(map(str, range(CLASSES))), "generated")


def ours(subject: LoadedSetup, tester: Tester, episodes: int) -> tuple[float, float]:
    prepare_process()
    trainer = build_trainer({"devices": 1}, "Testing", inference_mode=False)
    with tempfile.TemporaryDirectory() as folder:
        scorer = Scorer(tester, subject, EpisodeSpec(noise=0.4), episodes, False, {})
        data = BatchData(test=scorer.batches)
        trainer.test(Evaluation(scorer, Path(folder)), data, verbose=False)
        result = read_result(folder)
    return episodes / result.seconds, result.accuracy


def easyfsl(features: Features, episodes: int) -> tuple[float, float]:
    data = FeaturesDataset(features.labels.tolist(), features.values, list(features.classes))
    # easyfsl passes an argument that torch's Sampler no longer takes.
    with mock.patch.object(Sampler, "__init__", return_value=None):
        sampler = TaskSampler(data, n_way=5, n_shot=5, n_query=15, n_tasks=episodes)
    loader = DataLoader(data, batch_sampler=sampler, collate_fn=sampler.episodic_collate_fn)
    started = time.perf_counter()
    accuracy = easyfsl_evaluate(PrototypicalNetworks(), loader, "cpu", use_tqdm=False)
    return episodes / (time.perf_counter() - started), 100 * accuracy


def main() -> None:
    features = generated_features()
    plain = LoadedSetup(
        EvaluationSetup("generated", None, None, None, None, "file", None, []), features
    )
    feat = replace(plain, network=Network(resnet12(), adapts=True).eval())
    contestants: dict[str, Callable[[], tuple[float, float]]] = {
        "easyfsl ProtoNet (clean)": partial(easyfsl, features, 1024),
        "RNNP, explicit centres": partial(ours, plain, ExplicitRNNP(), 256),
        "NNP": partial(ours, plain, NNP(), 8192),
        "RNNP": partial(ours, plain, RNNP(), 2048),
        "Sieve": partial(ours, plain, Sieve(), 2048),
        "RNNP with FEAT": partial(ours, feat, RNNP(), 64),
    }
    rounds = [{name: run() for name, run in contestants.items()} for _ in range(ROUNDS)]
    rates = {name: statistics.median(each[name][0] for each in rounds) for name in contestants}
    reference, explicit, *_ = rates.values()
    print(f"{'':26}{'episodes/s':>11}{'x easyfsl':>11}{'x explicit':>12}{'accuracy':>10}")
    for name, rate in rates.items():
        ratios = f"{rate / reference:11.2f}{rate / explicit:12.2f}"
        print(f"{name:26}{rate:11,.0f}{ratios}{rounds[0][name][1]:10.1f}")
    same = [ours(plain, tester, 64)[1] for tester in (RNNP(), ExplicitRNNP())]
    print(
        f"On the same 64 episodes, RNNP scores {same[0]:.2f}, and its explicit form {same[1]:.2f}."
    )


if __name__ == "__main__":
    main()

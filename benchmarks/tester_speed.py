"""Episodes per second, side by side: 640-d features, 5-way 5-shot 15-query, sampling included.

    python benchmarks/tester_speed.py [--device cuda]

Each of our testers runs as `test.py` runs it, through Lightning, with scoring and the paired
baseline. The contestants take turns, and the median counts. A further run times each kind of
operation, to show where an episode's microseconds go. Needs the `benchmarks` extra.
"""

import argparse
import io
import statistics
import tempfile
import time
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import torch
from easyfsl.datasets import FeaturesDataset
from easyfsl.methods import PrototypicalNetworks
from easyfsl.samplers import TaskSampler
from easyfsl.utils import evaluate as easyfsl_evaluate
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.data import DataLoader, Sampler

from measuring import CLASSES, print_table, write_generated_features
from rnnp import cli
from rnnp.episode import Prediction, Task, Tester
from rnnp.evaluation.module import Evaluation
from rnnp.nets.checkpoint import FORMAT, METADATA, Role
from rnnp.nets.conv4 import conv4
from rnnp.nets.network import Network
from rnnp.nets.prototypes import weighted_means
from rnnp.nets.resnet12 import resnet12
from rnnp.results import Result, read_result
from rnnp.testers.rnnp.tester import AUTO_TEMPERATURE
from rnnp.testers.scale import spread

ROUNDS, EASYFSL_EPISODES, COMPARED_EPISODES = 3, 1000, 130
GPU_EPISODES = 10  # A GPU gets this many times the episodes, so that it also takes about a second.
EXPLICIT = "RNNP, every centre and hybrid a vector"
KINDS = {
    "gathering": ("index_select",),
    "products": ("mm", "bmm", "addmm", "baddbmm", "mv"),
    "hybrids": ("_embedding_bag", "_embedding_bag_forward_only"),
    "softmax": ("_softmax", "_log_softmax"),
}
OTHER = "other passes"


class Contestant(NamedTuple):
    settings: str
    episodes: int  # Enough for about a second on a CPU.


CONTESTANTS = {
    "NNP": Contestant("tester=nnp", 8000),
    "RNNP": Contestant("tester=rnnp", 2500),
    EXPLICIT: Contestant(f"tester=nnp tester._target_={__name__}.ExplicitRNNP", 128),
    "Sieve": Contestant("tester=sieve", 1000),
    "RNNP with FEAT": Contestant("tester=rnnp checkpoint={scratch}/feat.ckpt", 2000),
}


class ExplicitRNNP(Tester):
    """RNNP as one would first batch it: every hybrid, and every query's centres, is a vector."""

    def forward(self, task: Task) -> Prediction:
        # Its arrays are large, so a CPU runs it faster on a few episodes at a time.
        at_once = len(task.query) if task.query.is_cuda else 8
        parts = (whole.split(at_once) for whole in (task.support, task.labels, task.query))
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


class Profile(TorchDispatchMode):
    """Adds up the seconds that PyTorch spends in each of the `KINDS` of operation."""

    def __init__(self, device: str) -> None:
        super().__init__()
        self.device, self.seconds = device, dict.fromkeys([*KINDS, OTHER], 0.0)

    def __torch_dispatch__(
        self, operation: Any, types: Any, arguments: Any = (), options: Any = None
    ) -> Any:
        started = now(self.device)
        answer = operation(*arguments, **(options or {}))
        seconds, name = now(self.device) - started, operation.__name__.partition(".")[0]
        if not operation.is_view:
            self.seconds[next((kind for kind in KINDS if name in KINDS[kind]), OTHER)] += seconds
        return answer


def now(device: str) -> float:
    """Read the clock, once the device has finished the work that it was given."""
    if device == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


@dataclass(frozen=True)
class Race:
    """Runs the contestants on one device, on files that it writes in `scratch`."""

    scratch: Path
    device: str
    tiny: bool

    def prepare(self) -> None:
        """Write generated features, and an untrained FEAT of their width."""
        torch.manual_seed(0)
        network = Network(conv4() if self.tiny else resnet12(), adapts=True)
        assert network.adapter is not None
        torch.nn.init.xavier_normal_(network.adapter.output.weight, 0.1)
        metadata = {"format": FORMAT, "role": Role.MODEL.value, "adapts": True, "data": None}
        about = {"model": {"name": "feat"}, "backbone": network.backbone.settings}
        weights = network.state_dict(prefix="network.")
        checkpoint = {METADATA: metadata | about | {"val_accuracy": None}, "state_dict": weights}
        torch.save(checkpoint, self.scratch / "feat.ckpt")
        write_generated_features(path := self.scratch / "features.npz")
        if self.tiny:
            whole = dict(np.load(path))
            features = whole["features"][::20, : network.backbone.dim]
            np.savez(path, features=features, labels=whole["labels"][::20])

    def result(self, name: str, episodes: int | None = None) -> Result:
        """Run `test.py` for a contestant, by default on its own number of episodes."""
        settings, own = CONTESTANTS[name]
        episodes = episodes or own * (GPU_EPISODES if self.device == "cuda" else 1)
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        words = [word.format(scratch=self.scratch) for word in settings.split()]
        words += "data=features", f"data.path={self.scratch / 'features.npz'}", "noise=0.4"
        words += f"episodes={2 if self.tiny else episodes}", f"trainer.accelerator={self.device}"
        with redirect_stdout(io.StringIO()):
            cli.main(["test", *words, "wandb.mode=disabled", f"hydra.run.dir={folder}"])
        return read_result(folder)

    def rate(self, name: str) -> float:
        result = self.result(name)
        return result.episodes / result.seconds

    def microseconds(self, name: str) -> list[float]:
        """Run a contestant once more, and return an episode's time in each kind of operation."""
        profile, plain_step = Profile(self.device), Evaluation.test_step

        def step(module: Evaluation, batch: Any) -> None:
            with profile:
                plain_step(module, batch)

        with mock.patch.object(Evaluation, "test_step", step):
            episodes = self.result(name).episodes
        return [1e6 * seconds / episodes for seconds in profile.seconds.values()]

    def easyfsl_rate(self) -> float:
        file, episodes = (
            np.load(self.scratch / "features.npz"),
            2 if self.tiny else EASYFSL_EPISODES,
        )
        classes = list(map(str, range(CLASSES)))
        data = FeaturesDataset(file["labels"].tolist(), torch.from_numpy(file["features"]), classes)
        # easyfsl passes an argument that torch's Sampler no longer takes.
        with mock.patch.object(Sampler, "__init__", return_value=None):
            sampler = TaskSampler(data, n_way=5, n_shot=5, n_query=15, n_tasks=episodes)
        loader = DataLoader(data, batch_sampler=sampler, collate_fn=sampler.episodic_collate_fn)
        started = now(self.device)
        easyfsl_evaluate(PrototypicalNetworks(), loader, self.device, use_tqdm=False)
        return episodes / (now(self.device) - started)

    def require_same_answers(self) -> None:
        """Stop unless RNNP scores as its slower form does, but for a few ties."""
        fast, slow = (self.result(name, COMPARED_EPISODES).accuracy for name in ("RNNP", EXPLICIT))
        if abs(fast - slow) > 0.05:
            raise SystemExit(f"RNNP scores {fast:.2f}, and its slower form {slow:.2f}.")

    def print_rates(self) -> None:
        rounds = [
            [self.easyfsl_rate(), *map(self.rate, CONTESTANTS)]
            for _ in range(1 if self.tiny else ROUNDS)
        ]
        easyfsl, *rates = map(statistics.median, zip(*rounds, strict=True))
        rows = [["easyfsl's ProtoNet", f"{easyfsl:,.0f}", "1", f"{1e6 / easyfsl:,.0f}"]]
        rows[0] += [""] * (len(KINDS) + 1)
        for name, rate in zip(CONTESTANTS, rates, strict=True):
            times = (f"{each:,.0f}" for each in (1e6 / rate, *self.microseconds(name)))
            rows.append([name, f"{rate:,.0f}", f"{rate / easyfsl:.2f}", *times])
        print_table(["", "episodes/s", "x easyfsl", "microseconds", *KINDS, OTHER], rows)


def main(words: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--tiny", action="store_true", help="only check that it runs")
    options = parser.parse_args(words)
    with tempfile.TemporaryDirectory() as scratch:
        race = Race(Path(scratch), options.device, options.tiny)
        race.prepare()
        race.require_same_answers()  # This also warms the device up.
        race.print_rates()


if __name__ == "__main__":
    main()

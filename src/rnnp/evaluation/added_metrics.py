"""Scoring a tester's answers with any further `torchmetrics.Metric`, for `metrics=NAME`."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad
from torchmetrics import Metric

from rnnp.data.sampler import EpisodeSpec
from rnnp.engine.rows import Rows
from rnnp.errors import InputError, describe, require_choice, require_flag
from rnnp.evaluation.scores import Answered
from rnnp.results import half_width, rounded
from rnnp.util.arguments import takes

EpisodeAnswers = tuple[Tensor, Tensor]  # One episode's probabilities, and its true answers.

# A metric judges one of these keys, and its `update` must take what the value describes.
TAKES = {
    "queries": "probabilities, [queries, ways], and classes, [queries], as the multiclass ones do",
    "labels": "each label's chance of being wrong, and 1 where it is, as the binary ones do",
}


@dataclass(frozen=True)
class AddedMetric:
    """A `torchmetrics.Metric`, and how to apply it.

    Args:
        make: The metric, or a class or function that builds it. If that has a parameter called
            `num_classes`, it is given the number of ways.
        pooled: Whether to compute it once, over all episodes. By default it is computed for each
            and averaged, because class 0 of one episode is not class 0 of the next.
        judges: The answers to the `queries`, or the verdicts on the supports' `labels`.
    """

    make: Metric | Callable[..., Metric]
    pooled: bool = False
    judges: str = "queries"

    def check(self, name: str, spec: EpisodeSpec) -> None:
        """Try the metric on made-up answers, so that one that cannot work is refused early."""
        require_flag(f"metrics.{name}.pooled", self.pooled)
        require_choice(f"metrics.{name}.judges", self.judges, TAKES)
        episodes = [_made_up(spec.fewest_ways, 2), _made_up(spec.most_ways, 3)]
        if self.judges == "labels":
            episodes = [(chances[:, 0], (target == 0).long()) for chances, target in episodes]
        self.values(name, episodes)

    def values(self, name: str, episodes: Sequence[EpisodeAnswers]) -> dict[str, Tensor]:
        """Compute each named part of the metric, as [episodes, ...], or [1, ...] if pooled."""
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # A warning would come again for every episode.
                parts = [dict(_named_parts(name, value)) for value in self._computed(episodes)]
        except Exception as error:  # The metric may be the user's own code.
            raise InputError(
                f"The metric {name} failed ({describe(error)}): check its settings. It must be a "
                f"torchmetrics.Metric whose update takes {TAKES[self.judges]}."
            ) from error
        if len({tuple((key, part.shape) for key, part in each.items()) for each in parts}) > 1:
            raise InputError(
                f"The metric {name} changes its shape between episodes, so it has no average: "
                "give it `pooled: true`, or settings that make it a single number."
            )
        return {key: torch.stack([each[key] for each in parts]) for key in parts[0]}

    def _computed(self, episodes: Sequence[EpisodeAnswers]) -> Iterator[Any]:
        build = cache(self.build)
        for pool in [episodes] if self.pooled else ([episode] for episode in episodes):
            ways = max(chances[0].numel() for chances, _ in pool)
            metric = build(ways)
            metric.reset()
            for chances, target in pool:  # The metric gets copies, since it may write into them.
                metric.update(pad(chances, (0, ways - chances[0].numel())), target.clone())
            yield metric.compute()

    def build(self, ways: int) -> Metric:
        if isinstance(self.make, Metric):
            metric = self.make.clone().cpu()
        elif takes(getattr(self.make, "func", self.make), "num_classes"):
            metric = self.make(num_classes=ways)
        else:
            metric = self.make()
        if not isinstance(metric, Metric):
            raise InputError(f"it is a {type(metric).__name__}")
        # Every rank has all the answers already, so syncing would count each of them again.
        for part in metric.modules():
            if isinstance(part, Metric):
                part.distributed_available_fn = lambda: False
        return metric


MetricLike = Metric | Callable[..., Metric] | AddedMetric


class AddedMetrics:
    """Keeps all the probabilities during a test, and runs the `added` metrics at its end.

    Updating them in each step would make it wait for a GPU, since torchmetrics checks its inputs.
    """

    def __init__(
        self, added: Mapping[str, AddedMetric], spec: EpisodeSpec, episodes: int, ranks: int = 1
    ) -> None:
        self.added, self.ways = added, spec.most_ways
        queries = episodes, self.ways * spec.most_queries, self.ways, ranks
        self.queries, self.baseline = _Answers(*queries), _Answers(*queries)
        self.labels = _Answers(episodes, self.ways * spec.most_shots, 1, ranks)

    def update(self, batch: Answered) -> None:
        number, target = batch.episodes.number, batch.episodes.target
        self.queries.update(number, batch.chances, target)
        self.baseline.update(number, batch.baseline.softmax(-1), target)
        if batch.label_quality is not None:
            doubt = (1 - batch.label_quality).clamp(0, 1).unsqueeze(-1)
            self.labels.update(number, doubt, batch.wrong.long().masked_fill(~batch.present, -1))

    def compute(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Return the figures for a `Result`, and each episode's value of each single number."""
        answers = {"queries": self.queries.episodes(), "labels": self.labels.episodes()}
        means: dict[str, Any] = {}
        spreads, each, of_baseline = {}, {}, cache(self.baseline.episodes)
        for name, metric in self.added.items():
            if not answers[metric.judges]:  # This tester doesn't judge labels.
                means[name] = None
                continue
            own = metric.values(name, answers[metric.judges])
            means |= {key: _plain(values.nanmean(0)) for key, values in own.items()}
            paired = [k for k in own if own[k].ndim == 1 and means[k] is not None]
            if metric.pooled or not paired:
                continue
            higher_is_better = metric.build(self.ways).higher_is_better is not False
            for key in paired:
                each[f"metrics/{key}"] = values = own[key].numpy()
                spreads[key] = {"ci95": half_width(values), "higher_is_better": higher_is_better}
            if metric.judges == "queries":
                of_nnp = metric.values(name, of_baseline())
                each |= {f"baseline_metrics/{key}": of_nnp[key].numpy() for key in paired}
        return {"metrics": means, "metric_details": spreads}, each


class _Answers(Rows):
    """Keeps each answer of each episode, as its truth and then its probabilities, padded by -1."""

    def __init__(self, episodes: int, answers: int, chances: int, ranks: int) -> None:
        super().__init__(episodes, answers * (1 + chances), ranks)
        self.layout = answers, 1 + chances

    def update(self, numbers: Tensor, chances: Tensor, truth: Tensor) -> None:  # type: ignore[override]
        values = torch.cat([truth.unsqueeze(-1), chances], -1)
        missing = 0, self.layout[1] - values.shape[2], 0, self.layout[0] - values.shape[1]
        super().update(numbers, pad(values, missing, value=-1).flatten(1))

    def episodes(self) -> list[EpisodeAnswers]:
        """Return every episode's answers without their padding, or [] if there were none."""
        tables = self.gathered().cpu().unflatten(1, self.layout) if len(self.table) else []
        real = (table[table[:, 0] != -1][:, table[0] != -1] for table in tables)
        return [(own[:, 1:].squeeze(1), own[:, 0].long()) for own in real]


def _made_up(ways: int, queries: int) -> EpisodeAnswers:
    logits = torch.randn(ways * queries, ways, generator=torch.Generator().manual_seed(0))
    return logits.softmax(1), torch.arange(ways).repeat(queries)


def _named_parts(name: str, value: Any) -> Iterator[tuple[str, Tensor]]:
    if isinstance(value, Mapping | tuple | list):
        for key, part in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _named_parts(f"{name}/{key}", part)
    else:
        yield name, torch.as_tensor(value, dtype=torch.float64)


def _plain(values: Tensor) -> Any:
    return [_plain(part) for part in values] if values.ndim else rounded(values.item())

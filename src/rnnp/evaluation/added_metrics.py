"""`metrics=NAME`: scoring the queries' answers with any further `torchmetrics.Metric`."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.functional import pad
from torchmetrics import Metric

from rnnp.data.sampler import EpisodeSpec
from rnnp.engine.rows import Rows
from rnnp.errors import InputError, describe, require_flag
from rnnp.evaluation.scores import Answered, rounded
from rnnp.util.arguments import takes

EpisodeAnswers = tuple[Tensor, Tensor]
"""One episode's probabilities, [queries, ways], and its true classes, [queries]."""


@dataclass(frozen=True)
class AddedMetric:
    """A metric whose `update` takes `EpisodeAnswers`, as torchmetrics' multiclass ones do.

    Args:
        make: The metric, or a class or function that builds it. If that has a parameter called
            `num_classes`, it is given the number of ways.
        pooled: Whether to compute it once, over all queries. By default it is computed for each
            episode and averaged, because class 0 of one episode is not class 0 of the next.
    """

    make: Metric | Callable[..., Metric]
    pooled: bool = False

    def check(self, name: str, spec: EpisodeSpec) -> None:
        """Try the metric on made-up answers, so that one that cannot work is refused early."""
        require_flag(f"metrics.{name}.pooled", self.pooled)
        self.figures(name, [_made_up(spec.fewest_ways, 2), _made_up(spec.most_ways, 3)])

    def figures(self, name: str, episodes: Sequence[EpisodeAnswers]) -> dict[str, Any]:
        """Compute the metric as a number or a list. Each part of a tuple or dict gets a key."""
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # A warning would come again for every episode.
                values = self._over_all(episodes) if self.pooled else self._of_each(episodes)
                parts = [dict(_named_parts(name, value)) for value in values]
        except Exception as error:  # It may be the user's own code.
            raise InputError(
                f"The metric {name} failed ({describe(error)}): check its settings. It must be a "
                "torchmetrics.Metric whose update takes probabilities, [queries, ways], and "
                "classes, [queries], as the multiclass ones do."
            ) from error
        if len({tuple((key, part.shape) for key, part in each.items()) for each in parts}) > 1:
            raise InputError(
                f"The metric {name} changes its shape between episodes, so it has no average: "
                "give it `pooled: true`, or settings that make it a single number."
            )
        means = {key: torch.stack([each[key] for each in parts]).nanmean(0) for key in parts[0]}
        return {key: _plain(mean) for key, mean in means.items()}

    def _of_each(self, episodes: Sequence[EpisodeAnswers]) -> Iterator[Any]:
        build = cache(self._build)
        for chances, target in episodes:
            metric = build(chances.shape[1])
            metric.reset()
            metric.update(chances.clone(), target.clone())
            yield metric.compute()

    def _over_all(self, episodes: Sequence[EpisodeAnswers]) -> Iterator[Any]:
        ways = max(chances.shape[1] for chances, _ in episodes)
        metric = self._build(ways)
        metric.reset()
        for chances, target in episodes:
            metric.update(pad(chances, (0, ways - chances.shape[1])), target.clone())
        yield metric.compute()

    def _build(self, ways: int) -> Metric:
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


class AddedMetrics(Rows):
    """Keeps every query's probabilities during a test, and runs the `added` metrics at its end.

    Updating them in each step would make it wait for a GPU, since torchmetrics checks its inputs.
    """

    def __init__(
        self, added: Mapping[str, AddedMetric], spec: EpisodeSpec, episodes: int, ranks: int
    ) -> None:
        # For each query, a row holds its true class and then its probabilities. Padding is -1.
        layout = spec.most_ways * spec.most_queries, 1 + spec.most_ways
        super().__init__(episodes, layout[0] * layout[1], ranks)
        self.added, self.layout = added, layout

    @classmethod
    def checked(cls, metrics: Mapping[str, MetricLike], spec: EpisodeSpec, episodes: int) -> Self:
        """Prepare the metrics for a single process, and refuse any that fails on such episodes."""
        added = {k: m if isinstance(m, AddedMetric) else AddedMetric(m) for k, m in metrics.items()}
        for name, metric in added.items():
            metric.check(name, spec)
        return cls(added, spec, episodes, ranks=1)

    def update(self, batch: Answered) -> None:  # type: ignore[override]
        values = torch.cat([batch.episodes.target.unsqueeze(-1), batch.chances], -1)
        missing = 0, self.layout[1] - values.shape[2], 0, self.layout[0] - values.shape[1]
        super().update(batch.episodes.number, pad(values, missing, value=-1).flatten(1))

    def compute(self) -> dict[str, Any]:  # type: ignore[override]
        episodes = []
        for values in self.table.cpu().unflatten(1, self.layout):
            queries, columns = int((values[:, 0] != -1).sum()), int((values[0] != -1).sum())
            episodes.append((values[:queries, 1:columns], values[:queries, 0].long()))
        figures: dict[str, Any] = {}
        for name, metric in self.added.items():
            figures |= metric.figures(name, episodes)
        return figures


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

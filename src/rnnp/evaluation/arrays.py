"""Scoring a tester on arrays in memory, with the episodes and the figures of `test.py`."""

import copy
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from rnnp.data.corruption import Corruption
from rnnp.data.features import features_of
from rnnp.data.sampler import EpisodeSpec
from rnnp.episode import Tester
from rnnp.errors import InputError
from rnnp.estimator.classifier import build_tester, untensored
from rnnp.evaluation.scorer import Scorer
from rnnp.evaluation.scores import COLUMNS, score_episodes, summarise
from rnnp.evaluation.setup import LoadedSetup
from rnnp.results import EvaluationSetup, Result
from rnnp.testers.nnp import Oracle
from rnnp.util.arguments import storable
from rnnp.util.reproducibility import generators_kept, seed_generators

if TYPE_CHECKING:
    from rnnp.evaluation.added_metrics import AddedMetrics, MetricLike

REFERENCES = {"oracle": Oracle}  # These need the true labels, so only an evaluation can run them.


@generators_kept()
def evaluate(
    tester: str | Tester | Callable[..., Tester],
    features: ArrayLike,
    labels: ArrayLike,
    *,
    ways: int | str = 5,
    shots: int | str = 5,
    queries: int | str = 15,
    episodes: int = 1000,
    noise: float = 0.0,
    corruption: str | Callable[..., Corruption] = "permute",
    seed: int = 0,
    normalize: bool = False,
    given_labels: ArrayLike | None = None,
    tester_params: Mapping[str, Any] | None = None,
    backbone_fingerprint: str | None = None,
    metrics: Mapping[str, "MetricLike"] | None = None,
) -> Result:
    """Score a tester, on the CPU, on the episodes that `test.py data=features` draws.

    Args:
        tester: A built-in tester's name, a `Tester`, or its class.
        features: [images, dim].
        labels: [images]: the true classes.
        shots: A number, or a range such as `"1-10"`. `ways` and `queries` can be ranges too.
        corruption: A built-in noise model's name, or a `Corruption` class.
        given_labels: [images]: real noisy labels, for `corruption="given"`.
        tester_params: Arguments for the constructor of a named tester or a class.
        backbone_fingerprint: Names the backbone that made the features, for a tester that was
            trained for one.
        metrics: Further torchmetrics by name, for `Result.metrics`. Each is a metric, its class, or
            an `AddedMetric`.

    The other arguments are `test.py`'s keys. Nothing is written or logged.
    """
    spec = EpisodeSpec(ways, shots, queries, noise, corruption, seed)
    seed_generators(seed)
    built = _own_copy(tester, tester_params)
    spec.check_tester(built)
    arrays = {"features": features, "labels": labels, "given_labels": given_labels}
    copies = {name: np.array(untensored(v)) for name, v in arrays.items() if v is not None}
    setup = LoadedSetup(
        EvaluationSetup("arrays", None, None, None, None, "file", None, []),
        features_of(copies, "the arguments"),
        backbone_fingerprint=backbone_fingerprint,
    )
    name = tester if isinstance(tester, str) else type(built).__name__.lower()
    record = vars(spec) | {
        "episodes": episodes,
        "normalize": normalize,
        "corruption": {"name": type(spec.noise_model()).__name__.lower()},
        "tester": {"name": name, **storable(tester_params or {})},
    }
    added = None
    if metrics:
        from rnnp.evaluation.added_metrics import AddedMetric, AddedMetrics  # A slow import.

        named = {k: m if isinstance(m, AddedMetric) else AddedMetric(m) for k, m in metrics.items()}
        for key, metric in named.items():
            metric.check(key, spec)
        added = AddedMetrics(named, spec, episodes)
    return score_here(Scorer(built, setup, spec, episodes, normalize, record), added)


@torch.no_grad()
def score_here(scorer: Scorer, added: "AddedMetrics | None" = None) -> Result:
    """Score every batch in this process, on the CPU.

    It keeps the scores in a plain tensor, which spares the caller the slow import of torchmetrics.
    """
    rows, started = torch.empty(scorer.batches.episodes, COLUMNS).float(), time.perf_counter()
    for answered in scorer.answers():
        rows[answered.episodes.number] = score_episodes(answered)
        if added:
            added.update(answered)
    figures, seconds = summarise(rows)[0], time.perf_counter() - started
    figures |= added.compute()[0] if added else {}
    return scorer.result(figures, seconds, torch.device("cpu"))


def _own_copy(
    tester: str | Tester | Callable[..., Tester], params: Mapping[str, Any] | None
) -> Tester:
    """Build the tester, or copy a built one, so that the caller's is left as it was."""
    if not isinstance(tester, Tester):
        return build_tester(REFERENCES.get(tester, tester), params)  # type: ignore[arg-type]
    if params:
        raise InputError("The tester is already built: leave tester_params out.")
    if tester.needs_pixels:
        raise InputError(f"{type(tester).__name__} needs images: test it with test.py.")
    return copy.deepcopy(tester).to("cpu", torch.float32)

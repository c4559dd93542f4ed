"""Showing a tester its episodes, and getting its answers beside NNP's."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rnnp.data.batches import DrawnBatch, DrawnBatches
from rnnp.data.sampler import EpisodeSpec
from rnnp.episode import Episodes, HeadTester, Prediction, Task, Tester
from rnnp.errors import InputError, require_count, require_flag
from rnnp.evaluation.provenance import code_record
from rnnp.evaluation.scores import Answered, require_numbers
from rnnp.evaluation.setup import LoadedSetup
from rnnp.evaluation.shortcuts import ProjectedOnce, with_counted_classmates
from rnnp.evaluation.tasks import TaskMaker
from rnnp.evaluation.transduction import is_transductive
from rnnp.nets.network import weights_fingerprint
from rnnp.results import Result
from rnnp.testers import NNP, RNNP, Sieve
from rnnp.testers.evidence import predict_with_evidence
from rnnp.testers.gradients import with_gradients_if_needed
from rnnp.testers.nnp import query_logits
from rnnp.util.fingerprint import fingerprint
from rnnp.util.paths import without_paths
from rnnp.util.reproducibility import device_name, package_version, seed_generators

MOST_EPISODES_AT_ONCE = 128
BATCH_ELEMENTS = 2**23
GPU_FACTOR = 4  # A GPU gets larger batches, since it takes as long for a few episodes as for many.
PROBED_EPISODES = 8


class Scorer(nn.Module):
    """Asks a tester about its episodes, and describes the test in a `Result`.

    Call it on each of its `batches`, score the answers, and pass the figures to `result`.
    `record` holds the job's settings, which the result stores as its config.

    Descriptions are the features of the classes' names. `evidence=True` mixes them into the
    tester's answers, and `False` withholds them. By default every task holds them, but they are
    mixed only into Sieve's answers, so that a published method stays as in its paper.
    """

    normalization: dict[str, Any] | None = None  # What `normalize=best` chose, for the result.

    def __init__(
        self,
        tester: Tester,
        setup: LoadedSetup,
        spec: EpisodeSpec,
        episodes: int,
        normalize: bool,
        record: Mapping[str, Any],
        *,
        on_gpu: bool = False,
        evidence: bool | None = None,
    ) -> None:
        super().__init__()
        require_count("episodes", episodes)
        require_flag("normalize", normalize)
        setup.require_fit(tester)
        self._tester_fingerprint = _starting_weights(tester)
        tester = with_counted_classmates(tester, spec)
        if evidence is False:
            setup = replace(setup, descriptions=None)
        wants_evidence = evidence or isinstance(tester, Sieve)
        self._mixes_evidence = wants_evidence and setup.descriptions is not None
        self.tester, self.loaded = tester, setup
        self.spec, self.record = spec, record
        self.tasks = TaskMaker(setup, tester, ProjectedOnce(tester, spec, episodes), normalize)
        size = episodes_at_once(tester, spec, setup.features.dim, on_gpu)
        # Padding would sway a transductive tester, and a user's own may be one without saying so.
        is_built_in = type(tester).__module__.startswith("rnnp.")
        padded = is_built_in and not (tester.transductive or self._mixes_evidence)
        self.batches = DrawnBatches(setup.features, spec, episodes, size, padded)

    @with_gradients_if_needed
    def forward(self, batch: DrawnBatch) -> Answered:
        """Get the tester's answers to a batch, and the baseline's."""
        raw = self.tasks.raw(batch)
        task = self.tasks.for_tester(raw, batch.episodes)
        # The baseline goes first, since a user's tester may write into its task.
        is_baseline = type(self.tester) is NNP and task is raw and not self._mixes_evidence
        baseline = None if is_baseline else query_logits(raw).detach()
        prediction = self._ask(replace(task, labels=task.labels.clone()), batch.first)
        if self.tester.uses_truth:
            prediction = Prediction(prediction.logits)
        baseline = prediction.logits if baseline is None else baseline
        if batch.first == 0:  # Later batches are checked at the end, so no step waits for a GPU.
            require_numbers(prediction.logits.cpu())
        return Answered(batch.episodes, raw.labels, prediction, baseline)

    def answers(self) -> Iterator[Answered]:
        """Yield the answers to every batch, working in this process and on the CPU."""
        self.eval()
        return (self(self.batches[number]) for number in range(len(self.batches)))

    def result(self, figures: Mapping[str, Any], seconds: float, device: torch.device) -> Result:
        """Make the result, from the `figures` of `summarise` and of any added metrics."""
        return Result(
            **figures,
            seconds=round(seconds, 4),
            subject=self.loaded.description,
            fingerprints={
                "weights": self.loaded.weights_fingerprint,
                "tester": self._tester_fingerprint,
                "data": self.loaded.features.fingerprint,
                "features": self.loaded.features_fingerprint,
                "episodes": self.spec.fingerprint(self.batches.episodes, self.loaded.features),
            },
            config=without_paths(self.record),
            normalization=self.normalization,
            uses_truth=self.tester.uses_truth,
            uses_given_labels=self.spec.noise_model().reads_given_labels,
            transductive=self.tester.transductive or self._is_transductive(device),
            device=device_name(device),
            version=package_version(),
            code=code_record(self.tester),
        )

    def example(self, number: int, device: torch.device) -> dict[str, np.ndarray] | None:
        """Trace how RNNP's prototypes move in that episode. Return None for any other tester."""
        if not isinstance(self.tester, RNNP) or self._mixes_evidence:
            return None
        seed_generators(self.spec.seed)
        batch = self._drawn([number], device)
        task = self.tasks.for_tester(self.tasks.raw(batch), batch.episodes)
        arrays = {
            "episode": batch.episodes.number,
            "support": task.support,
            "given": batch.episodes.given,
            "truth": batch.episodes.truth,
            "prototypes": self.tester.trajectory(task),
        }
        return {name: values[0].cpu().numpy() for name, values in arrays.items()}

    def _is_transductive(self, device: torch.device) -> bool:
        """Test whether the tester's answer to a query depends on the other queries.

        This runs after the scoring, so it changes no score even if the tester keeps some state.
        """
        batch = self._drawn(self.batches.numbers[0][:PROBED_EPISODES], device)

        @with_gradients_if_needed
        def logits_of(query: Tensor) -> Tensor:
            task = self.tasks.raw(batch, query)
            return self._ask(self.tasks.for_tester(task, batch.episodes), 0).logits

        return is_transductive(logits_of, batch.episodes.query)

    def _drawn(self, numbers: Sequence[int], device: torch.device) -> DrawnBatch:
        batch = DrawnBatch.of(self.batches.sampler.sample(numbers))
        return batch._replace(episodes=Episodes(*(part.to(device) for part in batch.episodes)))

    def _ask(self, task: Task, first: int) -> Prediction:
        # Seeding by the batch gives a tester the same random numbers on any number of devices.
        seed_generators(int(fingerprint(self.spec.seed, first), 16))
        if self._mixes_evidence:
            prediction = predict_with_evidence(self.tester, task)
        else:
            prediction = self.tester(task)
        _require_shape(prediction, task)
        parts = prediction.logits, prediction.support_logits, prediction.support_quality
        return Prediction(*(part if part is None else part.detach() for part in parts))  # type: ignore[arg-type]


def episodes_at_once(tester: Tester, spec: EpisodeSpec, dim: int, on_gpu: bool) -> int:
    """Choose a batch size: large enough to hide Lightning's cost per step, with small arrays."""
    if tester.needs_pixels:
        return 1
    supports, queries = spec.most_ways * spec.most_shots, spec.most_ways * spec.most_queries
    gathered = (supports + queries) * dim
    compared = supports * spec.most_shots * spec.most_ways * queries  # RNNP clusters per query.
    if isinstance(tester, HeadTester) and not isinstance(tester, Sieve):
        compared = supports * (supports + queries)
    fitting = min(MOST_EPISODES_AT_ONCE, BATCH_ELEMENTS / max(gathered, compared))
    return max(1, int(fitting * (GPU_FACTOR if on_gpu else 1)))


def _starting_weights(tester: Tester) -> str | None:
    """Fingerprint a tester's weights before it runs, since it may change them as it goes."""
    state = tester.state_dict()
    has_weights = state and not any(map(nn.parameter.is_lazy, state.values()))
    return weights_fingerprint(tester) if has_weights else None


def _require_shape(prediction: Prediction, task: Task) -> None:
    if not isinstance(prediction, Prediction):
        raise InputError("The tester's `forward` must return rnnp.episode.Prediction(logits).")
    expected = (*task.query.shape[:2], task.labels.shape[-1])
    if prediction.logits.shape != expected:
        raise InputError(
            f"The tester gave logits of shape {tuple(prediction.logits.shape)}: "
            f"it must give [episodes, queries, ways], here {expected}."
        )

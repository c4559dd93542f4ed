"""The scores of a test. Each is a small function of a batch's answers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rnnp.engine.averages import defined_mean, percent_right
from rnnp.episode import Episodes, Prediction
from rnnp.errors import InputError
from rnnp.results import half_width, rounded

BINS = 10


@dataclass(frozen=True)
class Answered:
    """A batch of episodes, with the tester's answers and those of the baseline."""

    episodes: Episodes
    labels: Tensor  # [episodes, supports, ways]: the given labels, one-hot.
    prediction: Prediction
    baseline: Tensor  # [episodes, queries, ways]: NNP's logits.

    @cached_property
    def chances(self) -> Tensor:
        """[episodes, queries, ways]: the probability that the tester gives each class."""
        # Transposed, because a softmax over a short last axis is slow on a CPU.
        return self.prediction.logits.mT.softmax(1).mT

    @cached_property
    def top_class(self) -> tuple[Tensor, Tensor]:
        """Each query's highest probability and its class, [episodes, queries] each."""
        return self.chances.mT.max(1)

    @cached_property
    def label_quality(self) -> Tensor | None:
        """[episodes, supports]: the tester's chance that each label is right, if it gives one."""
        quality = self.prediction.label_quality(self.labels)
        return None if quality is None else quality.contiguous()

    @cached_property
    def present(self) -> Tensor:
        """[episodes, supports]: false for padding."""
        return self.episodes.given >= 0

    @cached_property
    def wrong(self) -> Tensor:
        """[episodes, supports]: true where the given label is wrong."""
        return self.episodes.given != self.episodes.truth

    def undefined(self, *columns: int) -> Tensor:
        """Return [episodes, *columns] of NaN, for a score that this tester doesn't have."""
        return self.baseline.new_full((len(self.baseline), *columns), torch.nan)


def accuracy(batch: Answered) -> Tensor:
    """Return each episode's percent of right answers, or NaN if its logits hold a NaN."""
    percent = percent_right(batch.top_class[1], batch.episodes.target)
    return percent.masked_fill(batch.prediction.logits.amax((1, 2)).isnan(), torch.nan)


def baseline_accuracy(batch: Answered) -> Tensor:
    """Return each episode's percent of right answers by NNP, which may be the tester itself."""
    is_tester = batch.baseline is batch.prediction.logits
    answer = batch.top_class[1] if is_tester else _best(batch.baseline)
    return percent_right(answer, batch.episodes.target)


def noise(batch: Answered) -> Tensor:
    """Return each episode's share of wrong labels."""
    return batch.wrong.sum(-1) / batch.present.sum(-1)


def support_accuracy(batch: Answered) -> Tensor:
    """Return each episode's percent of supports to which the tester gives their true class."""
    if batch.prediction.support_logits is None:
        return batch.undefined()
    mended = _best(batch.prediction.support_logits) == batch.episodes.truth
    return 100 * (mended.sum(-1) / batch.present.sum(-1))


def label_auroc(batch: Answered) -> Tensor:
    """Return how well the tester's label quality finds each episode's wrong labels."""
    if batch.label_quality is None:
        return batch.undefined()
    return auroc(batch.label_quality, batch.present & ~batch.wrong, batch.wrong)


def query_gaps(batch: Answered) -> Tensor:
    """Return the `calibration_gaps` of the queries' top class."""
    confidence, answer = batch.top_class
    correct = answer == batch.episodes.target
    return calibration_gaps(confidence, correct, batch.episodes.target >= 0)


def label_gaps(batch: Answered) -> Tensor:
    """Return the `calibration_gaps` of the chance that a label is right."""
    if batch.label_quality is None:
        return batch.undefined(BINS)
    return calibration_gaps(batch.label_quality, ~batch.wrong, batch.present)


def auroc(quality: Tensor, right: Tensor, wrong: Tensor) -> Tensor:
    """Return how often a right label outranks a wrong one, as [episodes]. A tie counts half."""
    ordered = quality.masked_fill(~wrong, torch.inf).sort(-1).values
    below = torch.searchsorted(ordered, quality) + torch.searchsorted(ordered, quality, right=True)
    return (below * right).sum(-1) / (2 * right.sum(-1) * wrong.sum(-1))


def calibration_gaps(confidence: Tensor, correct: Tensor, present: Tensor) -> Tensor:
    """Sort the answers into bins by their confidence, and sum how far it exceeds their correctness.

    The sums, [episodes, BINS], are divided by the number of answers in the episode.
    """
    bins = (confidence * BINS).long().clamp(0, BINS - 1)
    gaps = (confidence - correct.to(confidence)).where(present, 0) / present.sum(-1, keepdim=True)
    return gaps.new_zeros(len(gaps), BINS).scatter_add_(1, bins, gaps)


def calibration_error(gaps: Tensor) -> Tensor:
    """Return the expected calibration error in points, from each episode's `calibration_gaps`."""
    return 100 * gaps.cpu().double().mean(0).abs().sum()


@dataclass(frozen=True)
class Score:
    """How to score each episode of a batch, and how to get one figure from all the episodes."""

    of_episodes: Callable[[Answered], Tensor]
    overall: Callable[[Tensor], Tensor] = defined_mean
    columns: int = 1  # How many numbers an episode has.

    def rows(self, batch: Answered) -> Tensor:
        """Score a batch, as [episodes, columns]."""
        return self.of_episodes(batch).float().reshape(-1, self.columns)


SCORES = {
    "accuracy": Score(accuracy),
    "baseline_accuracy": Score(baseline_accuracy),
    "noise": Score(noise),
    "support_accuracy": Score(support_accuracy),
    "auroc": Score(label_auroc),
    "calibration_error": Score(query_gaps, calibration_error, BINS),
    "label_calibration_error": Score(label_gaps, calibration_error, BINS),
}


def per_episode(tables: Mapping[str, Tensor]) -> dict[str, np.ndarray]:
    """Keep those tables of `SCORES` that hold one number for each episode, as NumPy arrays."""
    return {name: rows[:, 0].cpu().numpy() for name, rows in tables.items() if rows.shape[1] == 1}


def summarise(overall: Mapping[str, Tensor], each: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Make the figures of a `Result`, from the scores' `overall` values and `each` episode's."""
    require_numbers(torch.from_numpy(each["accuracy"]))
    figures = {name: rounded(value.item()) for name, value in overall.items()}
    gain = each["accuracy"] - each["baseline_accuracy"]
    figures["noise_realised"] = figures.pop("noise")
    return figures | {
        "ci95": half_width(each["accuracy"]),
        "gain": rounded(gain.mean(dtype=np.float64)),
        "gain_ci95": half_width(gain),
        "episodes": len(gain),
    }


def require_numbers(values: Tensor) -> None:
    """Refuse logits, or the accuracies made from them, that hold a NaN."""
    if values.isnan().any():
        raise InputError("The tester gave NaN logits: check its settings, or mend its `forward`.")


def _best(logits: Tensor) -> Tensor:
    # On a CPU, this is seven times as fast as argmax for logits that were transposed.
    return logits.max(-1).indices

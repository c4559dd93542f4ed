"""Scoring each episode of a test, and summing the scores up in the figures of a result."""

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
# An episode's row holds these scores, then the `calibration_gaps` of its queries and of its labels.
SCORES = ("accuracy", "baseline_accuracy", "noise", "support_accuracy", "auroc")
COLUMNS = len(SCORES) + 2 * BINS


@dataclass(frozen=True)
class Answered:
    """A batch of episodes, with the tester's answers and those of the baseline."""

    episodes: Episodes
    labels: Tensor  # [episodes, supports, ways]: the given labels, one-hot.
    prediction: Prediction
    baseline: Tensor  # [episodes, queries, ways]: NNP's logits.

    @cached_property
    def chances(self) -> Tensor:
        """Return the probability that the tester gives each class, [episodes, queries, ways]."""
        # The logits are transposed because a softmax over a short last axis is slow on a CPU.
        return self.prediction.logits.mT.softmax(1).mT

    @cached_property
    def top_class(self) -> tuple[Tensor, Tensor]:
        """Return each query's highest probability and its class, [episodes, queries] each."""
        return self.chances.mT.max(1)

    @cached_property
    def label_quality(self) -> Tensor | None:
        """Return the tester's chance that each label is right, [episodes, supports], or None."""
        quality = self.prediction.label_quality(self.labels)
        return None if quality is None else quality.contiguous()

    @cached_property
    def present(self) -> Tensor:
        """Mark the supports that are not padding, [episodes, supports]."""
        return self.episodes.given >= 0

    @cached_property
    def wrong(self) -> Tensor:
        """Mark the supports whose given label is wrong, [episodes, supports]."""
        return self.episodes.given != self.episodes.truth

    def undefined(self, *columns: int) -> Tensor:
        """Return [episodes, *columns] of NaN, for a score that this tester doesn't have."""
        return self.baseline.new_full((len(self.baseline), *columns), torch.nan)


def accuracy(batch: Answered) -> Tensor:
    """Return each episode's percent of right answers, or NaN if its logits hold a NaN."""
    percent = percent_right(batch.top_class[1], batch.episodes.target)
    return percent.masked_fill(batch.prediction.logits.amax((1, 2)).isnan(), torch.nan)


def score_episodes(batch: Answered) -> Tensor:
    """Return a row of scores for each episode, [episodes, COLUMNS]. An undefined score is NaN."""
    target, supports = batch.episodes.target, batch.present.sum(-1)
    confidence, answer = batch.top_class
    query_gaps = calibration_gaps(confidence, answer == target, target >= 0)
    # On a CPU, `max` is seven times as fast as `argmax` for logits that were transposed.
    nnp = answer if batch.baseline is batch.prediction.logits else batch.baseline.max(-1).indices
    noise = batch.wrong.sum(-1) / supports

    mended, ranking, label_gaps = batch.undefined(), batch.undefined(), batch.undefined(BINS)
    if (logits := batch.prediction.support_logits) is not None:
        mended = 100 * ((logits.max(-1).indices == batch.episodes.truth).sum(-1) / supports)
    if (quality := batch.label_quality) is not None:
        ranking = auroc(quality, batch.present & ~batch.wrong, batch.wrong)
        label_gaps = calibration_gaps(quality, ~batch.wrong, batch.present)
    scores = accuracy(batch), percent_right(nnp, target), noise, mended, ranking
    return torch.column_stack([*scores, query_gaps, label_gaps]).float()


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


def summarise(rows: Tensor) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Turn all the episodes' `rows` into the figures of a `Result`, and an array for each score."""
    scores, query_gaps, label_gaps = rows.cpu().split([len(SCORES), BINS, BINS], 1)
    require_numbers(scores[:, SCORES.index("accuracy")])
    each = dict(zip(SCORES, scores.T.numpy(), strict=True))
    gain = each["accuracy"] - each["baseline_accuracy"]
    means = dict(zip(SCORES, map(defined_mean, scores.T), strict=True))
    means["noise_realised"] = means.pop("noise")
    means["calibration_error"] = 100 * query_gaps.double().mean(0).abs().sum()
    means["label_calibration_error"] = 100 * label_gaps.double().mean(0).abs().sum()
    figures = {name: rounded(mean.item()) for name, mean in means.items()}
    figures |= {"ci95": half_width(each["accuracy"]), "gain_ci95": half_width(gain)}
    figures |= {"gain": rounded(gain.mean(dtype=np.float64)), "episodes": len(gain)}
    return figures, each


def require_numbers(values: Tensor) -> None:
    """Refuse logits, or the accuracies made from them, that hold a NaN."""
    if values.isnan().any():
        raise InputError("The tester gave NaN logits: check its settings, or mend its `forward`.")

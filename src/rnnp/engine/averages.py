"""The averages that validation and testing share."""

from torch import Tensor, inf


def percent_right(answer: Tensor, target: Tensor) -> Tensor:
    """Return the percent of right answers, from [..., queries] to [...]. -1 pads the target."""
    return 100 * ((answer == target).sum(-1) / (target >= 0).sum(-1))


def defined_mean(scores: Tensor) -> Tensor:
    """Return the mean of those scores that are neither NaN nor -inf, which marks an empty row."""
    scores = scores.cpu().double()
    return scores[scores > -inf].mean()

"""The central types: what a tester sees, what it answers, and the truth it is scored on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from torch import Tensor, nn

Adapter = Callable[[Tensor], Tensor]
"""Prototypes to prototypes, both [..., ways, dim]."""


def identity(prototypes: Tensor) -> Tensor:
    """The adapter of every model but FEAT."""
    return prototypes


@dataclass(frozen=True)
class Pixels:
    """An episode's images, from 0 to 255, and the backbone that turns them into features."""

    support: Tensor  # [episodes, supports, 3, size, size]
    query: Tensor  # [episodes, queries, 3, size, size]
    backbone: nn.Module


@dataclass(frozen=True)
class Task:
    """All that a tester may see: never the true labels."""

    support: Tensor  # [episodes, supports, dim]
    labels: Tensor  # [episodes, supports, ways], one-hot; a row of zeros is padding
    query: Tensor  # [episodes, queries, dim]
    adapt: Adapter = identity
    pixels: Pixels | None = None

    @property
    def present(self) -> Tensor:
        """[episodes, supports, 1]: 1 for a support, 0 for padding."""
        return self.labels.sum(-1, keepdim=True)


@dataclass(frozen=True)
class Prediction:
    """A tester's answer. A softmax over the last axis gives probabilities."""

    logits: Tensor  # [episodes, queries, ways]
    # [episodes, supports, ways]: the tester's own view of each support's class.
    support_logits: Tensor | None = None
    # [episodes, supports]: the chance that each given label is right. Only for a tester that
    # knows more than `support_logits` can say, such as that a support is of none of the classes.
    support_quality: Tensor | None = None

    def label_quality(self, labels: Tensor) -> Tensor | None:
        """[episodes, supports]: how likely each given label is right, if the tester has a view."""
        if self.support_quality is not None or self.support_logits is None:
            return self.support_quality
        return (self.support_logits.softmax(-1) * labels).sum(-1)


class Tester(nn.Module):
    """A way of classifying queries from noisy supports. It keeps no state between calls."""

    __test__: ClassVar[bool] = False  # Keeps pytest from collecting it by its name.

    @property
    def needs_pixels(self) -> bool:
        """Whether `task.pixels` must be there."""
        return False

    def check(self, ways: int, shots: int) -> None:
        """Raise `InputError` if the settings don't fit such episodes. Runs before any job."""

    def check_backbone(self, fingerprint: str | None) -> None:
        """Raise `InputError` if this tester was trained for another backbone's features."""

    def forward(self, task: Task) -> Prediction:
        raise NotImplementedError


class Episodes(NamedTuple):
    """A batch of episodes, as row numbers of a data set, with the truth."""

    number: Tensor  # [episodes]
    support: Tensor  # [episodes, supports]
    given: Tensor  # [episodes, supports]: the labels that a tester sees
    truth: Tensor  # [episodes, supports]: the true labels; -1 is a class outside the episode
    query: Tensor  # [episodes, queries]
    target: Tensor  # [episodes, queries]

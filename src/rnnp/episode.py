"""The central types: what a tester sees, what it answers, and the truth it is scored on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from rnnp.errors import InputError

Adapter = Callable[[Tensor], Tensor]
"""A function that adjusts the prototypes, [..., ways, dim], and keeps their shape."""


def identity(prototypes: Tensor) -> Tensor:
    """Leave the prototypes as they are. This is the adapter of every model but FEAT."""
    return prototypes


@dataclass(frozen=True)
class Pixels:
    """An episode's images, from 0 to 255, and the backbone that turns them into features."""

    support: Tensor  # [episodes, supports, 3, size, size]
    query: Tensor  # [episodes, queries, 3, size, size]
    backbone: nn.Module


@dataclass(frozen=True)
class Task:
    """A batch of episodes as a tester sees it. It never holds the true labels."""

    support: Tensor  # [episodes, supports, dim]
    labels: Tensor  # [episodes, supports, ways], one-hot; a row of zeros is padding
    query: Tensor  # [episodes, queries, dim]
    adapt: Adapter = identity
    pixels: Pixels | None = None
    checked: Tensor | None = None  # [episodes, supports], true where a person confirmed the label
    # The last three are further evidence. `rnnp.testers.evidence` mixes it into any answers.
    views: tuple[int, ...] | None = None  # The widths of the blocks that make up the features.
    # [episodes, ways, the last view's width]: features of the classes' names, or zeros for none.
    descriptions: Tensor | None = None
    unlabelled: Tensor | None = None  # [episodes, pile, dim]

    @property
    def has_evidence(self) -> bool:
        """Whether there are several views, descriptions or an unlabelled pile."""
        has_views = len(self.views or ()) > 1
        return has_views or self.descriptions is not None or self.unlabelled is not None

    @property
    def present(self) -> Tensor:
        """A mask, [episodes, supports, 1], that is 1 for a support and 0 for padding."""
        return self.labels.sum(-1, keepdim=True)


@dataclass(frozen=True)
class Prediction:
    """A tester's answer. A softmax over the last axis gives probabilities."""

    logits: Tensor  # [episodes, queries, ways]
    # [episodes, supports, ways]: the tester's own view of each support's class.
    support_logits: Tensor | None = None
    # [episodes, supports]: the chance that each given label is right. A tester sets it only if it
    # knows more than `support_logits` can say, such as that a support is of none of the classes.
    support_quality: Tensor | None = None

    def label_quality(self, labels: Tensor) -> Tensor | None:
        """Return the chance that each label is right, [episodes, supports], or None if unknown."""
        if self.support_quality is not None or self.support_logits is None:
            return self.support_quality
        # Transposed, because a softmax over a short last axis is slow on a CPU.
        return (self.support_logits.mT.softmax(-2) * labels.mT).sum(-2)


class Head(NamedTuple):
    """A classifier that a tester has fitted to the supports. Its shapes are `Prediction`'s."""

    logits: Callable[[Tensor], Tensor]  # Gives the logits of [episodes, queries, dim].
    support_logits: Tensor | None = None
    support_quality: Tensor | None = None


class Tester(nn.Module):
    """A way of classifying queries from noisy supports. It keeps no state between calls."""

    __test__: ClassVar[bool] = False  # Keeps pytest from collecting it by its name.
    reads_checked: ClassVar[bool] = False  # Whether it reads `task.checked` itself.
    reads_evidence: ClassVar[bool] = False  # Whether it reads views, descriptions and a pile.
    uses_truth: ClassVar[bool] = False  # Whether an evaluation hides the wrong supports from it.
    transductive: ClassVar[bool] = False  # Whether it means to use all the queries together.
    most_examples: ClassVar[int | None] = None  # The most examples that it can be fitted to.
    # These name the backbone that its weights were trained for. A feature file gives only a width.
    backbone_fingerprint: str | None = None
    feature_dim: int | None = None

    @property
    def needs_pixels(self) -> bool:
        """Whether `task.pixels` must be there."""
        return False

    def check(self, ways: int, shots: int) -> None:
        """Raise `InputError` if the settings don't fit such episodes.

        This runs before any job. If the shots are a range, `shots` is the largest.
        """

    def check_size(self, examples: int) -> None:
        """Raise `InputError` if a classifier can't be fitted to so many examples."""
        if self.most_examples is not None and examples > self.most_examples:
            raise InputError(
                f"{type(self).__name__} takes up to {self.most_examples:,} examples, and there are "
                f"{examples:,}: use fewer, or a tester that takes more, such as sieve or nnp."
            )

    def check_backbone(self, fingerprint: str | None) -> None:
        """Raise `InputError` if this tester was trained for another backbone's features."""
        if self.backbone_fingerprint not in (None, fingerprint):
            raise InputError(
                f"These {type(self).__name__} weights were trained on another backbone's features: "
                "test with that one, or train others with `train.py model=tester tester=NAME "
                "init=CHECKPOINT` and give that run as tester.weights."
            )

    def forward(self, task: Task) -> Prediction:
        raise NotImplementedError

    def meta_loss(self, task: Task, episodes: "Episodes") -> tuple[Tensor, Tensor]:
        """Return the training loss and the queries' logits. No other method sees the truth."""
        logits = self(task).logits
        return query_loss(logits, episodes.target), logits

    def fit_head(self, task: Task) -> Head:
        """Return a `Head` for later queries. By default it runs `forward` again at each call."""
        answer = self(task)
        return Head(partial(self._logits_anew, task), answer.support_logits, answer.support_quality)

    def _logits_anew(self, task: Task, query: Tensor) -> Tensor:
        return self(replace(task, query=query)).logits


class HeadTester(Tester):
    """A tester that finishes with the supports before it looks at a query."""

    def fit_head(self, task: Task) -> Head:
        raise NotImplementedError

    def forward(self, task: Task) -> Prediction:
        head = self.fit_head(task)
        return Prediction(head.logits(task.query), head.support_logits, head.support_quality)


class Episodes(NamedTuple):
    """A batch of episodes, as row numbers of a data set, with the truth.

    With a range of shots, shorter episodes are padded with their first row, labelled -1.
    """

    number: Tensor  # [episodes]
    support: Tensor  # [episodes, supports]
    given: Tensor  # [episodes, supports]: the labels that a tester sees
    truth: Tensor  # [episodes, supports]: the true labels; -1 is a class outside the episode
    query: Tensor  # [episodes, queries]
    target: Tensor  # [episodes, queries]


def as_labels(given: Tensor, ways: int) -> Tensor:
    """Make labels of shape [...] one-hot booleans, [..., ways]. Padding (-1) is all false."""
    return given.unsqueeze(-1) == torch.arange(ways, device=given.device)


def query_loss(logits: Tensor, target: Tensor) -> Tensor:
    """Return the mean cross-entropy of the logits, [episodes, queries, ways]."""
    # Flattened, because CUDA otherwise sums in an order that changes from run to run.
    return cross_entropy(logits.flatten(0, 1), target.flatten())

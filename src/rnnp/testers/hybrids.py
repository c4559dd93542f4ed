"""Parts for RNNP that make the unlabelled points which it clusters along with the supports.

The equations and tables that are named here are those of the RNNP paper.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rnnp.episode import Task
from rnnp.errors import require_positive
from rnnp.nets.prototypes import weighted_means
from rnnp.testers.mixture import Mixture


class Pairs(NamedTuple):
    """Pairs of supports, by position. Fields are [episodes, pairs], and padding is not `valid`."""

    first: Tensor
    second: Tensor
    valid: Tensor


@dataclass(frozen=True)
class Hybrids:
    """Mixes each support z_i with `beta` classmates: `alpha * z_i + (1 - alpha) * z_j` (Eq. 3)."""

    needs_pixels: ClassVar[bool] = False

    def __call__(self, task: Task, alpha: float, beta: int | None) -> Mixture:
        """Return all the points to cluster: the supports themselves, and then their hybrids."""
        pairs = self.pairs(task, beta)
        own = torch.arange(task.support.shape[1], device=task.support.device)
        own = own.expand(len(task.support), -1)
        first, second = torch.cat([own, pairs.first], 1), torch.cat([own, pairs.second], 1)
        counts = torch.cat([task.present, pairs.valid.unsqueeze(-1)], 1)
        shares = torch.cat([alpha * counts, (1 - alpha) * counts], -1)
        return Mixture(task.support, torch.stack([first, second], -1), shares)

    def pairs(self, task: Task, beta: int | None) -> Pairs:
        """Give each support `beta` partners, or as many as it has classmates if that is fewer."""
        labels = task.labels.long()
        sizes = labels.sum(1, keepdim=True)
        size = (labels * sizes).sum(-1, keepdim=True)
        start = (labels * (sizes.cumsum(-1) - sizes)).sum(-1, keepdim=True)
        place = (labels * (labels.cumsum(1) - 1)).sum(-1, keepdim=True)
        # Reading this number makes the CPU wait for a GPU, so it comes before any heavy work.
        turns = int(sizes.max()) - 1 if beta is None else min(beta, labels.shape[1])
        count, turn = (size - 1).clamp(0, turns), torch.arange(turns, device=labels.device)
        line = Line(start, size.clamp_min(1), place, sizes.sum(-1, keepdim=True))

        by_class = torch.where(size > 0, start + place, labels.shape[1]).squeeze(-1).argsort()
        second = by_class.gather(1, self.partner(line, turn, count).flatten(1))
        first = torch.arange(labels.shape[1], device=labels.device).repeat_interleave(len(turn))
        return Pairs(first.expand_as(second), second, (turn < count).flatten(1))

    def partner(self, line: "Line", turn: Tensor, count: Tensor) -> Tensor:
        """Choose a partner at each `turn`: the next classmate in the line, wrapping around.

        Return the partners' places in the line, [episodes, supports, turns]. A support uses only
        its first `count` turns.
        """
        return line.start + (line.place + 1 + turn) % line.size


class Line(NamedTuple):
    """Each support's place in a line of the supports sorted by class: [episodes, supports, 1]."""

    start: Tensor  # Where its class starts in the line.
    size: Tensor  # How many supports its class has.
    place: Tensor  # Its position within its class.
    length: Tensor  # How many supports the whole line has.


@dataclass(frozen=True)
class AcrossClasses(Hybrids):
    """Mixes each support with partners that are spaced evenly over the other classes (Table 4)."""

    def partner(self, line: Line, turn: Tensor, count: Tensor) -> Tensor:
        others = (line.length - line.size).clamp_min(1)
        step = (line.place + turn * others // count.clamp_min(1)) % others
        return (line.start + line.size + step) % line.length


@dataclass(frozen=True)
class NewFeatures(Hybrids):
    """A base for parts whose points are not mixes of the supports' features."""

    def features(self, task: Task, pairs: Pairs, alpha: float) -> Tensor:
        """Make a point for each pair, as [episodes, pairs, dim]."""
        raise NotImplementedError

    def __call__(self, task: Task, alpha: float, beta: int | None) -> Mixture:
        pairs = self.pairs(task, beta)
        basis = torch.cat([task.support, self.features(task, pairs, alpha)], 1)
        shares = torch.cat([task.present, pairs.valid.unsqueeze(-1)], 1)
        own = torch.arange(basis.shape[1], device=basis.device).view(1, -1, 1)
        return Mixture(basis, own.expand_as(shares), shares)


@dataclass(frozen=True)
class Gaussian(NewFeatures):
    """Draws points around the supports' mean, with `scale` times their deviation (Table 5)."""

    scale: float = 0.5

    def __post_init__(self) -> None:
        require_positive("tester.hybrids.scale", self.scale)

    def features(self, task: Task, pairs: Pairs, alpha: float) -> Tensor:
        mean = weighted_means(task.support, task.present)
        deviation = weighted_means((task.support - mean).square(), task.present).sqrt()
        noise = np.random.default_rng(0).standard_normal((pairs.valid.shape[1], mean.shape[-1]))
        return mean + self.scale * deviation * per_pair(noise, pairs, like=mean)


def per_pair(draws: np.ndarray, pairs: Pairs, like: Tensor) -> Tensor:
    """Give an episode's nth valid pair the nth row of `draws`, so that padding changes nothing."""
    return torch.from_numpy(draws).to(like)[pairs.valid.cumsum(1) - 1]

"""Data sets whose items are whole batches, each a pure function of its number."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from rnnp.data.features import Features
from rnnp.data.sampler import EpisodeSampler, EpisodeSpec
from rnnp.data.store import ImageStore
from rnnp.episode import Episodes


class Batches(Dataset):
    """Gives batches by their number. `len` is one epoch, and later epochs use higher numbers."""

    def __len__(self) -> int:
        raise NotImplementedError


class EpisodeBatch(NamedTuple):
    episodes: Episodes
    support: Tensor  # [episodes, supports, ...]: images or features.
    query: Tensor  # [episodes, queries, ...]

    @property
    def target(self) -> Tensor:
        return self.episodes.target


class DrawnBatch(NamedTuple):
    """Episodes as row numbers. `first` and `ways` are plain, so reading them waits for no GPU."""

    episodes: Episodes
    first: int  # The first episode's number.
    ways: int

    @classmethod
    def of(cls, episodes: Episodes) -> Self:
        """Wrap episodes that are still on the CPU."""
        return cls(episodes, int(episodes.number[0]), int(episodes.target.max()) + 1)


class DrawnBatches(Batches):
    """Gives a test's episodes, up to `size` at once. If `padded`, their query counts may differ."""

    def __init__(
        self, features: Features, spec: EpisodeSpec, episodes: int, size: int, padded: bool = False
    ) -> None:
        self.sampler, self.episodes = _sampler(features, spec), episodes
        self.numbers = [
            group[start : start + size]
            for group in self.sampler.by_shape(episodes, padded=padded)
            for start in range(0, len(group), size)
        ]

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, number: int) -> DrawnBatch:
        return DrawnBatch.of(self.sampler.sample(self.numbers[number]))


class EpisodeBatches(Batches):
    """Gives training batches of `size` episodes, with their pixels or features, without end.

    `episodes` is the length of an epoch. A batch's episodes share their ways and query counts.
    """

    def __init__(
        self, split: ImageStore | Features, spec: EpisodeSpec, episodes: int, size: int
    ) -> None:
        self.sampler = _sampler(split, spec)
        self.split, self.episodes, self.size = split, episodes, size

    def __len__(self) -> int:
        return math.ceil(self.episodes / self.size)

    def __getitem__(self, number: int) -> EpisodeBatch:
        numbers = range(number * self.size, (number + 1) * self.size)
        drawn = self.sampler.sample(numbers, sized_as_first=True)
        return EpisodeBatch(drawn, self.split[drawn.support], self.split[drawn.query])


class InTurns(Batches):
    """Takes each batch from the next of several streams."""

    def __init__(self, streams: Sequence[EpisodeBatches]) -> None:
        self.streams = streams

    def __len__(self) -> int:
        return len(self.streams[0])

    def __getitem__(self, number: int) -> EpisodeBatch:
        return self.streams[number % len(self.streams)][number]


class ImageBatches(Batches):
    """Gives some rows of a store in order. A batch is (positions among those rows, images)."""

    def __init__(self, store: ImageStore, rows: Tensor, size: int) -> None:
        self.store, self.rows, self.size = store, rows, size

    def __len__(self) -> int:
        return math.ceil(len(self.rows) / self.size)

    def __getitem__(self, number: int) -> tuple[Tensor, Tensor]:
        positions = torch.arange(number * self.size, min((number + 1) * self.size, len(self.rows)))
        return positions, self.store[self.rows[positions]]


class EpisodeImages(ImageBatches):
    """Gives each image of the first `episodes` episodes once, so that it is embedded once.

    `groups` holds a batch of those episodes for each shape. Its rows are positions in these images.
    """

    def __init__(self, store: ImageStore, spec: EpisodeSpec, episodes: int, size: int) -> None:
        sampler = _sampler(store, spec)
        groups = [sampler.sample(numbers) for numbers in sampler.by_shape(episodes)]
        used = [part.flatten() for group in groups for part in (group.support, group.query)]
        super().__init__(store, torch.cat(used).unique(), size)
        position = partial(torch.searchsorted, self.rows)
        self.episodes = episodes
        self.groups = [
            DrawnBatch.of(
                group._replace(support=position(group.support), query=position(group.query))
            )
            for group in groups
        ]


class ShuffledBatches(Batches):
    """Gives batches of (images, labels), and passes over the store in a new order each epoch."""

    def __init__(self, store: ImageStore, size: int, seed: int) -> None:
        self.store, self.size, self.seed = store, min(size, len(store)), seed
        self._class_ends = torch.tensor(list(store.counts.values())).cumsum(0)
        self._pass = -1
        self._order = np.arange(len(store), dtype=np.int32)

    def __len__(self) -> int:
        return len(self.store) // self.size

    def __getitem__(self, number: int) -> tuple[Tensor, Tensor]:
        this_pass, position = divmod(number, len(self))
        if this_pass != self._pass:
            self._pass = this_pass
            self._order.sort()
            np.random.default_rng([self.seed, this_pass]).shuffle(self._order)
        rows = torch.from_numpy(self._order[position * self.size :][: self.size]).long()
        return self.store[rows], torch.bucketize(rows, self._class_ends, right=True)


def _sampler(split: ImageStore | Features, spec: EpisodeSpec) -> EpisodeSampler:
    known = (split.given_labels, split.values.numpy()) if isinstance(split, Features) else ()
    return EpisodeSampler(spec, split.classes, split.labels, *known)

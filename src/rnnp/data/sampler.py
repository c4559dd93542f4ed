"""Drawing episodes, as row numbers, from a split's labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import torch

from rnnp.data.corruption import CORRUPTIONS, Corruption
from rnnp.data.draws import Draws
from rnnp.episode import Episodes
from rnnp.errors import InputError, require_choice, require_count, require_share


@dataclass(frozen=True)
class EpisodeSpec:
    """With an episode's index, this decides the episode."""

    ways: int = 5
    shots: int = 5
    queries: int = 15  # Per class.
    noise: float = 0.0
    corruption: str = "permute"
    seed: int = 0

    def __post_init__(self) -> None:
        for name, minimum in ("ways", 2), ("shots", 1), ("queries", 1), ("seed", 0):
            require_count(name, getattr(self, name), minimum)
        if self.seed >= 2**32:
            raise InputError(f"seed={self.seed} is too large: use one below 2^32.")
        require_share("noise", self.noise, zero=True)
        require_choice("corruption", self.corruption, CORRUPTIONS)
        if self.corruption == "given" and self.noise:
            raise InputError("corruption=given takes its noise from the data: leave noise out.")
        self.noise_model()

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "EpisodeSpec":
        return cls(**{field.name: config[field.name] for field in fields(cls)})

    def noise_model(self) -> Corruption:
        kind = CORRUPTIONS[self.corruption] if self.noise else Corruption
        return kind(self.ways, self.shots, self.noise)


class EpisodeSampler:
    """Episode `i` is a pure function of the spec and `i`.

    Each of its classes has its images in a random order: the queries come first, then the
    supports, then the spares that noise may use. So the queries don't change with the noise or
    the shots, and no image is used twice.
    """

    def __init__(
        self,
        spec: EpisodeSpec,
        classes: Sequence[str],
        labels: np.ndarray,
        given_labels: np.ndarray | None = None,
    ) -> None:
        self.spec = spec
        self._noise = spec.noise_model()
        self._classes = classes
        self._labels = labels
        self._members = _Members(labels, len(classes))
        self._require_enough()
        self._given_members = None
        if spec.corruption == "given":
            if given_labels is None:
                raise InputError(
                    "corruption=given needs real noisy labels: use data=features with a file "
                    "that has a `given_labels` array."
                )
            self._given_members = _Members(given_labels, len(classes))
            self._require_given(self._given_members.sizes, np.arange(len(classes)))

    def sample(self, indices: Sequence[int]) -> Episodes:
        ways, queries = self.spec.ways, self.spec.queries
        index = np.asarray(indices)
        draws = Draws(self.spec.seed, index)
        classes = draws.permutation("classes", len(self._classes))
        slots = self._noise.apply(draws, len(self._classes))

        used = classes[:, : max(ways, slots.source.max() + 1)]
        ranks = draws.distinct("images", self._members.sizes[used], queries + slots.rank.max() + 1)
        episode = np.arange(len(index))[:, None, None]
        query = self._members.rows(used[:, :ways, None], ranks[:, :ways, :queries])
        if self._given_members is None:
            support = self._members.rows(
                used[episode, slots.source], ranks[episode, slots.source, queries + slots.rank]
            )
        else:
            support = self._draw_by_given_label(self._given_members, draws, used, query)

        # Position must give nothing away: supports go by label and within it at random, and
        # queries wholly at random.
        support, given, query = (a.reshape(len(index), -1) for a in (support, slots.given, query))
        order = (given + draws.uniform("order", given.shape[1])).argsort(-1)
        support, given = (np.take_along_axis(array, order, -1) for array in (support, given))
        order = draws.permutation("query order", query.shape[1])
        query, target = np.take_along_axis(query, order, -1), order // queries
        truth = np.take_along_axis(classes.argsort(-1), self._labels[support], -1)
        truth[truth >= ways] = -1
        arrays = index, support, given, truth, query, target
        return Episodes(*(torch.from_numpy(array.astype(np.int64)) for array in arrays))

    def _draw_by_given_label(
        self, members: "_Members", draws: Draws, classes: np.ndarray, query: np.ndarray
    ) -> np.ndarray:
        """[episodes, ways, shots] rows that carry each class's label and are not queries."""
        sizes = members.sizes[classes]
        count = min(sizes.max(), self.spec.shots + query[0].size)
        valid = np.arange(count) < sizes[..., None]
        rows = members.rows(classes[..., None], draws.distinct("given", sizes, count) * valid)
        offset = np.arange(len(draws))[:, None, None] * len(self._labels)
        free = valid & ~np.isin(rows + offset, query + offset)
        self._require_given(free.sum(-1).ravel(), classes.ravel())
        first_free = (~free).argsort(axis=-1, kind="stable")[..., : self.spec.shots]
        return np.take_along_axis(rows, first_free, -1)

    def _require_enough(self) -> None:
        spec, sizes = self.spec, self._members.sizes
        needed = spec.ways + self._noise.spare_classes
        if len(sizes) < needed:
            outliers = " with outliers" if self._noise.spare_classes else ""
            raise InputError(
                f"ways={spec.ways}{outliers} needs {needed} classes, and the data has "
                f"{len(sizes)}: lower ways or add classes."
            )
        spare = self._noise.spare_images
        needed = spec.shots + spec.queries + spare
        if sizes.min() < needed:
            spares = f" + {spare} spare for {spec.corruption} noise" if spare else ""
            smallest = self._classes[int(sizes.argmin())]
            raise InputError(
                f"Class '{smallest}' has {sizes.min()} images, and an episode "
                f"needs {needed} ({spec.shots} shots + {spec.queries} queries{spares}): "
                "lower shots or queries, or add images."
            )

    def _require_given(self, counts: np.ndarray, classes: np.ndarray) -> None:
        if counts.min() < self.spec.shots:
            raise InputError(
                f"Only {counts.min()} images labelled '{self._classes[classes[counts.argmin()]]}' "
                f"are free to be supports, and shots={self.spec.shots}: lower shots or queries."
            )


class _Members:
    """The rows of each class."""

    def __init__(self, labels: np.ndarray, classes: int) -> None:
        self.sizes = np.bincount(labels, minlength=classes)
        self._starts = self.sizes.cumsum() - self.sizes
        self._sorted = labels.argsort(kind="stable").astype(np.int32)

    def rows(self, classes: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        return self._sorted[self._starts[classes] + ranks]

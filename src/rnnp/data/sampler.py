"""Drawing episodes, as row numbers, from a split's labels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from rnnp.data.corruption import CORRUPTIONS, Corruption, Slots
from rnnp.data.draws import Draws
from rnnp.data.features import Features
from rnnp.episode import Episodes, Tester
from rnnp.errors import InputError, require_choice
from rnnp.results import SIZES, require_episode_settings, size_range
from rnnp.util.fingerprint import fingerprint

EPISODES_SIZED_AT_ONCE = 4096


def _ends(key: str) -> tuple[Any, Any]:
    """Make the properties that give the fewest and the most of a size such as `shots`."""
    return (
        property(lambda spec: size_range(key, getattr(spec, key))[0]),
        property(lambda spec: size_range(key, getattr(spec, key))[1]),
    )


@dataclass(frozen=True)
class EpisodeSpec:
    """The settings that, with the data and an episode's number, decide that episode.

    Each size is a number or a range, such as "1-10". From a range, each episode draws its `ways`,
    and each of its classes draws its `shots` and its `queries`.
    """

    ways: int | str = 5
    shots: int | str = 5
    queries: int | str = 15  # For each class.
    noise: float = 0.0
    # A built-in's name, or a `Corruption` class. `functools.partial` gives it its settings.
    corruption: str | Callable[..., Corruption] = "permute"
    seed: int = 0

    def __post_init__(self) -> None:
        require_episode_settings(self.ways, self.shots, self.queries, self.noise, self.seed)
        for key in SIZES:
            fewest, most = size_range(key, getattr(self, key))
            object.__setattr__(self, key, most if fewest == most else f"{fewest}-{most}")
        for ways in {self.fewest_ways, self.most_ways}:
            self.noise_model(ways)

    fewest_ways, most_ways = _ends("ways")
    fewest_shots, most_shots = _ends("shots")
    fewest_queries, most_queries = _ends("queries")

    def check_tester(self, tester: Tester) -> None:
        """Let a tester refuse these episodes, at the fewest ways and at the most."""
        for ways in sorted({self.fewest_ways, self.most_ways}):
            tester.check(ways, self.most_shots)

    def noise_model(self, ways: int | None = None) -> Corruption:
        """Build the noise model for episodes with this many ways, by default the most."""
        kind = self.corruption
        if not callable(kind):
            require_choice("corruption", kind, CORRUPTIONS)
            kind = CORRUPTIONS[kind]
        return kind(ways=ways or self.most_ways, shots=self.most_shots, noise=self.noise)

    def fingerprint(self, episodes: int, features: Features) -> str:
        """Return a hash that is equal for two jobs only if they draw the same episodes."""
        model = self.noise_model()
        given = features.given_labels if model.reads_given_labels else None
        # Without noise, every noise model gives the same episodes.
        settings = vars(self) | {"corruption": model.identity if self.noise else "permute"}
        if self.noise and model.reads_features:
            settings["features"] = fingerprint(features.values.numpy())
        settings["noise"] = float(self.noise)
        return fingerprint(settings, episodes, features.labels.astype("int64"), given)


class EpisodeSampler:
    """Draws episodes. Episode `i` is a pure function of the spec and `i`.

    Each of its classes has its images in a random order: the queries come first, then the
    supports, then the spares that noise may use. So the queries don't change with the noise or
    the shots, and no image is used twice. With a range of shots or queries, an episode is drawn
    with the most, and each class then keeps some.

    Episodes that are drawn together must have the same number of ways. Their supports and their
    queries are padded to the longest.
    """

    def __init__(
        self,
        spec: EpisodeSpec,
        classes: Sequence[str],
        labels: np.ndarray,
        given_labels: np.ndarray | None = None,
        features: np.ndarray | None = None,
    ) -> None:
        self.spec = spec
        self._classes = classes
        self._labels = labels
        self._members = _Members(labels, len(classes))
        self._noises = {}  # The noise model for each number of ways.
        for ways in range(spec.most_ways, spec.fewest_ways - 1, -1):
            noise = spec.noise_model(ways)
            if not (spec.noise or noise.reads_given_labels):
                noise = Corruption(ways, spec.most_shots, 0)
            self._require_enough(noise)
            self._noises[ways] = noise
        self._given_members = None
        if noise.reads_given_labels:
            if given_labels is None:
                raise InputError(
                    "corruption=given needs real noisy labels: use data=features with a file "
                    "that has a `given_labels` array."
                )
            self._given_members = _Members(given_labels, len(classes))
            self._require_given(self._given_members.sizes, np.arange(len(classes)))
        if noise.reads_features:
            if features is None:
                raise InputError("This corruption reads features: give the sampler some.")
            # Copy them, because PyTorch frees a tensor's memory when it shares it with other ranks.
            self._features = features.copy()
            self._means = np.stack(
                [features[labels == own].mean(0, np.float64) for own in range(len(classes))]
            )

    def by_shape(self, episodes: int, *, padded: bool = False) -> Sequence[Sequence[int]]:
        """Group the numbers below `episodes` by their ways and their number of queries.

        If queries may be `padded`, group by the ways alone, and sort each group by its queries.
        """
        if not (isinstance(self.spec.ways, str) or isinstance(self.spec.queries, str)):
            return [range(episodes)]
        pieces = np.array_split(np.arange(episodes), episodes // EPISODES_SIZED_AT_ONCE + 1)
        ways, queries = np.hstack(
            [(np.count_nonzero(own, -1), own.sum(-1)) for own in map(self._query_counts, pieces)]
        )
        order = np.lexsort([queries, ways])
        is_new = np.diff(ways[order]) != 0
        if not padded:
            is_new |= np.diff(queries[order]) != 0
        return [group.tolist() for group in np.split(order, np.flatnonzero(is_new) + 1)]

    def sample(self, indices: Sequence[int], *, sized_as_first: bool = False) -> Episodes:
        """Draw the episodes with these numbers, which must be in one group of `by_shape`.

        With `sized_as_first`, any numbers will do: all take the first's ways and query counts.
        """
        index = np.asarray(indices)
        counts = self._query_counts(np.full_like(index, index[0]) if sized_as_first else index)
        if np.ptp(np.count_nonzero(counts, -1)):
            raise ValueError("These episodes differ in shape: group them with `by_shape`.")
        ways, queries = int(np.count_nonzero(counts[0])), self.spec.most_queries
        noise, draws = self._noises[ways], Draws(self.spec.seed, index)
        classes = draws.permutation("classes", len(self._classes))
        slots = noise.apply(draws, len(self._classes))
        self._require_sound(noise, slots, len(index))

        # Noise may take images from classes beyond the episode's own, so those are `used` too.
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
        if noise.reads_features:
            given = noise.relabel(draws, self._features[support], self._means[used[:, :ways]])
            slots = replace(slots, given=given)
            self._require_sound(noise, slots, len(index))

        # A position must not give the truth away. So supports are sorted by their given label
        # and shuffled within it, and queries are shuffled wholly.
        support, given, query = (a.reshape(len(index), -1) for a in (support, slots.given, query))
        places = given + draws.uniform("order", given.shape[1])
        sizes = self._sizes(draws, "shots", ways)
        supports = sizes.sum(-1, keepdims=True)
        if supports.min() < given.shape[1]:  # Sort the supports that a range of shots drops last.
            places[~noise.kept(draws, slots, sizes).reshape(given.shape)] += ways
        order = places.argsort(-1)[:, : supports.max()]
        support, given = (np.take_along_axis(array, order, -1) for array in (support, given))
        order = draws.permutation("query order", query.shape[1])
        if counts[:, :ways].min() < queries:  # Keep each class's count of queries, and pad with -1.
            is_kept = order % queries < np.take_along_axis(counts, order // queries, -1)
            kept, totals = order[is_kept], counts.sum(-1, keepdims=True)
            order = np.full((len(index), totals.max()), -1)
            order[np.arange(totals.max()) < totals] = kept
        target = order // queries  # This is -1 for padding.
        query = np.take_along_axis(query, np.where(order < 0, order[:, :1], order), -1)
        truth = np.take_along_axis(classes.argsort(-1), self._labels[support], -1)
        truth[truth >= ways] = -1
        is_padding = np.arange(given.shape[1]) >= supports
        given[is_padding] = truth[is_padding] = -1
        support = np.where(is_padding, support[:, :1], support)  # Padding shows no new image.
        arrays = index, support, given, truth, query, target
        return Episodes(*(torch.from_numpy(array.astype(np.int64)) for array in arrays))

    def _query_counts(self, numbers: np.ndarray) -> np.ndarray:
        """Draw each class's number of queries, [episodes, most ways]. An unused way gets 0."""
        draws, most = Draws(self.spec.seed, numbers), self.spec.most_ways
        is_used = np.arange(most) < self._sizes(draws, "ways", 1)
        return is_used * self._sizes(draws, "queries", most)

    def _sizes(self, draws: Draws, key: str, count: int) -> np.ndarray:
        """Draw [episodes, count] numbers evenly from the range that the spec has for `key`."""
        fewest, most = size_range(key, getattr(self.spec, key))
        if fewest == most:
            return np.full((len(draws), count), most)
        return fewest + draws.integers(key, most - fewest + 1, count)

    def _draw_by_given_label(
        self, members: "_Members", draws: Draws, classes: np.ndarray, query: np.ndarray
    ) -> np.ndarray:
        """Draw [episodes, ways, shots] rows that carry each class's label and are not queries."""
        sizes = members.sizes[classes]
        count = min(sizes.max(), self.spec.most_shots + query[0].size)
        valid = np.arange(count) < sizes[..., None]
        rows = members.rows(classes[..., None], draws.distinct("given", sizes, count) * valid)
        offset = np.arange(len(draws))[:, None, None] * len(self._labels)
        free = valid & ~np.isin(rows + offset, query + offset)
        self._require_given(free.sum(-1).ravel(), classes.ravel())
        first_free = (~free).argsort(axis=-1, kind="stable")[..., : self.spec.most_shots]
        return np.take_along_axis(rows, first_free, -1)

    def _require_sound(self, noise: Corruption, slots: Slots, episodes: int) -> None:
        """Refuse a noise model's invalid slots, which would silently pick the wrong images."""
        ways, shots = noise.ways, noise.shots
        limits = {"source": len(self._classes), "rank": shots + noise.spare_images, "given": ways}
        for name, limit in limits.items():
            values = getattr(slots, name)
            fits = values.shape == (episodes, ways, shots) and values.dtype.kind == "i"
            if not (fits and values.min() >= 0 and values.max() < limit):
                raise InputError(
                    f"{type(noise).__name__} gave an invalid `{name}`: it must hold whole "
                    f"numbers from 0 to {limit - 1}, of shape [episodes, ways, shots]."
                )
        ordered = np.sort(slots.given.reshape(episodes, -1))
        if not noise.uneven and (ordered != np.arange(ways).repeat(shots)).any():
            raise InputError(
                f"{type(noise).__name__} gave the labels different counts: "
                "set `uneven = True` in its class."
            )

    def _require_enough(self, noise: Corruption) -> None:
        spec, sizes = self.spec, self._members.sizes
        needed = noise.ways + noise.spare_classes
        if len(sizes) < needed:
            outliers = " with outliers" if noise.spare_classes else ""
            raise InputError(
                f"ways={spec.ways}{outliers} needs {needed} classes, and the data has "
                f"{len(sizes)}: lower ways or add classes."
            )
        spare = noise.spare_images
        needed = spec.most_shots + spec.most_queries + spare
        if sizes.min() < needed:
            spares = f" + {spare} spare for the noise" if spare else ""
            smallest = self._classes[int(sizes.argmin())]
            raise InputError(
                f"Class '{smallest}' has {sizes.min()} images, and an episode "
                f"needs {needed} ({spec.most_shots} shots + {spec.most_queries} queries{spares}): "
                "lower shots or queries, or add images."
            )

    def _require_given(self, counts: np.ndarray, classes: np.ndarray) -> None:
        if counts.min() < self.spec.most_shots:
            raise InputError(
                f"Only {counts.min()} images labelled '{self._classes[classes[counts.argmin()]]}' "
                f"are free to be supports, and shots={self.spec.shots}: lower shots or queries."
            )


class _Members:
    """Looks up the rows of each class's images."""

    def __init__(self, labels: np.ndarray, classes: int) -> None:
        self.sizes = np.bincount(labels + 1, minlength=classes + 1)[1:]  # This skips the label -1.
        self._starts = len(labels) - self.sizes[::-1].cumsum()[::-1]
        self._sorted = labels.argsort(kind="stable").astype(np.int32)

    def rows(self, classes: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        return self._sorted[self._starts[classes] + ranks]

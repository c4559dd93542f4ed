"""The examples that a classifier learns from: their features and records, without their photos."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from rnnp.labels.record import Record, merge
from rnnp.photos.bursts import capture_times, find_groups, thumbnails_of
from rnnp.photos.embedding.embed import Embedded
from rnnp.photos.recognition import (
    UNKNOWN,
    Traces,
    find_by_features,
    find_related,
    find_rounded,
    hashes_of,
)
from rnnp.photos.thumbnails import SKETCH_BYTES


@dataclass(frozen=True)
class ExampleSet:
    """Arrays with a row for each photo.

    By its record, a row is an example of a class, a stranger, part of the unlabelled pile, or
    dropped. Nothing is learned from a dropped one.
    """

    features: np.ndarray  # [examples, dim]
    records: np.ndarray  # [examples] of `Record`
    groups: np.ndarray  # [examples]: a number that copies, or the frames of a burst, share.
    # By these three, a model knows a photo when it meets it again: see recognition.py.
    hashes: np.ndarray
    sketches: np.ndarray
    times: np.ndarray

    @classmethod
    def of_features(cls, features: np.ndarray, records: Iterable[Record]) -> Self:
        """Examples of any kind, each in a group of its own."""
        count = len(features)
        return cls(
            features,
            _as_array(records),
            groups=np.arange(count),
            hashes=np.full(count, UNKNOWN, np.int64),
            sketches=np.zeros((count, SKETCH_BYTES), np.uint8),
            times=np.full(count, np.nan),
        )

    @classmethod
    def of_photos(cls, photos: Sequence[Embedded], records: Sequence[Record]) -> Self:
        """Photos that were embedded with their previews, with the labelled ones grouped."""
        thumbnails = thumbnails_of(photos)
        kept = [row for row, record in enumerate(records) if record.label]
        groups = len(photos) + np.arange(len(photos))
        groups[kept] = find_groups(
            [photos[row] for row in kept],
            [records[row].label for row in kept],
            [thumbnails[row] for row in kept],
        )
        features = np.stack([photo.features for photo in photos])
        sketches = np.stack([thumbnail.sketch() for thumbnail in thumbnails])
        traces = hashes_of(photos), sketches, capture_times(photos)
        return cls(features, _as_array(records), groups, *traces)

    def __len__(self) -> int:
        return len(self.records)

    def __add__(self, other: Self) -> Self:
        pairs = ((getattr(self, f.name), getattr(other, f.name)) for f in fields(self))
        return type(self)(*map(np.concatenate, pairs))

    @cached_property
    def labels(self) -> np.ndarray:
        return np.array([record.label for record in self.records], object)

    @cached_property
    def checked(self) -> np.ndarray:
        return np.array([record.checked for record in self.records], bool)

    @cached_property
    def dropped(self) -> np.ndarray:
        return np.array([record.dropped for record in self.records], bool)

    @cached_property
    def is_decided(self) -> np.ndarray:
        return np.array([record.is_decided for record in self.records], bool)

    @cached_property
    def has_class(self) -> np.ndarray:
        return np.array([record.has_class for record in self.records], bool)

    @cached_property
    def is_unlabelled(self) -> np.ndarray:
        return np.array([record.is_unlabelled for record in self.records], bool)

    @cached_property
    def is_kept_out(self) -> np.ndarray:
        """The dropped photos, but for those that were only spare copies of a photo that stays."""
        return self.dropped & ~np.isin(self.hashes, self.hashes[~self.dropped])

    def where(self, rows: np.ndarray) -> Self:
        """The examples that a mask, or an array of row numbers, picks."""
        if np.array_equal(np.arange(len(self))[rows], np.arange(len(self))):
            return self  # A copy of a large set's features would take gigabytes.
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def with_records(self, records: Iterable[Record]) -> Self:
        """The same examples with other labels, such as after a person's answer."""
        return replace(self, records=_as_array(records))

    def find_same(self, features: np.ndarray, hashes: np.ndarray) -> np.ndarray:
        """[photos]: the row of an example that is that very photo, or -1.

        If the photo is here twice, the row that says the most about it is preferred.
        """
        rows = np.array([self._rows_by_hash.get(value, -1) for value in hashes.tolist()], int)
        # Features decide only where one of the two hashes is unknown.
        for is_asked, may_be in (
            (hashes == UNKNOWN, np.ones(len(self), bool)),
            ((hashes != UNKNOWN) & (rows < 0), self.hashes == UNKNOWN),
        ):
            if is_asked.any() and may_be.any():
                known = self._ordered_features
                found = find_by_features(features[is_asked], known, may_be[self._order])
                rows[is_asked] = np.append(self._order, -1)[found]
        return rows

    def hashes_as_known(self, features: np.ndarray, hashes: np.ndarray) -> np.ndarray:
        """The hashes of a feature file's rows, with an example's own for a rounded copy of it."""
        new, hashes = np.flatnonzero(~np.isin(hashes, self.hashes)), hashes.copy()
        found = find_rounded(features[new], self._traces, self.hashes, self.dropped)
        hashes[new[found >= 0]] = self.hashes[found[found >= 0]]
        return hashes

    def find_related(self, others: Self) -> np.ndarray:
        """[others]: for each, the row of a classmate that is its copy or in its burst, or -1."""
        rows, our_rows, their_rows = np.full(len(others), -1), self._by_label(), others._by_label()
        for label in our_rows.keys() & their_rows.keys() - {""}:
            ours, theirs = np.array(our_rows[label]), np.array(their_rows[label])
            known = self._traces.take(ours)
            found = find_related(others._traces.take(theirs), known, self.groups[ours])
            rows[theirs] = np.append(ours, -1)[found]
        return rows

    def updated(self, newer: Self) -> Self:
        """`newer`'s rows, in their order, and then those of these examples that it lacks.

        The records of a photo that is in both are merged as those of any two sources are.
        """
        ancestors = self.find_same(newer.features, newer.hashes)
        again = np.flatnonzero(ancestors >= 0)
        identities = self._identities()
        rest = self.where(~np.isin(identities, identities[ancestors[again]]))
        both = newer + replace(rest, groups=rest.groups + newer.groups.max() + 1)

        older = {int(row): self.records[ancestors[row]] for row in again}
        older |= dict(enumerate(rest.records, len(newer)))
        records = merge(older, dict(enumerate(newer.records)))
        both = both.with_records(records[row] for row in range(len(both)))

        # The old photos stay linked to a member of their group that came again. A new copy, or a
        # new frame of their burst, joins them too.
        heirs = {self.groups[ancestors[row]]: row for row in again}
        links = [(heirs[g], row) for row, g in enumerate(rest.groups, len(newer)) if g in heirs]
        fresh, old = np.flatnonzero(ancestors < 0), np.arange(len(newer), len(both))
        arrivals = newer.with_records(both.records[: len(newer)]).where(fresh)
        relatives = rest.with_records(both.records[old]).find_related(arrivals)
        links += zip(fresh[relatives >= 0], old[relatives[relatives >= 0]], strict=True)
        linked = DisjointSet(both.groups)
        for first, second in links:
            if both.records[first].label == both.records[second].label:
                linked.merge(both.groups[first], both.groups[second])
        return replace(both, groups=np.array([linked[group] for group in both.groups]))

    def _identities(self) -> np.ndarray:
        """[examples]: a number that only the rows of one and the same photo share."""
        identities = self.hashes.copy()
        if (is_unknown := self.hashes == UNKNOWN).any():
            by_features = np.unique(self.features[is_unknown], axis=0, return_inverse=True)[1]
            identities[is_unknown] = by_features.ravel()
        return identities

    def _by_label(self) -> dict[str, list[int]]:
        rows = defaultdict(list)
        for row, label in enumerate(self.labels):
            rows[label].append(row)
        return rows

    @cached_property
    def _order(self) -> np.ndarray:
        """The rows, with those that say the most about their photos last."""
        return np.lexsort((~self.is_unlabelled, self.is_decided))

    @cached_property
    def _ordered_features(self) -> np.ndarray:
        return self.where(self._order).features

    @cached_property
    def _rows_by_hash(self) -> dict[int, int]:
        pairs = zip(self.hashes[self._order].tolist(), self._order.tolist(), strict=True)
        return {value: row for value, row in pairs if value != UNKNOWN}

    @property
    def _traces(self) -> Traces:
        return Traces(self.features, self.sketches, self.times)


def _as_array(records: Iterable[Record]) -> np.ndarray:
    return np.fromiter(records, object)

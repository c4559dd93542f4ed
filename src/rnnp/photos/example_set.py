"""The examples that a classifier learns from: their features and records, without their photos."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from rnnp.estimator.copies import are_equal_by_chance
from rnnp.labels.record import Record, merge
from rnnp.nets.samples import count_earlier
from rnnp.photos.bursts import capture_times, find_groups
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
from rnnp.util.neighbours import components


def _of_each_record(name: str, dtype: type = bool) -> cached_property[np.ndarray]:
    """Make a property that holds this attribute of each example's record, as an array."""
    return cached_property(lambda self: np.array([getattr(r, name) for r in self.records], dtype))


@dataclass(frozen=True)
class ExampleSet(Traces):
    """The traces of some photos, and what is known of each one's label.

    By its record, a row is an example of a class, a stranger, part of the unlabelled pile, or
    dropped. Nothing is learned from a dropped one.
    """

    records: np.ndarray  # [examples] of `Record`

    labels = _of_each_record("label", object)
    checked = _of_each_record("checked")
    dropped = _of_each_record("dropped")
    is_decided = _of_each_record("is_decided")
    has_class = _of_each_record("has_class")
    is_unlabelled = _of_each_record("is_unlabelled")

    @classmethod
    def of_features(cls, features: np.ndarray, records: Iterable[Record]) -> Self:
        """Make a set of examples with no other traces, each in a group of its own."""
        count = len(features)
        return cls(
            features,
            groups=np.arange(count),
            hashes=np.full(count, UNKNOWN, np.int64),
            sketches=np.zeros((count, SKETCH_BYTES), np.uint8),
            times=np.full(count, np.nan),
            records=np.fromiter(records, object),
        )

    @classmethod
    def of_photos(cls, photos: Sequence[Embedded], records: Sequence[Record]) -> Self:
        """Make a set of photos that have previews, and find the groups among the labelled ones."""
        kept = [row for row, record in enumerate(records) if record.label]
        groups = len(photos) + np.arange(len(photos))
        groups[kept] = find_groups([photos[n] for n in kept], [records[n].label for n in kept])
        features = np.stack([photo.features for photo in photos])
        sketches = np.stack([photo.thumbnail.sketch() for photo in photos])
        traces = hashes_of(photos), sketches, capture_times(photos)
        return cls(features, groups, *traces, np.fromiter(records, object))

    @cached_property
    def classes(self) -> list[str]:
        return sorted({*self.labels[self.has_class]})

    @cached_property
    def is_kept_out(self) -> np.ndarray:
        """A mask of the dropped photos, without those that are copies of a photo that stays."""
        return self.dropped & ~np.isin(self.hashes, self.hashes[~self.dropped])

    def with_records(self, records: Iterable[Record]) -> Self:
        """Return the same examples with other labels, such as after a person's answer."""
        return replace(self, records=np.fromiter(records, object))

    def find_same(self, features: np.ndarray, hashes: np.ndarray) -> np.ndarray:
        """Return, for each photo, the row of an example that is that very photo, or -1.

        If the photo is here twice, a decided row wins, and then a labelled one.
        """
        rows = np.array([self._rows_by_hash.get(value, -1) for value in hashes.tolist()], int)
        # Features decide only where one of the two hashes is unknown.
        if len(self) and (UNKNOWN in hashes or UNKNOWN in self.hashes):
            asked = np.flatnonzero(rows < 0)
            found = find_by_features(features[asked], self.where(self._order))
            found = np.append(self._order, -1)[found]
            lacks_a_hash = (hashes[asked] == UNKNOWN) | (self.hashes[found] == UNKNOWN)
            rows[asked] = np.where(lacks_a_hash, found, -1)
        return rows

    def hashes_as_known(self, features: np.ndarray, hashes: np.ndarray) -> np.ndarray:
        """Return the hashes of a feature file's rows. An example's rounded copy takes its hash."""
        new, hashes = np.flatnonzero(~np.isin(hashes, self.hashes)), hashes.copy()
        found = find_rounded(features[new], self, self.dropped)
        hashes[new[found >= 0]] = self.hashes[found[found >= 0]]
        return hashes

    def find_related(self, others: Self) -> np.ndarray:
        """Return, for each of the others, a classmate that is its copy or burst mate, or -1."""
        rows, our_rows, their_rows = np.full(len(others), -1), self._by_label(), others._by_label()
        for label in our_rows.keys() & their_rows.keys() - {""}:
            ours, theirs = np.array(our_rows[label]), np.array(their_rows[label])
            rows[theirs] = np.append(ours, -1)[find_related(others.where(theirs), self.where(ours))]
        return rows

    def updated(self, newer: Self) -> Self:
        """Return `newer`'s rows, in their order, and then those of these examples that it lacks.

        The records of a photo that is in both are merged as those of any two sources are.
        """
        ancestors = self.find_same(newer.features, newer.hashes)
        again = np.flatnonzero(ancestors >= 0)
        rest = self.where(~self._are_replaced(ancestors[again]))
        older = {int(row): self.records[ancestors[row]] for row in again}
        older |= dict(enumerate(rest.records, len(newer)))
        records = merge(older, dict(enumerate(newer.records)))
        both = (newer + rest).with_records(records[row] for row in range(len(records)))

        # The old photos stay linked to a member of their group that came again. A new copy, or a
        # new frame of their burst, joins them too.
        heirs = {self.groups[ancestors[row]]: row for row in again}
        links = [(heirs[g], row) for row, g in enumerate(rest.groups, len(newer)) if g in heirs]
        fresh, old = np.flatnonzero(ancestors < 0), np.arange(len(newer), len(both))
        arrivals = newer.with_records(both.records[: len(newer)]).where(fresh)
        relatives = rest.with_records(both.records[old]).find_related(arrivals)
        links += zip(fresh[relatives >= 0], old[relatives[relatives >= 0]], strict=True)
        groups, labels = both.groups, both.labels
        joined = [(groups[a], groups[b]) for a, b in links if labels[a] == labels[b]]
        return replace(both, groups=components(groups.max() + 1, joined)[groups])

    def _are_replaced(self, found: np.ndarray) -> np.ndarray:
        """Mark the rows that were found again, with their copies. Rows equal by chance are none."""
        _, firsts, numbers = np.unique(self.identities, True, True)
        counts = np.bincount(numbers[found], minlength=len(firsts))[numbers]
        if are_equal_by_chance(self.features[firsts]):
            return count_earlier(numbers) < counts
        return counts > 0

    def _by_label(self) -> dict[str, list[int]]:
        rows = defaultdict(list)
        for row, label in enumerate(self.labels):
            rows[label].append(row)
        return rows

    @cached_property
    def _order(self) -> np.ndarray:
        """The row numbers in order: first the pile, then labelled rows, and decided ones last."""
        return np.lexsort((~self.is_unlabelled, self.is_decided))

    @cached_property
    def _rows_by_hash(self) -> dict[int, int]:
        pairs = zip(self.hashes[self._order].tolist(), self._order.tolist(), strict=True)
        return {value: row for value, row in pairs if value != UNKNOWN}

"""Finding the photos that show one thing: copies of a photo, and the frames of a burst.

No fixed threshold finds them. Two steel plates, or two visits to one camera trap, can be more alike
than two frames of a bird. So each pair is judged against what is usual among its classmates.

Wrongly joining two photos can cost accuracy, while missing a link only leaves things as they were.
So where one view occurs under several labels, as before a fixed camera or on an inspection bench,
looking alike is no evidence: a scratch may be all that makes another photo, and another class.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from sklearn.preprocessing import normalize
from sklearn.utils import gen_batches

from rnnp.estimator.copies import are_equal_by_chance, first_copies
from rnnp.estimator.guessed_groups import guessed_groups
from rnnp.labels.record import Record
from rnnp.photos.embedding.embed import Embedded
from rnnp.photos.embedding.feature_rows import FeatureRow
from rnnp.photos.thumbnails import turned, turned_matches
from rnnp.util.neighbours import components, nearest_pairs

NEIGHBOURS = 8  # Each photo is compared with so many others. A longer burst forms a chain.
FEWEST_FOR_A_NORM = 12  # A smaller class may be all one burst, and takes the norm of all classes.
AT_ONCE, ANOTHER_OCCASION = 2, 60  # The seconds between frames of a burst, and between two visits.
MOST_IN_A_SECOND = 30  # If more photos share one time, their camera's clock never ran.

# The thresholds below were chosen on photos of waste, bears and camera traps, and frames of video.
# A *match* is the correlation of two photos' detail, and a *gap* is 1 minus the cosine of their
# features. Both are measured against their class's `_Norm`. A *difference* or a *tint* is in levels
# of grey, and a *lead* is a match less a gap.
COPY_MATCH, COPY_DIFFERENCE = 0.88, 30
RE_ENCODED = 6  # The most that `Thumbnail.unexplained_difference` finds in a re-encoding.
FRAME_GAP, FRAME_LEAD, FRAME_TINT = 0.5, 0.5, 15
TIMED_GAP, TIMED_MATCH = 0.3, 0.5
SAME_VIEW = 0.6  # Two photos show one view from this correlation on, whatever their class.
NEW_SUBJECT = 60  # Before a fixed camera, this much difference means another subject.

Pair = tuple[int, int]


def find_groups(photos: Sequence[Embedded], labels: Sequence[str]) -> np.ndarray:
    """Give each photo a number, from 0, that its copies and the frames of its burst share.

    Photos under different labels are joined only if one is surely a re-encoding of the other.
    """
    originals: dict[bytes, int] = {}
    links = [(row, originals.setdefault(photo.pixels, row)) for row, photo in enumerate(photos)]
    if len(rows := [*originals.values()]) > 1:
        distinct = _Photos([photos[row] for row in rows], [labels[row] for row in rows])
        links += [(rows[first], rows[second]) for first, second in distinct.links()]
    return components(len(photos), links)


def groups_of(
    features: np.ndarray, rows: Sequence[FeatureRow], records: Sequence[Record]
) -> np.ndarray:
    """Number the groups of a feature file's labelled rows: copies, and classmates in its `groups`.

    A group such as a speaker may span classes. It is split, since that is no sign of a wrong label.
    Copies under two labels leave their groups, so that they cast no doubt on the other members.
    Rows that the file gives no group also join their near-copies.
    """
    first_copy = first_copies(features).tolist()
    if are_equal_by_chance(features[np.unique(first_copy)]):
        first_copy = [*range(len(rows))]
    labelled = [row for row, record in enumerate(records) if record.label]
    labels = Counter(first for first, _ in {(first_copy[n], records[n].label) for n in labelled})
    keys: list[tuple[int, object]] = [(n, ("copy", first_copy[n])) for n in labelled]
    keys += [
        (n, ("given", rows[n].group, records[n].label))
        for n in labelled
        if rows[n].group and labels[first_copy[n]] == 1
    ]
    if free := [n for n in labelled if not rows[n].group]:
        classes = np.unique([records[n].label for n in free], return_inverse=True)[1]
        guesses = guessed_groups(features[free], classes).tolist()
        keys += [(n, ("guessed", group)) for n, group in zip(free, guesses, strict=True)]
    firsts: dict[object, int] = {}
    links = [(row, firsts.setdefault(key, row)) for row, key in keys]
    return components(len(rows), links)


def capture_times(photos: Sequence[Embedded]) -> np.ndarray:
    """Return when each photo was taken, in seconds, or NaN if that is unknown or implausible."""
    shared = Counter(photo.taken for photo in photos)
    return np.array(
        [p.taken if shared[p.taken] <= MOST_IN_A_SECOND else None for p in photos], float
    )


class _LookAlikes(NamedTuple):
    """The pairs of photos whose pixels look alike, sorted into three kinds."""

    views: list[Pair]  # They show the same view.
    copies: set[Pair]  # They are so near that they could be copies.
    turned: list[Pair]  # They could be copies after mirroring or turning one.


@dataclass(frozen=True)
class _Norm:
    """How alike two photos are that merely share a class.

    It is the lower quartile over the class's pairs, because some of those pairs are of one burst.
    """

    gap: float  # 1 - the cosine of their features.
    match: float  # The correlation of their detail.

    @classmethod
    def of(cls, likenesses: np.ndarray) -> Self:
        cosine, match = np.quantile(likenesses, 0.25, axis=0) if len(likenesses) else (0, 0)
        return cls(max(1 - cosine, 1e-6), np.clip(match, 0, 1 - 1e-6))

    def excess(self, match: float) -> float:
        """Rescale a match, so that the usual one is 0 and a perfect one is 1."""
        return (match - self.match) / (1 - self.match)


class _Photos:
    """Photos whose pixels all differ, and the tests that link them."""

    def __init__(self, photos: Sequence[Embedded], labels: Sequence[str]) -> None:
        self.labels, self.times = labels, capture_times(photos)
        self.thumbnails = [photo.thumbnail for photo in photos]
        self.features = normalize(np.stack([photo.features for photo in photos]), copy=False)
        self.classes = defaultdict(list)
        for row, label in enumerate(labels):
            self.classes[label].append(row)
        pairs = {label: self._likenesses(rows) for label, rows in self.classes.items()}
        of_all = _Norm.of(np.concatenate([*pairs.values()]))
        self.norms = {
            label: _Norm.of(pairs[label]) if len(rows) >= FEWEST_FOR_A_NORM else of_all
            for label, rows in self.classes.items()
        }

    def links(self) -> Iterator[Pair]:
        """Yield the pairs that are copies of one photo, or frames of one burst."""
        alike = self._look_alikes()
        classmates = [
            (rows[a], rows[b])
            for rows in self.classes.values()
            for a, b in nearest_pairs(self.features[rows], NEIGHBOURS).tolist()
        ]
        yield from self._timed_frames(classmates)
        frames = [pair for pair in classmates if self._look_like_frames(*pair)]
        on_backdrop = self._on_a_backdrop(alike, frames)
        yield from (pair for pair in frames if not on_backdrop[pair[0]])
        # On a backdrop, a photo that matches several others was probably shot again, not copied.
        matches = Counter(row for pair in alike.copies for row in pair)
        unsure = {row for row, count in matches.items() if on_backdrop[row] and count > 1}
        for a, b in sorted(alike.copies):
            if self.labels[a] != self.labels[b]:
                is_copy = not on_backdrop[a] and self._re_encoded(a, b)
            elif on_backdrop[a]:
                is_copy = unsure.isdisjoint((a, b)) and self._re_encoded(a, b)
            else:
                is_copy = True
            if is_copy:
                yield a, b
        for a, b in alike.turned:
            # Across labels the turn itself may be the class, as with arrows.
            if self.labels[a] == self.labels[b] and unsure.isdisjoint((a, b)):
                yield a, b

    def _look_alikes(self) -> _LookAlikes:
        outlines = np.stack([thumbnail.outline for thumbnail in self.thumbnails])
        at_any_turn = np.abs(outlines) + np.abs(outlines).swapaxes(1, 2)
        searches = [nearest_pairs(each, NEIGHBOURS) for each in (outlines, at_any_turn)]
        pairs = np.unique(np.concatenate(searches), axis=0)
        found = _LookAlikes([], set(), [])
        for batch in gen_batches(len(pairs), 1024):
            scores = turned_matches(*outlines[pairs[batch].T])
            is_near = scores.max(1) >= SAME_VIEW
            turns = scores.argmax(1)[is_near].tolist()
            for (a, b), turn in zip(pairs[batch][is_near].tolist(), turns, strict=True):
                if self._match(a, b) >= SAME_VIEW:
                    found.views.append((a, b))
                if self._could_be_copies(a, b):
                    found.copies.add((a, b))
                elif turn and self._could_be_copies(a, b, turn):
                    found.turned.append((a, b))
        return found

    def _on_a_backdrop(self, alike: _LookAlikes, frames: list[Pair]) -> np.ndarray:
        """Tell, for each photo, whether another photo under another label shows the same view.

        That is so if two such photos visibly differ, or if each label has the view several times.
        """
        views = components(len(self.labels), [*alike.views, *alike.copies, *frames])
        rivals = [(a, b) for a, b in alike.views if self.labels[a] != self.labels[b]]
        backdrops = [views[pair[0]] for pair in rivals if pair not in alike.copies]
        sizes = Counter(zip(views.tolist(), self.labels, strict=True))
        repeated = Counter(view for (view, _), size in sizes.items() if size > 1)
        return np.isin(views, backdrops + [view for view, labels in repeated.items() if labels > 1])

    def _match(self, a: int, b: int, turn: int = 0) -> float:
        first, second = self.thumbnails[a].detail(), self.thumbnails[b].detail()
        return float(np.vdot(turned(first, turn), second))

    def _could_be_copies(self, a: int, b: int, turn: int = 0) -> bool:
        match = self._match(a, b, turn)
        return (
            all(self.norms[self.labels[row]].excess(match) >= COPY_MATCH for row in (a, b))
            and not abs(self.times[a] - self.times[b]) >= 1  # A copy may lose the sub-seconds.
            and self.thumbnails[a].worst_difference(self.thumbnails[b], turn) <= COPY_DIFFERENCE
        )

    def _re_encoded(self, a: int, b: int) -> bool:
        return self.thumbnails[a].unexplained_difference(self.thumbnails[b]) <= RE_ENCODED

    def _timed_frames(self, classmates: list[Pair]) -> list[Pair]:
        """Return the pairs that look alike and were taken at once, unless their chain is long."""
        pairs = [
            (a, b)
            for a, b in classmates
            if abs(self.times[a] - self.times[b]) <= AT_ONCE
            and (self._gap(a, b) <= TIMED_GAP or self._moved_match(a, b) >= TIMED_MATCH)
        ]
        # A camera that shoots for minutes on end is watching a stream of things, as on a belt.
        chains, times = components(len(self.labels), pairs), defaultdict(list)
        for chain, time in zip(chains, self.times, strict=True):
            times[chain].append(time)
        brief = {
            chain for chain, each in times.items() if max(each) - min(each) <= ANOTHER_OCCASION
        }
        return [pair for pair in pairs if chains[pair[0]] in brief]

    def _look_like_frames(self, a: int, b: int) -> bool:
        """Tell whether two classmates look like frames of a burst, where no clock decides it."""
        first, second, gap = self.thumbnails[a], self.thumbnails[b], self._gap(a, b)
        seconds = abs(self.times[a] - self.times[b])
        if seconds <= AT_ONCE or seconds > ANOTHER_OCCASION or gap > FRAME_GAP:
            return False
        if first.tint_difference(second) > FRAME_TINT:
            return False
        match = first.match(second)
        is_fixed = match <= self._match(a, b) + 1e-3  # No shift or zoom makes them match better.
        if is_fixed and first.worst_difference(second) >= NEW_SUBJECT:
            return False
        return self.norms[self.labels[a]].excess(match) - gap >= FRAME_LEAD

    def _gap(self, a: int, b: int) -> float:
        return (1 - self.features[a] @ self.features[b]) / self.norms[self.labels[a]].gap

    def _moved_match(self, a: int, b: int) -> float:
        return self.norms[self.labels[a]].excess(self.thumbnails[a].match(self.thumbnails[b]))

    def _likenesses(self, rows: Sequence[int]) -> np.ndarray:
        """Return the features' cosine and the detail's match for a sample of pairs, [pairs, 2]."""
        sample = rows[:: len(rows) // 100 + 1]
        pairs = np.triu_indices(len(sample), 1)
        details = np.stack([self.thumbnails[row].detail().ravel() for row in sample])
        return np.stack([(v @ v.T)[pairs] for v in (self.features[sample], details)], 1)

"""What is known of one photo's label, and the one rule by which two sources are merged."""

import re
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple, Self, TypeVar

from rnnp.labels.names import NONE
from rnnp.labels.table import Row
from rnnp.util.console import printable, say
from rnnp.util.fingerprint import fingerprint

Key = TypeVar("Key", bound=Hashable)  # What identifies a photo: its path, or its place in a model.


class Vote(NamedTuple):
    """One row's opinion of a photo."""

    label: str
    worker: str = ""  # Empty if the table doesn't say who voted. A model keeps only a `pseudonym`.


@dataclass(frozen=True, slots=True)
class Record:
    """What is known of one photo's label. `Record()` is a photo that has no label yet."""

    label: str = ""  # A class, `NONE` for a photo of none of the classes, or empty.
    votes: tuple[Vote, ...] = ()
    checked: bool = False  # Whether a person confirmed the label.
    dropped: bool = False  # Whether a person took the photo out. It then has no label.
    # This is the label that the photo had before a person checked it, if that is known.
    original: str = field(default="", compare=False)
    # This is the table's row that the record came from, which may also hold a model's guess.
    row: Row | None = field(default=None, compare=False, repr=False)

    @property
    def has_class(self) -> bool:
        return self.label not in ("", NONE)

    @property
    def is_unlabelled(self) -> bool:
        """Whether the photo belongs to the pile, which nobody has labelled or dropped."""
        return not (self.label or self.dropped)

    @property
    def is_decided(self) -> bool:
        """Whether a person has checked the label, or dropped the photo."""
        return self.checked or self.dropped

    @property
    def guess(self) -> str:
        """The class that a model named. A guess is never a label."""
        return self.row.label if self.row and self.row.is_guess else ""

    @property
    def standing(self) -> tuple[bool, bool, bool]:
        """A key that ranks records: a person's decision, then any label, then a model's guess."""
        return self.is_decided, bool(self.label) or self.dropped, bool(self.guess)

    def renamed(self, names: Mapping[str, str]) -> Self:
        """Return the record with its label and its votes under these new names of classes."""
        if not names:
            return self
        votes = tuple(Vote(names.get(label, label), worker) for label, worker in self.votes)
        return replace(self, label=names.get(self.label, self.label), votes=votes)


@cache
def pseudonym(worker: str) -> str:
    """Return the hash that stands for a worker, so that a model's file never holds a name.

    A pseudonym stands for itself, so a model's votes pool with those of a later table.
    """
    return worker if re.fullmatch("(#[0-9a-f]{15})?", worker) else f"#{fingerprint(worker)[:15]}"


def record_of(rows: Sequence[Row]) -> Record:
    """Combine the rows in which one table lists a photo. Each unchecked label is a vote."""
    decided = [row for row in rows if row.is_checked]
    voters = [row for row in rows if row.label and not (row.is_checked or row.is_guess)]
    votes = _once_a_worker([Vote(row.label, row.worker) for row in voters])
    if decided:
        label = decided[-1].label
        original = decided[-1].original or (votes[0].label if len(votes) == 1 else "")
        return Record(label, votes, bool(label), not label, original, decided[-1])
    if not votes:
        return Record(row=max(reversed(rows), key=lambda row: bool(row.label)))
    counts = Counter(vote.label for vote in votes)
    return Record(max(sorted(counts), key=counts.__getitem__), votes, row=voters[-1])


def merge(older: Mapping[Key, Record], newer: Mapping[Key, Record]) -> dict[Key, Record]:
    """Merge the records of two sources.

    For a photo in both, the higher `standing` wins, and between equals, the newer. A class that the
    newer source has renamed is renamed in the older one too.
    """
    merged = _with_renamed_classes(older, newer)
    for key, record in newer.items():
        merged[key] = _merged(merged[key], record) if key in merged else record
    _say_what_was_kept(merged, newer)
    return merged


def _merged(older: Record, newer: Record) -> Record:
    loser, winner = sorted([older, newer], key=lambda record: record.standing)
    if newer.checked and older.label:
        winner = replace(winner, original=older.original if older.checked else older.label)
    if _are_pooled(older, newer):
        return replace(winner, votes=_once_a_worker(older.votes + newer.votes))
    # The votes on a checked photo still show how far each worker can be trusted.
    if len(loser.votes) > len(winner.votes) and (winner.checked or winner.label == loser.label):
        return replace(winner, votes=loser.votes)
    return winner


def _are_pooled(older: Record, newer: Record) -> bool:
    """Whether both records hold only named workers' votes. Such votes are added together."""
    return all(each.votes and all(vote.worker for vote in each.votes) for each in (older, newer))


def _adds_workers(older: Record, newer: Record) -> bool:
    """Whether some older votes stay beside the newer, since their workers didn't vote again."""
    return _are_pooled(older, newer) and len(_merged(older, newer).votes) > len(newer.votes)


def _once_a_worker(votes: Sequence[Vote]) -> tuple[Vote, ...]:
    """Keep only the last of each named worker's votes on a photo."""
    latest = {pseudonym(vote.worker) or place: vote for place, vote in enumerate(votes)}
    return tuple(latest.values())


def _with_renamed_classes(
    older: Mapping[Key, Record], newer: Mapping[Key, Record]
) -> dict[Key, Record]:
    """Return `older` with the names that `newer` gives its classes.

    A class counts as renamed if each name is unknown to the other source, and most photos under
    either name, and two at least, are the same ones. Photos that were added since don't count.

    Some of the photos must be unchecked. If all are checked, a person may have split a new class
    off from the one whose folder still holds them.
    """
    before = Counter(record.label for record in older.values() if record.has_class)
    after = Counter(record.label for record in newer.values() if record.has_class)
    pairs = ((older[key], newer[key]) for key in newer if key in older)
    shared = [(old, new) for old, new in pairs if not _adds_workers(old, new)]
    moves = Counter((old.label, new.label) for old, new in shared)
    known = Counter(new.label for old, new in shared if old.has_class)
    unchecked = {(old.label, new.label) for old, new in shared if not (old.checked or new.checked)}
    names = {
        old: new
        for old, new in sorted(unchecked)
        if before[old] and after[new] and not (before[new] or after[old])
        if 2 * moves[old, new] > max(before[old], known[new], 2)
    }
    for old, new in names.items():
        say(printable(f"The class {old} is now called {new}, and so are its checked photos."))
    return {key: record.renamed(names) for key, record in older.items()}


def _say_what_was_kept(merged: Mapping[Key, Record], newer: Mapping[Key, Record]) -> None:
    """Tell the user of each class that the newer source lacks, but that checked photos keep."""
    kept = Counter(merged[key].label for key, record in newer.items() if record.has_class)
    for name in sorted(kept.keys() - {record.label for record in newer.values()} - {NONE, ""}):
        say(
            f"Checked photos ({kept[name]:,}) keep the label {printable(name)}, though a later "
            "source has no such class. To change them, give a table in which their new label is "
            "checked."
        )

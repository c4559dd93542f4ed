"""Choosing a label for each photo on which the votes disagree."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rnnp.labels.crowd import class_chances, likeliest_votes
from rnnp.labels.names import require_distinct
from rnnp.labels.record import Record


def settled_by_votes(records: Sequence[Record]) -> list[Record]:
    """Give each record whose votes disagree the label that the votes alone make likeliest."""
    is_disputed = [len({vote.label for vote in record.votes}) > 1 for record in records]
    if not any(is_disputed):
        return list(records)
    classes = sorted({vote.label for record in records for vote in record.votes})
    require_distinct(classes)  # A vote for "Owl" would count against "owl".
    columns = {name: column for column, name in enumerate(classes)}
    known = np.array([columns.get(each.label, -1) if each.checked else -1 for each in records])
    votes = numbered_votes((record.votes for record in records), classes)
    winners = likeliest_votes(class_chances(votes, known, len(classes)), votes)
    return [
        replace(record, label=classes[winner]) if disputed and not record.is_decided else record
        for record, winner, disputed in zip(records, winners, is_disputed, strict=True)
    ]


def numbered_votes(cast: Iterable[Iterable[tuple[Any, Any]]], classes: Sequence[Any]) -> np.ndarray:
    """Number each photo's (label, worker) pairs: [3, votes] of the photo, the worker and the class.

    Votes for anything but the classes are left out.
    """
    columns = {name: column for column, name in enumerate(classes)}
    numbers: dict[Any, int] = {}
    votes = [
        (photo, numbers.setdefault(worker, len(numbers)), columns[label])
        for photo, pairs in enumerate(cast)
        for label, worker in pairs
        if label in columns
    ]
    return np.array(votes, int).reshape(-1, 3).T

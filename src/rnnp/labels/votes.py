"""Weighing several workers' votes on each photo, by how far each worker can be trusted.

This is the model of Dawid and Skene (1979): a worker's vote depends on the photo's true class,
through that worker's own table of confusions. Few workers vote often enough to fill such a table,
so each table starts from the worker's accuracy and from the mistakes that all workers make.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from rnnp.labels.names import require_distinct
from rnnp.labels.record import Record

ROUNDS = 10
# Past so many pairs of a vote and a class, only each photo's likeliest classes are weighed one by
# one, and the rest as one, so that the work doesn't grow with the number of classes.
MOST_PAIRS, FEWEST_CANDIDATES = 4_000_000, 12
AT_A_TIME = 1024  # Photos, to bound the memory of their chances.
# What is assumed before any vote is seen, and how many votes each assumption is worth. These were
# chosen on CIFAR-10N's workers and on simulated ones.
USUAL_ACCURACY, WORTH_OF_USUAL_ACCURACY = 0.8, 10
WORTH_OF_CROWDS_ACCURACY = 5  # As a guess at one worker's accuracy.
WORTH_OF_EVEN_MISTAKES = 30  # As a guess at which wrong class the crowd picks.
WORTH_OF_CROWDS_MISTAKES = 30  # As a guess at one worker's confusions, for each true class.
WEIGHT_OF_LOOKS = 1.2  # A classifier that learned from noisy labels is a little too unsure.


def are_weighed(records: Sequence[Record]) -> np.ndarray:
    """[records]: whether a photo's votes say more than its label alone.

    They do if there are several, or if they come from one of several named workers.
    """
    has_workers = len({vote.worker for record in records for vote in record.votes} - {""}) > 1
    return np.array(
        [
            bool(record.label and not record.checked)
            and (len(record.votes) > 1 or (has_workers and any(v.worker for v in record.votes)))
            for record in records
        ],
        bool,
    )


def settled_by_votes(records: Sequence[Record]) -> list[Record]:
    """The records, with the label that the votes alone make likeliest wherever they disagree."""
    if not any(len({vote.label for vote in record.votes}) > 1 for record in records):
        return list(records)
    classes = sorted({vote.label for record in records for vote in record.votes})
    require_distinct(classes)  # A vote for "Owl" would count against "owl".
    return with_likeliest_votes(records, classes, weigh_votes(records, classes))


def with_likeliest_votes(
    records: Sequence[Record], classes: Sequence[str], chances: csr_array
) -> list[Record]:
    """Give each unchecked record the likeliest of the classes that someone voted for."""
    known = {*classes}

    def relabelled(record: Record, chances: dict[str, float]) -> Record:
        voted = sorted({vote.label for vote in record.votes} & known)
        if record.is_decided or len(voted) < 2:
            return record
        return replace(record, label=max(voted, key=lambda name: chances.get(name, 0)))

    return [*map(relabelled, records, by_name(chances, classes))]


def by_name(chances: csr_array, classes: Sequence[str]) -> Iterator[dict[str, float]]:
    """Each row of what `weigh_votes` gave, as the chances of that photo's likeliest classes."""
    for start, end in pairwise(chances.indptr.tolist()):
        names = map(classes.__getitem__, chances.indices[start:end].tolist())
        yield dict(zip(names, chances.data[start:end].tolist(), strict=True))


def weigh_votes(
    records: Sequence[Record], classes: Sequence[str], looks: np.ndarray | csr_array | None = None
) -> csr_array:
    """[records, classes]: the chances of each photo's likeliest classes, given the votes.

    Args:
        records: A checked one is taken as true, and so shows which of its voters were right.
        classes: Votes for anything else are ignored.
        looks: [records, classes], the chances that a classifier gives without the photo's label.
    """
    columns = {name: column for column, name in enumerate(classes)}
    numbers: dict[str, int] = {}
    votes = [
        (photo, numbers.setdefault(vote.worker, len(numbers)), columns[vote.label])
        for photo, record in enumerate(records)
        for vote in record.votes
        if vote.label in columns
    ]
    photos, workers, labels = np.array(votes, int).reshape(-1, 3).T
    tally = csr_array((np.ones(len(votes)), (photos, labels)), (len(records), len(classes)))
    known = np.array([columns.get(each.label, -1) if each.checked else -1 for each in records])
    candidates, evidence = _candidates(tally, known, looks)

    def given(likelihoods: np.ndarray) -> np.ndarray:
        logs = np.log(likelihoods).T
        return _softmax(
            evidence + np.stack([np.bincount(photos, each, len(records)) for each in logs], 1)
        )

    chances = _softmax(evidence)
    if votes:
        crowd = _Crowd(workers, labels, candidates[photos], len(classes))
        chances = given(
            np.where(crowd.said, USUAL_ACCURACY, (1 - USUAL_ACCURACY) / (len(classes) - 1))
        )
        for _ in range(ROUNDS):
            chances = given(crowd.likelihoods(chances[photos]))
    starts = np.arange(len(records) + 1) * (candidates.shape[1] - 1)
    return csr_array((chances[:, :-1].ravel(), candidates[:, :-1].ravel(), starts), tally.shape)


def _candidates(
    tally: csr_array, known: np.ndarray, looks: np.ndarray | csr_array | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each photo's likeliest classes, and their log odds before the votes: [photos, candidates].

    The last candidate, numbered one past the classes, stands for all the others. `tally` counts the
    votes, [photos, classes], and `known` holds each checked photo's class, or -1.
    """
    photos, classes = tally.shape
    kept = min(max(MOST_PAIRS // int(tally.sum() + photos), FEWEST_CANDIDATES), classes)
    candidates, odds = np.full((photos, kept + 1), classes), np.zeros((photos, kept + 1))
    for start in range(0, photos, AT_A_TIME):
        rows = slice(start, start + AT_A_TIME)
        votes = tally[rows].toarray()
        chances = np.ones_like(votes) if looks is None else looks[rows]
        chances = chances.toarray() if isinstance(chances, csr_array) else chances
        weights = chances.clip(1e-6) ** WEIGHT_OF_LOOKS
        checked = np.flatnonzero(known[rows] >= 0)
        weights[checked] = 0
        weights[checked, known[rows][checked]] = 1
        votes[checked, known[rows][checked]] = np.inf
        best = np.sort(np.argpartition(-2 * votes - weights, kept - 1)[:, :kept])
        candidates[rows, :-1], odds[rows, :-1] = best, np.take_along_axis(weights, best, 1)
        np.put_along_axis(weights, best, 0, 1)
        odds[rows, -1] = weights.sum(1)
    with np.errstate(divide="ignore"):
        return candidates, np.log(odds)


class _Crowd:
    """Who voted for what. `candidates` are those of each vote's photo: [votes, candidates]."""

    def __init__(
        self, workers: np.ndarray, labels: np.ndarray, candidates: np.ndarray, classes: int
    ) -> None:
        def cells(rows: np.ndarray) -> np.ndarray:
            """Number the cells that are used, of a table with these rows and a column per class."""
            keys = rows[:, None] * (classes + 1) + candidates
            return np.unique(keys, return_inverse=True)[1].reshape(keys.shape)

        self.workers, self.candidates, self.classes = workers, candidates, classes
        self.said = candidates == labels[:, None]
        self.by_worker, self.by_label = cells(workers), cells(labels)
        self.by_both = cells(workers * classes + labels)

    def likelihoods(self, truth: np.ndarray) -> np.ndarray:
        """[votes, candidates]: the chance that the worker would cast that vote, if each were true.

        `truth` holds the present chances for each vote's photo. Each vote is judged by its worker's
        other votes, so that it can't vouch for itself.
        """
        right, wrong = (truth * self.said).sum(1), np.where(self.said, 0, truth)
        crowd = _smoothed(right.sum(), len(right), USUAL_ACCURACY, WORTH_OF_USUAL_ACCURACY)
        cast = np.bincount(self.workers)[self.workers] - 1
        accuracy = _smoothed(_others(right, self.workers), cast, crowd, WORTH_OF_CROWDS_ACCURACY)
        mistakes = _smoothed(
            _others(wrong, self.by_label),
            _others(wrong, self.candidates),
            1 / (self.classes - 1),
            WORTH_OF_EVEN_MISTAKES,
        )
        expected = np.where(self.said, accuracy[:, None], (1 - accuracy[:, None]) * mistakes)
        alike, seen = _others(truth, self.by_both), _others(truth, self.by_worker)
        return _smoothed(alike, seen, expected, WORTH_OF_CROWDS_MISTAKES)


def _others(values: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """For each value, the sum of the others in its bin."""
    return (np.bincount(bins.ravel(), values.ravel())[bins] - values).clip(0)


def _smoothed(
    count: np.ndarray, total: np.ndarray | int, guess: np.ndarray | float, worth: float
) -> np.ndarray:
    """The share `count / total`, drawn toward `guess` as if that came from `worth` more votes."""
    return (count + worth * guess) / (total + worth)


def _softmax(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(logits - logits.max(1, keepdims=True))
    return weights / weights.sum(1, keepdims=True)

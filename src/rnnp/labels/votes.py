"""Weighing several workers' votes on each photo, by how far each worker can be trusted.

This is the model of Dawid and Skene (1979): a worker's vote depends on the photo's true class,
through that worker's own table of confusions. Few workers vote often enough to fill such a table,
so each table starts from the worker's accuracy and from the mistakes that all workers make.

Votes can leave it open which workers are the good ones, as when no two of them agree. The tables
would then pick some by chance. So the simplest model comes first: it reads no names, and takes all
workers for equally able. Each richer one is used only if it explains the votes clearly better.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array
from scipy.special import log_softmax, logsumexp, softmax

from rnnp.labels.names import require_distinct
from rnnp.labels.record import Record

ROUNDS = 10
# Only so many of each photo's likeliest classes are weighed one by one, and the rest as one, so
# that the work doesn't grow with the number of classes.
MOST_CANDIDATES = 12
AT_A_TIME = 1024  # Photos, to bound the memory of their chances.
LEAST_CHANCE = 1e-6  # Above zero, so that enough votes can always overrule the classifier.
# Ability is the chance that a worker knows a photo's class, and doesn't guess. Each worker's
# ability and mistakes are smoothed toward the crowd's, which count as so many votes. These were
# chosen on CIFAR-10N's workers and on simulated ones.
WORTH_OF_ABILITY, WORTH_OF_MISTAKES = 5, 30
CLEARLY_BETTER = 3  # The logarithm of how much likelier the tables must make the votes.

Model = Callable[[np.ndarray], np.ndarray]
"""From the chances of each vote's photo to the vote's likelihood, both [votes, candidates]."""


def are_weighed(records: Sequence[Record]) -> np.ndarray:
    """Tell for each record whether its label rests on several votes."""
    return np.array(
        [bool(each.label and not each.checked) and len(each.votes) > 1 for each in records], bool
    )


def settled_by_votes(records: Sequence[Record]) -> list[Record]:
    """Give each record whose votes disagree the label that the votes alone make likeliest."""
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

    return [*map(relabelled, records, _by_name(chances, classes))]


def _by_name(chances: csr_array, classes: Sequence[str]) -> Iterator[dict[str, float]]:
    """Yield each row of what `weigh_votes` gave, as a chance for each class's name."""
    for start, end in pairwise(chances.indptr.tolist()):
        names = map(classes.__getitem__, chances.indices[start:end].tolist())
        yield dict(zip(names, chances.data[start:end].tolist(), strict=True))


def numbered_votes(records: Sequence[Record], columns: Mapping[str, int]) -> np.ndarray:
    """Return the photo, the worker and the column of each vote for a known class: [3, votes]."""
    numbers: dict[str, int] = {}
    votes = [
        (photo, numbers.setdefault(vote.worker, len(numbers)), columns[vote.label])
        for photo, record in enumerate(records)
        for vote in record.votes
        if vote.label in columns
    ]
    return np.array(votes, int).reshape(-1, 3).T


def weigh_votes(
    records: Sequence[Record], classes: Sequence[str], looks: np.ndarray | csr_array | None = None
) -> csr_array:
    """Return the chances of each photo's likeliest classes, given the votes: [records, classes].

    Args:
        records: A checked one is taken as true, and so shows which of its voters were right.
        classes: Votes for anything else are ignored.
        looks: [records, classes], the chances that a classifier gives without the photo's label.
    """
    columns = {name: column for column, name in enumerate(classes)}
    photos, workers, labels = numbered_votes(records, columns)
    tally = csr_array((np.ones(len(photos)), (photos, labels)), (len(records), len(classes)))
    known = np.array([columns.get(each.label, -1) if each.checked else -1 for each in records])
    candidates, evidence = _candidates(tally, known, looks)

    def by_photo(values: np.ndarray) -> np.ndarray:
        return np.stack([np.bincount(photos, each, len(records)) for each in values.T], 1)

    def settled(model: Model, chances: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the chances that agree with the model, and the log-likelihood of the votes."""
        for _ in range(ROUNDS):
            sizes = np.bincount(candidates.ravel(), chances.ravel())[:-1] + WORTH_OF_ABILITY
            prior = evidence + np.log(np.append(sizes, sizes.mean()))[candidates]
            joint = log_softmax(prior, 1) + by_photo(np.log(model(chances[photos])))
            chances = softmax(joint, 1)
        return chances, float(logsumexp(joint, 1).sum())

    chances = softmax(evidence, 1)
    if len(photos) and len(classes) > 1:
        best = guessed = -np.inf
        nameless = np.zeros_like(workers)
        for voters in (nameless, workers) if workers.max() > 0 else (nameless,):
            crowd = _Crowd(voters, labels, candidates[photos], len(classes))
            # A model gets no credit for what habit alone foresees. That a worker always gives one
            # class may only show how the work was shared out.
            guessed = max(guessed, crowd.log_likelihood_of_guesses())
            start = softmax(evidence + np.log1p(by_photo(crowd.said)), 1)
            for model in crowd.plain_likelihoods, crowd.likelihoods:
                found, likelihood = settled(model, start)
                if (lead := likelihood - guessed) > best + CLEARLY_BETTER:
                    chances, best = found, lead
    starts = np.arange(len(records) + 1) * (candidates.shape[1] - 1)
    return csr_array((chances[:, :-1].ravel(), candidates[:, :-1].ravel(), starts), tally.shape)


def _candidates(
    tally: csr_array, known: np.ndarray, looks: np.ndarray | csr_array | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return each photo's likeliest classes and their prior log-odds, as [photos, candidates].

    The last candidate, numbered one past the classes, stands for all the others. `tally` counts the
    votes, [photos, classes], and `known` holds each checked photo's class, or -1.
    """
    photos, classes = tally.shape
    kept = min(MOST_CANDIDATES, classes)
    candidates, odds = np.full((photos, kept + 1), classes), np.zeros((photos, kept + 1))
    for start in range(0, photos, AT_A_TIME):
        rows = slice(start, start + AT_A_TIME)
        votes = tally[rows].toarray()
        chances = np.ones_like(votes) if looks is None else looks[rows]
        chances = chances.toarray() if isinstance(chances, csr_array) else chances
        weights = chances.clip(LEAST_CHANCE)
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
        self.cast = np.bincount(workers)[workers][:, None] - 1  # The worker's other votes.
        pairs = np.unique(workers * classes + labels, return_inverse=True)[1]
        self.alike = np.bincount(pairs)[pairs][:, None] - 1  # Those that name the same class.

    def log_likelihood_of_guesses(self) -> float:
        """Return the log-likelihood of all the votes, if no worker ever knew a class."""
        return float(np.log(self._by_habit(0, 1 / self.classes)[:, 0]).sum())

    def _by_habit(self, ability: np.ndarray | float, usual: np.ndarray | float) -> np.ndarray:
        """Return the likelihoods if a worker knows the class with this chance, and else guesses.

        A worker's guesses follow their other votes, or with few of those, what is `usual`.
        """
        habit = _smoothed(self.alike, self.cast, usual, WORTH_OF_MISTAKES)
        return ability * self.said + (1 - ability) * habit

    def plain_likelihoods(self, truth: np.ndarray) -> np.ndarray:
        """Return `likelihoods` as if all workers were equally able and confused no classes."""
        return self._by_habit(self._abilities(truth)[0], 1 / self.classes)

    def likelihoods(self, truth: np.ndarray) -> np.ndarray:
        """Return each vote's chance if each candidate were the truth, as [votes, candidates].

        `truth` holds the present chances for each vote's photo. Each vote is judged by its worker's
        other votes, so that it can't vouch for itself.
        """
        wrong, even = np.where(self.said, 0, truth), 1 / self.classes
        mistaken, mistakes = _others(wrong, self.by_label), _others(wrong, self.candidates)
        usual = _smoothed((1 - even) * mistaken, mistakes, even, WORTH_OF_MISTAKES)
        expected = self._by_habit(self._abilities(truth)[1], np.where(self.said, even, usual))
        alike, seen = _others(truth, self.by_both), _others(truth, self.by_worker)
        is_rest = self.candidates == self.classes  # The pooled classes have no table of mistakes.
        return np.where(is_rest, expected, _smoothed(alike, seen, expected, WORTH_OF_MISTAKES))

    def _abilities(self, truth: np.ndarray) -> tuple[float, np.ndarray]:
        """Return Cohen's kappa with the truth, for the crowd and for each vote's worker."""
        shares = np.bincount(self.candidates.ravel(), truth.ravel()) / len(truth)
        by_chance = (shares[self.candidates] * self.said).sum(1)
        lead, room = (truth * self.said).sum(1) - by_chance, 1 - by_chance
        crowd = _smoothed(lead.sum().clip(0), room.sum(), 1 / 2, 2)  # Laplace's rule of succession.
        own = (np.bincount(self.workers, lead)[self.workers] - lead).clip(0)
        workers = _smoothed(own, _others(room, self.workers), crowd, WORTH_OF_ABILITY)
        return float(crowd), workers[:, None]


def _others(values: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """Sum, for each value, the others in its bin."""
    return (np.bincount(bins.ravel(), values.ravel())[bins] - values).clip(0)


def _smoothed(
    count: np.ndarray, total: np.ndarray | int, guess: np.ndarray | float, worth: float
) -> np.ndarray:
    """Draw the share `count / total` toward `guess`, as if that came from `worth` more votes."""
    return (count + worth * guess) / (total + worth)

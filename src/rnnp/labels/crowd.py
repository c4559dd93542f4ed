"""Weighing several workers' votes on each photo, by how far each worker can be trusted.

This is the model of Dawid and Skene (1979): a worker's vote depends on the photo's true class,
through that worker's own table of confusions. Few workers vote often enough to fill such a table,
so each table starts from the worker's accuracy and from the mistakes that all workers make.

Votes can leave it open which workers are the good ones, as when no two of them agree. The tables
would then pick some by chance. So the simplest model comes first: it reads no names, and takes all
workers for equally able. Each richer one is used only if it explains the votes clearly better.
"""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array
from scipy.special import log_softmax, logsumexp, softmax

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


def class_chances(
    votes: np.ndarray, known: np.ndarray, classes: int, looks: csr_array | None = None
) -> csr_array:
    """Return the chances of each photo's likeliest classes, given the votes: [photos, classes].

    Args:
        votes: [3, votes]: the number of each one's photo, of its worker, and of its class.
        known: [photos]: a checked photo's class, or -1. These show which voters were right.
        classes: How many there are.
        looks: [photos, classes], the chances that a classifier gives without the photo's label.
    """
    photos, workers, labels = votes
    tally = csr_array((np.ones(len(photos)), (photos, labels)), (len(known), classes))
    candidates, evidence = _candidates(tally, known, looks)

    def by_photo(values: np.ndarray) -> np.ndarray:
        return np.stack([np.bincount(photos, each, len(known)) for each in values.T], 1)

    def settled(model: Model, chances: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the chances that agree with the model, and the log-likelihood of the votes."""
        for _ in range(ROUNDS):
            sizes = np.bincount(candidates.ravel(), chances.ravel())[:-1] + WORTH_OF_ABILITY
            prior = evidence + np.log(np.append(sizes, sizes.mean()))[candidates]
            joint = log_softmax(prior, 1) + by_photo(np.log(model(chances[photos])))
            chances = softmax(joint, 1)
        return chances, float(logsumexp(joint, 1).sum())

    chances = softmax(evidence, 1)
    if len(photos) and classes > 1:
        best = guessed = -np.inf
        nameless = np.zeros_like(workers)
        for voters in (nameless, workers) if workers.max() > 0 else (nameless,):
            crowd = _Crowd(voters, labels, candidates[photos], classes)
            # A model gets no credit for what habit alone foresees. That a worker always gives one
            # class may only show how the work was shared out.
            guessed = max(guessed, crowd.log_likelihood_of_guesses())
            start = softmax(evidence + np.log1p(by_photo(crowd.said)), 1)
            for model in crowd.plain_likelihoods, crowd.likelihoods:
                found, likelihood = settled(model, start)
                if (lead := likelihood - guessed) > best + CLEARLY_BETTER:
                    chances, best = found, lead
    starts = np.arange(len(known) + 1) * (candidates.shape[1] - 1)
    return csr_array((chances[:, :-1].ravel(), candidates[:, :-1].ravel(), starts), tally.shape)


def likeliest_votes(chances: csr_array, votes: np.ndarray) -> np.ndarray:
    """Return the likeliest class that each photo has a vote for, or -1 if it has no vote."""
    photos, _, said = votes
    order = np.lexsort((said, -chances[photos, said], photos))
    best = order[np.unique(photos[order], return_index=True)[1]]
    winners = np.full(chances.shape[0], -1)
    winners[photos[best]] = said[best]
    return winners


def without_labels(chances: np.ndarray, likely: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Take each photo's label out of its chances of the `likely` classes, [photos, those classes].

    This is Bayes' rule backwards. The other photos show how often each class is given that label.
    """
    chances = softmax(np.log(chances.astype(float) + np.finfo(chances.dtype).tiny), 1)
    crowd = _Crowd(np.zeros_like(labels), labels, likely, labels.max() + 1)
    looks = chances / crowd.likelihoods(chances)
    return looks / looks.sum(1, keepdims=True)


def _candidates(
    tally: csr_array, known: np.ndarray, looks: csr_array | None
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
        weights = np.ones_like(votes) if looks is None else looks[rows].toarray().clip(LEAST_CHANCE)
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

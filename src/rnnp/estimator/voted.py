"""What the votes behind the labels add to a fit: better labels to learn from, and better beliefs.

`votes` is always [3, votes]: the number of each one's example, of its worker, and of its class.
"""

from dataclasses import replace

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.special import expit, logit, logsumexp, softmax

from rnnp.episode import identity
from rnnp.estimator.beliefs import Beliefs
from rnnp.estimator.groups import Supports, judge_in_groups
from rnnp.estimator.judge import Judge
from rnnp.estimator.unlabelled import hashes_of_rows
from rnnp.labels.crowd import class_chances, likeliest_votes, without_labels
from rnnp.nets.samples import turns
from rnnp.testers import Sieve

STEPS = 40  # A worker's effect on the log-odds is tried at so many quantiles of a logistic.


def by_votes(
    judge: Judge, examples: Supports, votes: np.ndarray
) -> tuple[Supports, csr_array | None]:
    """Weigh the votes against what each example looks like, if any example has several.

    Returns the examples with the labels that win, and the chances, [examples, classes].
    """
    labels, checked, ways = examples.labels, examples.checked, examples.labels.max() + 1
    if not (_unchecked_counts(votes, checked) > 1).any():
        return examples, None
    # Labels that came without votes are one more worker's, and show how able people usually are.
    plain = np.setdiff1d(np.flatnonzero(~checked), votes[0])
    votes = np.c_[votes, np.stack([plain, np.full_like(plain, votes[1].max() + 1), labels[plain]])]
    known = np.where(checked, labels, -1)
    # The likeliest label would hand every tie to one class, and the looks would learn that skew.
    drawn = _drawn(class_chances(votes, known, ways), examples.features)
    shown = winning_labels(drawn, votes, labels, checked)
    chances = class_chances(votes, known, ways, _looks(judge, examples._replace(labels=shown)))
    return examples._replace(labels=winning_labels(chances, votes, labels, checked)), chances


def with_votes(
    beliefs: Beliefs, examples: Supports, votes: np.ndarray, chances: csr_array | None
) -> Beliefs:
    """Believe the `chances` of an example with several votes, and mind who gave a lone vote."""
    counts = _unchecked_counts(votes, examples.checked)
    if chances is not None:
        labels = examples.labels
        agreeing = np.bincount(votes[0], votes[2] == labels[votes[0]], len(labels)).clip(1)
        weighed = Beliefs.joined(
            _with_shared_mistakes(chances[rows], beliefs.take(rows), labels[rows], agreeing[rows])
            for rows in turns(len(labels))
        )
        beliefs = beliefs.replaced(counts > 1, weighed)
    if votes[1].any() and beliefs.are_chances:  # Mere scores have no log-odds.
        shifts = _shifts_by_worker(beliefs, votes)
        beliefs = beliefs.replaced(counts == 1, beliefs.shifted(shifts, examples.labels))
    return beliefs


def winning_labels(
    chances: csr_array, votes: np.ndarray, labels: np.ndarray, checked: np.ndarray
) -> np.ndarray:
    """Replace each unchecked label that rests on several votes by the likeliest of them.

    If that would empty a class, its examples stay, so that the class doesn't vanish.
    """
    if not (is_open := _unchecked_counts(votes, checked) > 1).any():
        return labels
    winners = np.where(is_open, likeliest_votes(chances, votes), labels)
    while (is_lost := ~np.isin(labels, winners)).any():
        winners[is_lost] = labels[is_lost]
    return winners


def _unchecked_counts(votes: np.ndarray, checked: np.ndarray) -> np.ndarray:
    return np.bincount(votes[0], minlength=len(checked)) * ~checked


def _drawn(chances: csr_array, features: np.ndarray) -> csr_array:
    """Scale the chances so that each row's greatest is a random draw from them.

    Each example's features seed its own draw, so the order of the examples doesn't matter.
    """
    seeds, shape = hashes_of_rows(features), len(chances.data) // len(features)
    waits = [np.random.default_rng(seed).exponential(size=shape) for seed in seeds]
    return csr_array(
        (chances.data / np.ravel(waits), chances.indices, chances.indptr), chances.shape
    )


def _looks(judge: Judge, examples: Supports) -> csr_array:
    """Return each example's chances by its features and the other examples' labels."""
    if not isinstance(judge.tester, Sieve):  # A label's part can't be taken out of mere scores.
        sieve = Sieve().to(torch.from_numpy(examples.features).dtype)
        judge = replace(judge, tester=sieve, adapter=identity)
    judged = judge_in_groups(examples, judge)[2]
    chances = without_labels(judged.chances, judged.likely, examples.labels)
    return judged._replace(chances=chances).sparse(examples.labels.max() + 1)


def _with_shared_mistakes(
    chances: csr_array, judged: Beliefs, labels: np.ndarray, agreeing: np.ndarray
) -> Beliefs:
    """Add the tester's doubt in the winning `labels` to the doubt that the votes leave.

    The `chances` take votes for independent, but a stranger or an odd photo misleads its workers
    alike. It must have misled all who are `agreeing`, so the doubt is raised to that power.
    """
    table, own = chances.toarray(), (np.arange(len(labels)), labels)
    table = np.c_[table / table.sum(1, keepdims=True), np.zeros(len(table))]
    rivals = judged.are_chances * judged.table(chances.shape[1])
    rivals[own] = rivals[:, -1] = 0
    moved = (table[own] * rivals.sum(1) ** (agreeing - 1))[:, None] * rivals
    table += moved
    table[own] -= moved.sum(1)
    weighed = Beliefs.of(torch.from_numpy(table), torch.from_numpy(labels), True)
    return weighed.with_strangers(1 - (judged.none**agreeing)[:, None])


def _shifts_by_worker(beliefs: Beliefs, votes: np.ndarray) -> np.ndarray:
    """Return what each example's last worker adds to the log-odds that their vote is wrong.

    Workers are compared only with others who gave the same label, so a hard class is held against
    nobody. The shift counts as far as the workers are likely to differ at all.
    """
    rows, workers, labels = votes
    doubt = 1 - beliefs.take(rows).quality(labels)
    usual = np.bincount(labels, doubt)[labels] / np.bincount(labels)[labels]
    tried = logit(np.arange(1, STEPS) / STEPS)
    # How much likelier each shift makes what is seen of each worker's examples: [tried, workers].
    gains = np.array(
        [
            np.bincount(workers, np.log1p(more * doubt) - np.log1p(more * usual))
            for more in np.expm1(tried)
        ]
    )
    do_differ = expit(logsumexp(gains, 0, b=1 / len(gains)).sum())
    shifts = np.zeros(len(beliefs.none))
    shifts[rows] = do_differ * (tried @ softmax(gains, 0))[workers]
    return shifts

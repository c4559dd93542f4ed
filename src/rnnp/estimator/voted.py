"""What the votes behind the labels add to the table of beliefs.

`votes` is always [3, votes]: the number of each one's example, of its worker, and of its class.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.special import expit, logit, logsumexp, softmax

from rnnp.episode import identity
from rnnp.estimator.beliefs import Beliefs
from rnnp.estimator.groups import Supports, judge_in_groups
from rnnp.estimator.judge import Judge
from rnnp.labels.crowd import class_chances, likeliest_votes, without_labels
from rnnp.nets.samples import turns
from rnnp.testers import Sieve

STEPS = 40  # A worker's effect on the log-odds is tried at so many quantiles of a logistic.


def with_votes(
    beliefs: Beliefs,
    examples: Supports,
    votes: np.ndarray,
    looks: Callable[[np.ndarray], csr_array],
) -> Beliefs:
    """Believe what its votes say of an example with several, and mind who gave a lone one.

    `looks` is `looks_under`, with all its arguments but the labels.
    """
    counts = _unchecked_counts(votes, examples.checked)
    if (counts > 1).any():
        beliefs = beliefs.replaced(counts > 1, _by_votes(beliefs, examples, votes, looks))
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


def looks_under(judge: Judge, examples: Supports, judged: Beliefs, labels: np.ndarray) -> csr_array:
    """Return each example's chances by its features alone, if the others have these labels.

    `judged` is what `judge` believes under the labels that were given.
    """
    if not judged.are_chances:  # A label's part can't be taken out of mere scores.
        sieve = Sieve().to(torch.from_numpy(examples.features).dtype)
        judge = replace(judge, tester=sieve, adapter=identity)
    if not judged.are_chances or (labels != examples.labels).any():
        judged = judge_in_groups(examples._replace(labels=labels), judge)[2]
    chances = without_labels(judged.chances, judged.likely, labels)
    return judged._replace(chances=chances).sparse(labels.max() + 1)


def _unchecked_counts(votes: np.ndarray, checked: np.ndarray) -> np.ndarray:
    return np.bincount(votes[0], minlength=len(checked)) * ~checked


def _by_votes(
    beliefs: Beliefs,
    examples: Supports,
    votes: np.ndarray,
    looks: Callable[[np.ndarray], csr_array],
) -> Beliefs:
    """Weigh each example's votes against what it looks like.

    The tester is shown the labels that win by the votes alone, whichever of them were given. A
    label that was chosen for its looks would make those looks count twice.
    """
    labels, ways = examples.labels, examples.labels.max() + 1
    known = np.where(examples.checked, labels, -1)
    alone = winning_labels(class_chances(votes, known, ways), votes, labels, examples.checked)
    # Labels that came without votes are one more worker's, and show how able people usually are.
    plain = np.setdiff1d(np.flatnonzero(~examples.checked), votes[0])
    votes = np.c_[votes, np.stack([plain, np.full_like(plain, votes[1].max() + 1), labels[plain]])]
    chances = class_chances(votes, known, ways, looks(alone))

    def of(rows: slice) -> Beliefs:
        table = chances[rows].toarray()
        table = np.c_[table / table.sum(1, keepdims=True), np.zeros(len(table))]
        return Beliefs.of(torch.from_numpy(table), torch.from_numpy(labels[rows]), True)

    # A stranger has a label only if everyone who gave it mistook the example for that class.
    agreeing = np.bincount(votes[0], votes[2] == labels[votes[0]], len(labels)).clip(1)
    weighed = Beliefs.joined(map(of, turns(len(labels))))
    return weighed.with_strangers(1 - (beliefs.none**agreeing)[:, None])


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

"""The one way from a classifier's examples to its fit. It runs once, in one direction.

1. Where an example has several votes, they choose its label.
2. The tester judges each example by the others, with any views, descriptions and pile.
3. The score for strangers adds to each example's chance of being of no class.
4. One shift calibrates the doubt in the labels, and any checks and votes move it.

The result is the table of beliefs, and what it takes to answer the pile and later queries.
"""

from functools import partial

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor

from rnnp.defaults import MAX_COMPARED
from rnnp.estimator.beliefs import Beliefs, is_alone, probably_wrong
from rnnp.estimator.groups import Supports, judge_in_groups, with_one_label_a_group
from rnnp.estimator.judge import Judge
from rnnp.estimator.misnamed import misnamed
from rnnp.estimator.queries import in_turns
from rnnp.estimator.questions import in_order_of_asking
from rnnp.estimator.stored import Fit
from rnnp.estimator.strangers import Strangeness, placed
from rnnp.estimator.trials import shift_of_doubt
from rnnp.estimator.unlabelled import Sample
from rnnp.estimator.voted import by_votes, with_votes
from rnnp.nets.samples import even_sample
from rnnp.testers.evidence import Informed
from rnnp.testers.evidence.combining import Logits
from rnnp.testers.evidence.pile import Kind
from rnnp.testers.sieve.queries import QueryScorer

VOUCHED_FOR = 6.0  # What a label adds to the log-odds that its example is no stranger.


def learn(
    judge: Judge,
    examples: Supports,
    originals: np.ndarray,
    votes: np.ndarray,
    strangers: np.ndarray,
    pile: np.ndarray,
    sample: Sample,
    offset: np.ndarray,
) -> tuple[Fit, Logits]:
    """Return the fit, and the tester's own head. Only `examples` have had `offset` taken off."""
    examples, voted = by_votes(judge, examples, votes)
    supports, informed, beliefs = judge_in_groups(examples, judge)
    strangers = strangers - offset
    strangeness, odds = _strangeness(judge, supports, beliefs, strangers)
    # A label vouches only for its own class. If it is wrong, the example is judged like a query.
    is_vouched = (beliefs.likely == examples.labels[:, None]) | (not beliefs.are_chances)
    beliefs = beliefs.with_strangers(expit(odds[:, None] + VOUCHED_FOR * is_vouched))
    if beliefs.are_chances:
        shift = shift_of_doubt(beliefs, examples, strangers, originals, judge)
        beliefs = beliefs.shifted(shift, examples.labels)
    beliefs = with_one_label_a_group(examples, with_votes(beliefs, examples, votes, voted))
    pile = pile - offset
    chances = _pile_chances(informed, pile, sample.places, examples.labels.max() + 1)
    questions = in_order_of_asking(chances, pile, sample.originals, examples.features)
    head = informed.of_tester
    is_sieves = isinstance(head, partial) and isinstance(head.func, QueryScorer)
    classes = head.args[0] if is_sieves else None  # type: ignore[attr-defined]
    found = _misnamed(examples, beliefs, judge.descriptions)
    fit = Fit(offset, informed.evidence, classes, strangeness, beliefs, chances, questions, found)
    return fit, head


def _strangeness(
    judge: Judge, supports: Supports, beliefs: Beliefs, strangers: np.ndarray
) -> tuple[Strangeness, np.ndarray]:
    """Learn the score for strangers, and return each example's log-odds of not being one."""
    points, known, pile = (
        placed(torch.from_numpy(rows), judge.views)
        for rows in (supports.features, strangers, judge.pile)
    )
    firsts = np.unique(supports.of_example, return_index=True)[1]
    classes, groups = beliefs.take(firsts).likeliest(), supports.groups
    strangeness, odds = Strangeness.fit(points, classes, groups, supports.checked, known, pile)
    # The only thing of its class is like no other, whether it is a stranger or not.
    parts, of_support = np.unique(np.c_[supports.labels, groups], axis=0, return_inverse=True)
    is_certain = supports.checked | is_alone(parts[:, 0])[of_support.ravel()]
    return strangeness, np.where(is_certain, np.inf, odds.numpy())[supports.of_example]


def _pile_chances(
    informed: Informed, pile: np.ndarray, places: np.ndarray, ways: int
) -> np.ndarray:
    """Give a landmark the chances that the others gave it, and answer the pile's other rows."""

    def answer(rows: Tensor) -> Tensor:
        logits = informed.evidence.logits(informed.of_tester, rows[None], Kind.UNLABELLED)
        return logits[0].softmax(-1)

    chances, is_landmark = np.empty((len(pile), ways), pile.dtype), np.zeros(len(pile), bool)
    if (logits := informed.unlabelled_logits) is not None:
        is_landmark = (places >= 0) & (places < logits.shape[1])
        chances[is_landmark] = logits[0, places[is_landmark]].softmax(-1)
    if not is_landmark.all():
        chances[~is_landmark] = in_turns(answer, torch.from_numpy(pile[~is_landmark]))
    return chances


def _misnamed(examples: Supports, beliefs: Beliefs, texts: np.ndarray | None) -> np.ndarray:
    found = {}
    if texts is not None:
        features, labels = examples.features, examples.labels
        rows = np.unique(examples.groups, return_index=True)[1]
        rows = rows[~probably_wrong(beliefs, labels)[rows]]
        rows = rows[even_sample(features[rows], labels[rows], MAX_COMPARED)]
        found = misnamed(features[rows], labels[rows], texts)
    pairs = [(own, -1 if other is None else other) for own, other in found.items()]
    return np.array(pairs, int).reshape(-1, 2)

"""`normalize=best`: finding out whether a tester does better on normalised features."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from rnnp.data.sampler import EpisodeSpec
from rnnp.evaluation.scorer import Scorer
from rnnp.evaluation.scores import accuracy

MOST_TRIAL_EPISODES = 1000
LAST_SEED = 2**32 - 1  # The trials count their seeds down from here, far from those of the tests.


def prefers_normalized(
    scorer_for: Callable[[EpisodeSpec, int, bool], Scorer],
    specs: Sequence[EpisodeSpec],
    episodes: int,
) -> bool:
    """Score a tester both ways on about `episodes` new episodes, shared evenly among the `specs`.

    `scorer_for` takes a spec, a number of episodes, and whether to normalise.
    """
    each = math.ceil(min(episodes, MOST_TRIAL_EPISODES) / len(specs))
    trials = [replace(spec, seed=LAST_SEED - number) for number, spec in enumerate(specs)]

    def total_accuracy(normalize: bool) -> float:
        answers = (own for spec in trials for own in scorer_for(spec, each, normalize).answers())
        return sum(float(accuracy(batch).double().sum()) for batch in answers)

    raw = total_accuracy(False)
    try:
        return total_accuracy(True) > raw
    except Exception:  # A user's tester may fail on normalised features, which can be negative.
        return False

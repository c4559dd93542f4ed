"""`normalize=best`: finding out whether a tester does better on normalised features."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

from rnnp.evaluation.scorer import Scorer
from rnnp.evaluation.scores import accuracy
from rnnp.jobs import Config, parts

MOST_TRIAL_EPISODES = 1000
CONDITION_KEYS = ("ways", "shots", "queries", "noise", "corruption")


def choose_normalization(
    jobs: list[Config], scorer_of: Callable[[Config], Scorer]
) -> dict[str, Any]:
    """Score one method both ways, and return whether to `normalize` and what it was `chosen_on`.

    `jobs` are all those that test the method. They share one choice, because choosing for each
    would tell the tester how noisy its labels are.
    """

    def total_accuracy(trials: Iterable[Config], normalize: bool) -> float:
        scorers = (scorer_of(trial | {"normalize": normalize}) for trial in trials)
        return sum(float(accuracy(b).double().sum()) for own in scorers for b in own.answers())

    for chosen_on, place in _places(jobs[0]):
        possible, raw = [], 0.0
        for trial in _trials(jobs):
            # Skip a condition that needs more classes. The real job reports any other fault.
            with suppress(Exception):
                raw += total_accuracy([trial | place], False)
                possible.append(trial | place)
        if possible:
            try:
                return {"normalize": total_accuracy(possible, True) > raw, "chosen_on": chosen_on}
            except Exception:  # A user's tester may fail on negative features.
                break
    return {"normalize": False, "chosen_on": chosen_on}


def _places(job: Config) -> Iterator[tuple[str, Config]]:
    """Yield each set of classes to choose on, fairest first, as a name and its settings."""
    data = job["data"]
    if data.get("val_path"):
        yield "validation classes", {"split": "val", "data": data | {"path": data["val_path"]}}
    elif not parts.is_feature_file(data):
        yield "validation classes", {"split": "val"}
    yield "validation classes" if job["split"] == "val" else "other episodes", {}


def _trials(jobs: list[Config]) -> Iterator[Config]:
    """Make a short job for each condition, with a seed that none of the `jobs` is scored on."""
    conditions = {repr([job[key] for key in CONDITION_KEYS]): job for job in jobs}
    episodes = math.ceil(min(jobs[0]["episodes"], MOST_TRIAL_EPISODES) / len(conditions))
    scored = {job["seed"] for job in jobs}
    seeds = (seed for seed in reversed(range(2**32)) if seed not in scored)
    return (job | {"episodes": episodes, "seed": next(seeds)} for job in conditions.values())

"""Count the decisions that take a pile from no labels to 95% and to 98% right.

    python benchmarks/labelling.py SET [SET ...]

A set is a folder with a folder per class, which is embedded with `best`, or a file that
`evidence.py --save` wrote. Each gives an even pile, and one whose classes range from 10 to 1.

A simulated person answers each question rightly. A photo is right once it is answered, or while its
guess is. The second table compares the page's estimate of the share that is wrong with the truth.
"""

import argparse
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from evidence import load
from measuring import print_table
from rnnp import FewShotClassifier
from rnnp.labels.record import Record
from rnnp.photos.example_set import ExampleSet
from rnnp.photos.labelling.advice import advise

GOALS = 0.95, 0.98
ESTIMATED_FROM = 20  # Answers.
LOGISTIC_C = 1000  # The best of 1, 10, 100 and 1,000 on the development sets.
RANDOM_PER_CLASS = 2  # The rivals can't start from nothing, so their first photos are random ones.


@dataclass(frozen=True)
class Pile:
    views: list[np.ndarray]  # Each is [photos, width].
    labels: np.ndarray
    descriptions: dict[str, np.ndarray] | None

    @classmethod
    def read(cls, path: Path) -> Self:
        source = load(path, "best", save=None)
        names = np.array([f"{number:03}" for number in range(len(source.descriptions))])
        descriptions = dict(zip(names.tolist(), source.descriptions, strict=True))
        return cls(source.views, names[source.truth], descriptions)

    def drawn(self, ratio: float, seed: int) -> Self:
        """A shuffled pile, in which the commonest class is `ratio` times the rarest."""
        rng, classes = np.random.default_rng(seed), np.unique(self.labels)
        shares = rng.permutation(ratio ** -np.linspace(0, 1, len(classes)))
        members = (rng.permutation(np.flatnonzero(self.labels == name)) for name in classes)
        kept = [
            rows[: max(1, round(s * len(rows)))] for rows, s in zip(members, shares, strict=True)
        ]
        rows = rng.permutation(np.concatenate(kept))
        return replace(self, views=[view[rows] for view in self.views], labels=self.labels[rows])

    @property
    def small(self) -> Self:
        """As `--backbone small` sees it."""
        return replace(self, views=self.views[:3], descriptions=None)


class Turn(NamedTuple):
    """What a method makes of the answers so far."""

    guesses: np.ndarray  # [photos]
    queue: Sequence[int] | np.ndarray
    estimate: float | None = None  # The share of the pile that the page takes to be wrong.


Method = Callable[[Pile, np.ndarray], Turn]


def live_page(pile: Pile, answered: np.ndarray, order: str = "own") -> Turn:
    records = (
        Record(str(label), checked=True) if is_answered else Record()
        for label, is_answered in zip(pile.labels, answered, strict=True)
    )
    widths = [view.shape[1] for view in pile.views]
    advice = advise(
        ExampleSet.of_features(np.hstack(pile.views), records),
        FewShotClassifier(views=widths, descriptions=pile.descriptions),
        np.unique(pile.labels).tolist(),
    )
    guesses, left = advice.guesses, np.flatnonzero(~answered)
    if order == "own":
        return Turn(guesses, advice.queue, advice.wrong.mean() if advice.fitted else None)
    if order == "random" or is_starting(pile, answered):
        return Turn(guesses, left)
    return Turn(guesses, left[np.argsort(-advice.wrong[left])])


def small_backbone(pile: Pile, answered: np.ndarray) -> Turn:
    return live_page(pile.small, answered)


def static_pages(pile: Pile, answered: np.ndarray) -> Turn:
    """Rounds of `fit` and `predict --review` on DINOv2's class token, the least sure first."""
    features, left = pile.views[0], np.flatnonzero(~answered)
    if is_starting(pile, answered):
        return Turn(np.full(len(answered), ""), left)
    checked = np.ones(answered.sum(), bool)
    model = FewShotClassifier().fit(features[answered], pile.labels[answered], checked=checked)
    chances = model.predict_proba(features)
    confidence = chances.max(1) * model.familiarity(features)
    return Turn(model.classes_[chances.argmax(1)], left[np.argsort(confidence[left])])


def margin_sampling(pile: Pile, answered: np.ndarray) -> Turn:
    """Logistic regression on both backbones' outputs, the smallest lead first."""
    features = np.hstack([normalize(view - view.mean(0)) for view in pile.views[::3]])
    left = np.flatnonzero(~answered)
    if is_starting(pile, answered):
        return Turn(np.full(len(answered), ""), left)
    model = LogisticRegression(C=LOGISTIC_C, class_weight="balanced", max_iter=300)
    chances = model.fit(features[answered], pile.labels[answered]).predict_proba(features)
    second, best = np.sort(chances[left])[:, -2:].T
    return Turn(model.classes_[chances.argmax(1)], left[np.argsort(best - second)])


def is_starting(pile: Pile, answered: np.ndarray) -> bool:
    is_early = answered.sum() < RANDOM_PER_CLASS * len({*pile.labels})
    return bool(is_early or len({*pile.labels[answered]}) < 2)


METHODS: dict[str, Method] = {
    "rnnp label": live_page,
    "with small": small_backbone,
    "least sure first": partial(live_page, order="least sure"),
    "random order": partial(live_page, order="random"),
    "logistic, margin": margin_sampling,
    "token, least sure": static_pages,
}


class Moment(NamedTuple):
    answers: int
    wrong: float  # The share of the whole pile.
    estimate: float | None  # The same share, as the page gives it.


def sitting(method: Method, pile: Pile) -> Iterator[Moment]:
    """Answer until the last goal is met. To save time, later answers come a few at once."""
    answered = np.zeros(len(pile.labels), bool)
    while not answered.all():
        turn, answers = method(pile, answered), int(answered.sum())
        wrong = float(np.mean((turn.guesses != pile.labels) & ~answered))
        yield Moment(answers, wrong, turn.estimate)
        if wrong <= 1 - GOALS[-1] and answers >= ESTIMATED_FROM:
            return
        answered[turn.queue[: max(2, answers // 6)]] = True
    yield Moment(len(answered), 0, None)


def decisions(moments: Sequence[Moment], goal: float) -> float:
    """The answers after which the goal was first met, going in a line between two fits."""
    at = next(n for n, moment in enumerate(moments) if moment.wrong <= 1 - goal)
    before, after = moments[max(at - 1, 0)], moments[at]
    return float(np.interp(1 - goal, [after.wrong, before.wrong], [after.answers, before.answers]))


def estimate_errors(moments: Sequence[Moment]) -> list[float]:
    """In points: the estimate's mean distance from the truth, and its mean excess over it."""
    late = (each for each in moments if each.answers >= ESTIMATED_FROM)
    errors = [100 * (m.estimate - m.wrong) for m in late if m.estimate is not None] or [np.nan]
    return [float(np.abs(errors).mean()), float(np.mean(errors))]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sets", nargs="+", type=Path)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=[*METHODS])
    parser.add_argument("--seeds", type=int, default=1, help="how many times to draw the piles")
    options = parser.parse_args(arguments)

    estimating = [name for name in [*METHODS][:2] if name in options.methods]
    needed, errors = {}, {}
    for path in options.sets:
        whole = Pile.read(path)
        piles = [whole.drawn(ratio, seed) for ratio in (1, 10) for seed in range(options.seeds)]
        runs = {name: [[*sitting(METHODS[name], p)] for p in piles] for name in options.methods}
        needed[path.stem] = [
            np.mean([[decisions(run, goal) for goal in GOALS] for run in each], 0)
            for each in runs.values()
        ]
        errors[path.stem] = [np.mean([*map(estimate_errors, runs[n])], 0) for n in estimating]
    for title, names, table, cell in (
        ("decisions to 95% / 98%", options.methods, needed, "{:.0f} / {:.0f}"),
        ("points off / too high by", estimating, errors, "{:.1f} / {:+.1f}"),
    ):
        rows = [*table.items(), ("mean", np.mean([*table.values()], 0))]
        print_table([title, *names], ([n, *(cell.format(*p) for p in pairs)] for n, pairs in rows))


if __name__ == "__main__":
    main()

"""Refit the classifier's tuned numbers on development data, and print them beside today's.

    python benchmarks/refit.py --views FOLDER/*.npz --features FILE.npz ...

`--views` takes files that `evidence.py --save` wrote, and `--features` takes feature files, some
with people's `given_labels`. Never give it a set that final figures are measured on.

Each number is tried a step up and a step down, for as long as that lowers its group's loss by
enough to matter. Copy a new value into the module that the table names.

The losses know nothing of the classifier's laws, which cap the flags on small, clean sets and
beside a rare class. Today's numbers for the flags stop at those caps, so a refit would flag more.
"""

import argparse
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from importlib import import_module
from pathlib import Path

import numpy as np
import torch
from sklearn.metrics import f1_score, log_loss

import evidence
import feature_tasks
from measuring import print_table
from rnnp import FewShotClassifier
from rnnp.episode import Task
from rnnp.estimator import beliefs, misnamed, trials
from rnnp.labels.crowd import class_chances
from rnnp.testers import Sieve
from rnnp.testers.evidence import predict_with_evidence

STEP, MOST_STEPS, WORTHWHILE = 1.3, 3, 0.002  # A factor, and the least gain as a share of the loss.
SHAPES = (5, 5), (10, 25), (50, 5)  # Ways and shots.
MOST_CLEAN_FLAGGED = 0.035
TUNED = {
    "evidence": {
        "testers.evidence.views": "KNEE INNER_START PER_LEAD RIDGE_SHARPNESS WRONG",
        "testers.evidence.names": "SCALE WIDEST USEFUL FITS WEIGHT AS_FEATURES COUNTED_TWICE",
    },
    "swaps": {"estimator.misnamed": "CLEAR_LEAD LEAST_FIT"},
    "strangers": {"estimator.strangers": "RARE_LOOK", "estimator.norm": "SLOPE"},
    "miscount": {"estimator.trials": "UNSEEN_MISTAKES"},
    "flags": {"estimator.beliefs": "SHORT_LIST SLIGHT_DOUBT LEAST_DOUBT STANDS_OUT"},
    "votes": {"labels.crowd": "WORTH_OF_ABILITY WORTH_OF_MISTAKES"},
}


class Losses:
    """A method for each group in `TUNED`, which scores the numbers as they now stand."""

    def __init__(self, views: Sequence[Path], features: Sequence[Path], tasks: int) -> None:
        sources = [evidence.load(path, "best", save=None) for path in views]
        self.named = [
            evidence.draw(source, *condition, seed)
            for source in sources
            for condition in evidence.CONDITIONS
            for seed in range(tasks)
        ]
        self.sources = [feature_tasks.load(path, "small", None) for path in features]
        self.seeds, self.sieve, self._judged = range(tasks), Sieve(), cache(self._judge)

    @torch.no_grad()
    def evidence(self) -> float:
        """The log-loss of the pile's members, with all views and the names, and with the layers."""
        losses = []
        for task in self.named:
            labels, is_member = torch.eye(len(task.descriptions))[task.given], task.target >= 0
            for views, texts in (slice(None), task.descriptions), (slice(-1), None):
                support, pile = (np.hstack(each[views]) for each in (task.support, task.pile))
                seen = Task(
                    torch.from_numpy(support)[None],
                    labels[None],
                    torch.from_numpy(pile[is_member])[None],
                    views=tuple(view.shape[1] for view in task.support[views]),
                    descriptions=None if texts is None else torch.tensor(texts)[None],
                )
                logits = predict_with_evidence(self.sieve, seen).logits[0]
                target = torch.tensor(task.target[is_member])
                losses.append(float(torch.nn.functional.cross_entropy(logits, target)))
        return float(np.mean(losses))

    def swaps(self) -> float:
        """The share of swapped names that are missed, plus ten times the false alarms."""
        losses = []
        for task in self.named:
            swapped = task.descriptions[[1, 0, *range(2, len(task.descriptions))]]
            right, wrong = (
                misnamed.misnamed(task.support[-1][~task.wrong], task.given[~task.wrong], texts)
                for texts in (task.descriptions, swapped)
            )
            losses.append(10 * bool(right) + (0 not in wrong))
        return float(np.mean(losses))

    def strangers(self) -> float:
        """The log-loss of telling members from strangers."""
        losses = []
        for source in self.sources:
            for seed in self.seeds:
                task = feature_tasks.draw(source, min(5, source.truth.max()), 10, 0, seed)
                model = FewShotClassifier("nnp").fit(task.support, task.given)
                chances = model.familiarity(np.r_[task.query, task.strangers])
                losses.append(log_loss(np.arange(len(chances)) < len(task.query), chances))
        return float(np.mean(losses))

    def miscount(self) -> float:
        """The mean error of the share of flipped labels that is counted."""
        errors = [
            abs(np.mean([np.mean(1 - table.quality(t.given) - t.wrong) for t, table in cell]))
            for cell in self._cells(0.2)
        ]
        return float(np.mean(errors))

    def flags(self) -> float:
        """One less the flags' F1, plus a price for flagging too many clean labels."""

        def flagged(noise: float | None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
            for cell in self._cells(noise):
                found = [(task.wrong, beliefs.flags(table, task.given)) for task, table in cell]
                wrong, flags = map(np.concatenate, zip(*found, strict=True))
                yield wrong, flags

        scores = [f1_score(*pair) for noise in (0.2, None) for pair in flagged(noise)]
        excess = np.mean([flags.mean() for _, flags in flagged(0)]) - MOST_CLEAN_FLAGGED
        return float(1 - np.mean(scores) + 10 * max(excess, 0))

    def votes(self) -> float:
        """The log-loss of the true classes, given the votes of simulated crowds."""
        losses = []
        for rng in map(np.random.default_rng, range(10 * len(self.seeds))):
            ways, abilities = rng.integers(2, 10), rng.beta(3, 1.5, rng.integers(3, 30))
            truth = rng.integers(ways, size=200)
            habits = rng.dirichlet(np.ones(ways), (len(abilities), 1))
            guesses = (habits + rng.dirichlet(np.ones(ways), ways)) / 2
            votes = []
            for photo, true in enumerate(truth):
                for worker in rng.permutation(len(abilities))[:3]:
                    guess = rng.choice(ways, p=guesses[worker, true])
                    said = true if rng.random() < abilities[worker] else guess
                    votes.append((photo, worker, said))
            chances = class_chances(np.array(votes).T, np.full(len(truth), -1), int(ways)).toarray()
            losses.append(log_loss(truth, chances))
        return float(np.mean(losses))

    def _cells(
        self, noise: float | None
    ) -> Iterator[list[tuple[feature_tasks.Task, beliefs.Beliefs]]]:
        """Yield the tasks of each set and shape, each with its beliefs under today's shift."""
        for shift, cell in self._judged(noise):
            change = trials.UNSEEN_MISTAKES - shift
            yield [(task, table.shifted(change, task.given)) for task, table in cell]

    def _judge(self, noise: float | None) -> list:
        cells = []
        for source in self.sources:
            classes = source.truth.max() + 1
            shapes = {(min(ways, classes), shots) for ways, shots in SHAPES}
            for shape in shapes if noise is not None or source.given is not None else ():
                tasks = [feature_tasks.draw(source, *shape, noise, seed) for seed in self.seeds]
                tasks = [task for task in tasks if len({*task.given}) == shape[0]]
                fits = [FewShotClassifier().fit(task.support, task.given) for task in tasks]
                cell = [(task, fit.beliefs_) for task, fit in zip(tasks, fits, strict=True)]
                cells += [(trials.UNSEEN_MISTAKES, cell)] * bool(cell)
        return cells


def refit(module: str, name: str, loss: Callable[[], float], least: float) -> tuple[float, float]:
    """Move one number for as long as that pays. Return its new value, and the loss there."""
    home = import_module(f"rnnp.{module}")
    start = best = getattr(home, name)
    for factor in STEP, 1 / STEP:
        for _ in range(MOST_STEPS):
            setattr(home, name, float(f"{best * factor:.2g}"))
            if not (tried := loss()) < least * (1 - WORTHWHILE):
                break
            best, least = getattr(home, name), tried
        if best != start:
            break
    setattr(home, name, best)
    return best, least


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--views", type=Path, nargs="+", required=True)
    parser.add_argument("--features", type=Path, nargs="+", required=True)
    parser.add_argument("--groups", nargs="+", choices=TUNED, default=[*TUNED])
    parser.add_argument("--tasks", type=int, default=6, help="for each set and condition")
    options = parser.parse_args(arguments)
    losses = Losses(options.views, options.features, options.tasks)

    def rows() -> Iterator[list[str]]:
        for group in options.groups:
            least = (loss := getattr(losses, group))()
            for module, names in TUNED[group].items():
                for name in names.split():
                    today, before = getattr(import_module(f"rnnp.{module}"), name), least
                    best, least = refit(module, name, loss, least)
                    yield [
                        f"{module}.{name}",
                        str(today),
                        str(best),
                        f"{before:.4f}",
                        f"{least:.4f}",
                    ]

    print_table(["number", "today", "refitted", "loss before", "after"], rows())


if __name__ == "__main__":
    main()

"""Sieve beside classical heads and cleanlab, on any feature files or labelled photos.

    python benchmarks/classifiers.py FEATURES.npz PHOTO_FOLDER ...

A source runs clean and with labels flipped at random, or under its own human noise if it has
`given_labels`. Photos are embedded by DINOv2-small. Every method sees the same tasks. The
tables come out as Markdown. Needs the `benchmarks` extra.
"""

import argparse
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from cleanlab.classification import CleanLearning
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.preprocessing import normalize

from feature_tasks import Source, Task, draw, load, markdown
from rnnp import FewShotClassifier
from rnnp.nets.views import DINOV2
from rnnp.util.console import progress

# The best settings on development data, with clean labels and with wrong ones. In the rivals'
# favour, they are told which a task has.
C, C_WITH_CLEANLAB, SHRINKAGE, PENALTY = (30, 3), (30, 10), (0.3, 3), (0.1, 1)
JUDGES = "Sieve", "ridge", "cleanlab"  # Those that judge a label without letting it vote.


class Answer(NamedTuple):
    predicted: np.ndarray
    quality: np.ndarray = np.empty(0)  # Empty for a method that doesn't judge labels.
    flagged: np.ndarray = np.empty(0)


def normalised(task: Task) -> Task:
    """Unit length, centred on the supports, and unit length again."""
    support, query = normalize(task.support), normalize(task.query)
    centre = support.mean(0)
    return task._replace(support=normalize(support - centre), query=normalize(query - centre))


def told(task: Task, settings: tuple[float, float]) -> float:
    return settings[int(task.wrong.any())]


def with_tester(name: str, task: Task, **settings: float) -> Answer:
    model = FewShotClassifier(name, settings).fit(task.support, task.given)
    return Answer(model.predict(task.query), model.label_quality_, model.flagged_)


def regression(task: Task, c: tuple[float, float]) -> LogisticRegression:
    return LogisticRegression(C=told(task, c), class_weight="balanced", max_iter=1000)


def with_regression(task: Task) -> Answer:
    return Answer(regression(task, C).fit(task.support, task.given).predict(task.query))


def with_cleanlab(task: Task) -> Answer:
    model = CleanLearning(
        regression(task, C_WITH_CLEANLAB),
        seed=0,
        cv_n_folds=int(np.bincount(task.given).min().clip(2, 5)),
        # By default it never flags a label in a class of five photos or fewer.
        find_label_issues_kwargs={"min_examples_per_class": 1, "n_jobs": 1},
    )
    issues = model.fit(task.support, task.given).get_label_issues()
    return Answer(
        model.predict(task.query), issues.label_quality.values, issues.is_label_issue.values
    )


# A method with two forms is shown at the better one in each row.
METHODS: dict[str, list[Callable[[Task], Answer]]] = {
    "Sieve": [partial(with_tester, "sieve")],
    "NNP": [partial(with_tester, "nnp"), lambda task: with_tester("nnp", normalised(task))],
    "RNNP": [partial(with_tester, "rnnp"), lambda task: with_tester("rnnp", normalised(task))],
    "logistic": [lambda task: with_regression(normalised(task))],
    "LDA": [lambda task: with_tester("lda", task, shrinkage=told(task, SHRINKAGE))],
    "ridge": [lambda task: with_tester("ridge", task, penalty=told(task, PENALTY))],
    "cleanlab": [lambda task: with_cleanlab(normalised(task))],
}


def accuracies(tasks: list[Task], answers: list[Answer]) -> np.ndarray:
    return np.array(
        [100 * np.mean(a.predicted == t.target) for t, a in zip(tasks, answers, strict=True)]
    )


def best_answers(forms: list[Callable[[Task], Answer]], tasks: list[Task]) -> list[Answer]:
    answers = ([form(task) for task in tasks] for form in forms)
    return max(answers, key=lambda each: accuracies(tasks, each).mean())


def accuracy_row(tasks: list[Task], answers: dict[str, list[Answer]]) -> dict[str, str]:
    """The lead is over the row's best rival, picked in hindsight, with a paired 95% interval."""
    scores = {name: accuracies(tasks, each) for name, each in answers.items()}
    row = {name: f"{score.mean():.1f}" for name, score in scores.items()}
    lead = scores.pop("Sieve") - max(scores.values(), key=np.mean)
    margin = stats.t.ppf(0.975, len(lead) - 1) * stats.sem(lead)
    return row | {"Sieve's lead": f"{lead.mean():+.1f} ± {margin:.1f}"}


def flags_row(tasks: list[Task], answers: dict[str, list[Answer]]) -> dict[str, str]:
    """Flags are pooled over the tasks, and AUROC is their mean."""
    wrong, row = np.concatenate([task.wrong for task in tasks]), {}
    for name in JUDGES:
        flagged = np.concatenate([answer.flagged for answer in answers[name]])
        pairs = [(t.wrong, -a.quality) for t, a in zip(tasks, answers[name], strict=True)]
        areas = [roc_auc_score(*pair) for pair in pairs if pair[0].any()]
        row[name] = (
            f"{np.mean(areas):.3f}, {f1_score(wrong, flagged):.2f}"
            if areas
            else f"{flagged.mean():.1%}"
        )
    return row


def cells(
    source: Source, options: argparse.Namespace
) -> Iterator[tuple[dict[str, str], list[Task]]]:
    ways = min(options.ways, source.truth.max() + 1)
    for noise in (0, *options.noise) if source.given is None else (None,):
        for shots in options.shots:
            count = max(2, options.labels // (ways * shots))
            tasks = [draw(source, ways, shots, noise, seed) for seed in range(count)]
            wrong = np.concatenate([task.wrong for task in tasks]).mean()
            kind = f"{noise:.0%} flipped" if noise else f"{wrong:.0%} human" if wrong else "clean"
            yield {"labels": kind, "shots": str(shots)}, tasks


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sources", type=Path, nargs="+")
    parser.add_argument("--ways", type=int, default=20, help="at most")
    parser.add_argument("--shots", type=int, nargs="+", default=[10, 35], help="at most")
    parser.add_argument("--noise", type=float, nargs="+", default=[0.2], help="rates of flips")
    parser.add_argument("--labels", type=int, default=5000, help="in all the tasks of a row")
    parser.add_argument("--backbone", default=DINOV2, help="for photos")
    parser.add_argument("--image-size", type=int, help="for photos")
    options = parser.parse_args(arguments)

    accuracy, flags = [], []
    for path in options.sources:
        source, data = load(path, options.backbone, options.image_size), {"data": path.stem}
        for heading, tasks in cells(source, options):
            answers = {
                name: best_answers(forms, tasks)
                for name, forms in progress(path.stem, METHODS.items(), unit="method")
            }
            accuracy.append(data | heading | accuracy_row(tasks, answers))
            flags.append(data | heading | flags_row(tasks, answers))
    print(f"Accuracy in percent:\n\n{markdown(accuracy)}\n")
    print(f"AUROC and the flags' F1, or the share of clean labels flagged:\n\n{markdown(flags)}")


if __name__ == "__main__":
    main()

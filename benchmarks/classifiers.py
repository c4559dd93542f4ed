"""Sieve beside classical heads and cleanlab, on any feature files or labelled photos.

    python benchmarks/classifiers.py FEATURES.npz PHOTO_FOLDER ...

A source runs clean and with labels flipped at random, or under its own human noise if it has
`given_labels`. Photos are embedded as `rnnp audit` would. Every method sees the same tasks. The
tables come out as Markdown. Needs the `benchmarks` extra.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from cleanlab.classification import CleanLearning
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.preprocessing import normalize

from rnnp import FewShotClassifier
from rnnp.console import progress
from rnnp.data.features import read_features
from rnnp.defaults import DEFAULT_BACKBONE
from rnnp.photos.embedding import embed_files
from rnnp.photos.encoder import Encoder
from rnnp.photos.sources import find_labelled

MOST_WAYS, QUERIES = 20, 20
STRANGER_WAYS, STRANGER_SHOTS, STRANGER_NOISE = 5, 10, 0.2
# The best settings on development data, with clean labels and with wrong ones. In the rivals'
# favour, they are told which a task has.
C, C_WITH_CLEANLAB, SHRINKAGE, PENALTY = (30, 3), (30, 10), (0.3, 3), (0.1, 1)
JUDGES = "Sieve", "ridge", "cleanlab"  # Those that judge a label without letting it vote.


class Source(NamedTuple):
    features: np.ndarray
    truth: np.ndarray
    given: np.ndarray | None


class Task(NamedTuple):
    support: np.ndarray
    given: np.ndarray
    wrong: np.ndarray
    query: np.ndarray
    target: np.ndarray
    strangers: np.ndarray


class Answer(NamedTuple):
    predicted: np.ndarray
    quality: np.ndarray | None = None
    flagged: np.ndarray | None = None


def load(path: Path, backbone: str, image_size: int | None) -> Source:
    if path.suffix == ".npz":
        file = read_features(path)
        return Source(file.values.numpy(), file.labels, file.given_labels)
    photos = find_labelled(path)
    outcomes = embed_files([photo.path for photo in photos], Encoder.named(backbone, image_size))
    pairs = zip(outcomes, photos, strict=True)
    read = [(found.features, photo.label) for found, photo in pairs if not isinstance(found, str)]
    features, labels = zip(*read, strict=True)
    return Source(np.stack(features), np.unique(labels, return_inverse=True)[1], None)


def draw(source: Source, ways: int, shots: int, noise: float | None, seed: int) -> Task:
    """With `noise` None, the supports are drawn by the labels that people gave."""
    rng = np.random.default_rng(seed)
    position = rng.permutation(source.truth.max() + 1)  # The first `ways` are the task's.
    order = rng.permutation(len(source.truth))
    truth = position[source.truth[order]]
    filed = position[source.given[order]] if noise is None else truth.copy()
    # Classes outside the task give up as many images, or people's mistakes would be overdrawn.
    own = (np.flatnonzero(truth == way) for way in range(len(position)))
    held = np.concatenate([rows[: min(QUERIES, len(rows) // 3)] for rows in own])
    filed[held] = -1
    query = held[truth[held] < ways]
    support = np.concatenate([np.flatnonzero(filed == way)[:shots] for way in range(ways)])
    given = filed[support]
    flips = rng.random(len(given)) < (noise or 0)
    given = (given + flips * rng.integers(1, ways, len(given))) % ways
    strangers, features = np.flatnonzero(truth >= ways)[: len(query)], source.features[order]
    wrong = given != truth[support]
    return Task(features[support], given, wrong, features[query], truth[query], features[strangers])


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


def strangers_row(source: Source, count: int) -> dict[str, str]:
    ways, chances = min(STRANGER_WAYS, source.truth.max()), []
    for seed in range(count):
        task = draw(source, ways, STRANGER_SHOTS, STRANGER_NOISE, seed)
        model = FewShotClassifier().fit(task.support, task.given)
        chances.append((model.familiarity(task.query), model.familiarity(task.strangers)))
    areas = [stats.mannwhitneyu(*pair).statistic / len(pair[0]) / len(pair[1]) for pair in chances]
    members, strangers = map(np.concatenate, zip(*chances, strict=True))
    return {
        "AUROC": f"{np.mean(areas):.3f}",
        "members under 0.5": f"{np.mean(members < 0.5):.1%}",
        "strangers under 0.5": f"{np.mean(strangers < 0.5):.0%}",
    }


def cells(
    source: Source, options: argparse.Namespace
) -> Iterator[tuple[dict[str, str], list[Task]]]:
    ways = min(MOST_WAYS, source.truth.max() + 1)
    for noise in (0, *options.noise) if source.given is None else (None,):
        for shots in options.shots:
            count = max(2, options.labels // (ways * shots))
            tasks = [draw(source, ways, shots, noise, seed) for seed in range(count)]
            wrong = np.concatenate([task.wrong for task in tasks]).mean()
            kind = f"{noise:.0%} flipped" if noise else f"{wrong:.0%} human" if wrong else "clean"
            yield {"labels": kind, "shots": str(shots)}, tasks


def markdown(rows: list[dict[str, str]]) -> str:
    lines = [rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sources", type=Path, nargs="+")
    parser.add_argument("--shots", type=int, nargs="+", default=[10, 35], help="at most")
    parser.add_argument("--noise", type=float, nargs="+", default=[0.2], help="rates of flips")
    parser.add_argument("--labels", type=int, default=5000, help="in all the tasks of a row")
    parser.add_argument("--backbone", default=DEFAULT_BACKBONE, help="for photos")
    parser.add_argument("--image-size", type=int, help="for photos")
    options = parser.parse_args()

    accuracy, flags, strangers = [], [], []
    for path in options.sources:
        source, data = load(path, options.backbone, options.image_size), {"data": path.stem}
        for heading, tasks in cells(source, options):
            answers = {
                name: best_answers(forms, tasks)
                for name, forms in progress(path.stem, METHODS.items(), unit="method")
            }
            accuracy.append(data | heading | accuracy_row(tasks, answers))
            flags.append(data | heading | flags_row(tasks, answers))
        if source.truth.max() > 1:
            strangers.append(data | strangers_row(source, max(1, options.labels // 25)))
    print(f"Accuracy in percent:\n\n{markdown(accuracy)}\n")
    print(f"AUROC and the flags' F1, or the share of clean labels flagged:\n\n{markdown(flags)}\n")
    if strangers:
        print(f"Familiarity:\n\n{markdown(strangers)}")


if __name__ == "__main__":
    main()

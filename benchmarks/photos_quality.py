"""How well wrong labels are found, and new photos classified, beside cleanlab and two baselines.

    python benchmarks/photos_quality.py FEATURES.npz
    python benchmarks/photos_quality.py MINI_IMAGENET_FOLDER

A file holds `features` and `labels`. Its labels are flipped at random, unless it also holds real
noise as `given_labels`. A folder's photos are embedded as `rnnp audit` would. Every method sees the
same tasks: 10 classes of 5 to 20 photos, and 15 more photos per class to classify.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from cleanlab.classification import CleanLearning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import normalize

from rnnp import FewShotClassifier
from rnnp.console import progress
from rnnp.data.features import read_features
from rnnp.data.sources.flat import find_table, read_table
from rnnp.defaults import DEFAULT_BACKBONE
from rnnp.photos.embedding import embed_files
from rnnp.photos.encoder import Encoder

WAYS, FEWEST, MOST, QUERIES = 10, 5, 20, 15
SMALLEST_LABEL = 3  # After the flips, so that cross-validation has folds to work with.
# Logistic regression's C: the best on validation classes. In the rivals' favour, they are told
# whether a task has wrong labels.
C_IF_CLEAN, C_IF_NOISY, C_IF_NOISY_WITH_CLEANLAB = 30, 3, 10


class Pool(NamedTuple):
    features: np.ndarray
    truth: np.ndarray
    given: np.ndarray | None


class Task(NamedTuple):
    support: np.ndarray
    given: np.ndarray
    wrong: np.ndarray
    query: np.ndarray
    target: np.ndarray


class Result(NamedTuple):
    quality: np.ndarray
    flagged: np.ndarray
    predicted: np.ndarray


def load(source: Path, split: str, per_class: int, backbone: str) -> Pool:
    if source.is_file():
        features = read_features(source)
        return Pool(features.values.numpy(), features.labels, features.given_labels)
    table = find_table(source, split)
    if table is None:
        raise SystemExit(f"{source} needs an images folder, and {split}.csv beside it or in split.")
    labels = pd.Series(read_table(table)).sort_index()
    chosen = labels.groupby(labels).sample(per_class, random_state=0)
    features = []
    for outcome in embed_files(
        [source / "images" / n for n in chosen.index], Encoder.named(backbone)
    ):
        if isinstance(outcome, str):
            raise SystemExit(f"A photo is unreadable: {outcome}")
        features.append(outcome.features)
    return Pool(np.stack(features), pd.factorize(chosen)[0], None)


def draw(pool: Pool, noise: float | None, seed: list[int]) -> Task:
    """Every rate of flips gets the same photos. With `noise` None, people's labels are given."""
    rng = np.random.default_rng(seed)
    filed = pool.given if noise is None else pool.truth
    classes = rng.choice(np.unique(pool.truth), WAYS, replace=False)
    sizes = rng.integers(FEWEST, MOST + 1, WAYS)
    support = np.concatenate(
        [
            rng.permutation(np.flatnonzero(filed == c))[:n]
            for c, n in zip(classes, sizes, strict=True)
        ]
    )
    spare = np.setdiff1d(np.arange(len(filed)), support)
    query = np.concatenate(
        [rng.permutation(spare[pool.truth[spare] == c])[:QUERIES] for c in classes]
    )
    position = np.full(
        pool.truth.max() + 1, -1
    )  # A person's mistake may be of none of the classes.
    position[classes] = np.arange(WAYS)
    truth = position[pool.truth[support]]
    given = position[filed[support]] if noise is None else flip(truth, noise, rng)
    features = pool.features
    return Task(
        features[support], given, given != truth, features[query], position[pool.truth[query]]
    )


def flip(truth: np.ndarray, noise: float, rng: np.random.Generator) -> np.ndarray:
    """Each label moves to another class on its own. Every class keeps a right one."""
    while True:
        shift = rng.integers(1, WAYS, len(truth)) * (rng.random(len(truth)) < noise)
        given = (truth + shift) % WAYS
        if len(set(truth[shift == 0])) == WAYS and np.bincount(given).min() >= SMALLEST_LABEL:
            return given


def normalised(task: Task) -> Task:
    """Unit length, centred on the supports, and unit length again. The rivals do better so."""
    support, query = normalize(task.support), normalize(task.query)
    centre = support.mean(0)
    return task._replace(support=normalize(support - centre), query=normalize(query - centre))


def with_tester(name: str, task: Task) -> Result:
    model = FewShotClassifier(name).fit(task.support, task.given)
    return Result(model.label_quality_, model.flagged_, model.predict(task.query))


def regression(task: Task, c_if_noisy: float) -> LogisticRegression:
    return LogisticRegression(C=c_if_noisy if task.wrong.any() else C_IF_CLEAN, max_iter=1000)


def folds(task: Task) -> int:
    return min(5, int(np.bincount(task.given).min()))


def with_regression(task: Task) -> Result:
    model = regression(task, C_IF_NOISY)
    held_out = cross_val_predict(
        model, task.support, task.given, cv=folds(task), method="predict_proba"
    )
    return Result(
        held_out[np.arange(len(held_out)), task.given],
        held_out.argmax(1) != task.given,
        model.fit(task.support, task.given).predict(task.query),
    )


def with_cleanlab(task: Task) -> Result:
    # By default it never flags a label in a class of five photos or fewer.
    options = {"min_examples_per_class": 1, "n_jobs": 1}
    model = CleanLearning(
        regression(task, C_IF_NOISY_WITH_CLEANLAB),
        seed=0,
        cv_n_folds=folds(task),
        find_label_issues_kwargs=options,
    )
    issues = model.fit(task.support, task.given).get_label_issues()
    return Result(
        issues.label_quality.values, issues.is_label_issue.values, model.predict(task.query)
    )


METHODS: dict[str, Callable[[Task], Result]] = {
    "Sieve": partial(with_tester, "sieve"),
    "cleanlab": lambda task: with_cleanlab(normalised(task)),
    "logistic regression": lambda task: with_regression(normalised(task)),
    "NNP": partial(with_tester, "nnp"),
    "NNP, normalised": lambda task: with_tester("nnp", normalised(task)),
}


def report(tasks: list[Task]) -> pd.DataFrame:
    """AUROC is the mean over tasks. Intervals are 95%, and the lead is paired by task."""
    wrong = np.concatenate([task.wrong for task in tasks])
    rows, accuracies = {}, {}
    for name, method in METHODS.items():
        runs = [(task, method(task)) for task in progress(name, tasks, unit="task")]
        flagged = np.concatenate([result.flagged for _, result in runs])
        accuracies[name] = np.array([100 * np.mean(r.predicted == t.target) for t, r in runs])
        row = {"flagged %": f"{100 * flagged.mean():.1f}"}
        if wrong.any():
            areas = [roc_auc_score(t.wrong, -r.quality) for t, r in runs if t.wrong.any()]
            row["precision %"] = f"{100 * wrong[flagged].mean():.1f}"
            row["recall %"] = f"{100 * flagged[wrong].mean():.1f}"
            row["AUROC"] = interval(np.array(areas), 3)
        row["accuracy %"] = interval(accuracies[name], 1)
        row["Sieve's lead"] = interval(accuracies["Sieve"] - accuracies[name], 1)
        rows[name] = row
    return pd.DataFrame(rows).T


def interval(values: np.ndarray, digits: int) -> str:
    margin = 1.96 * values.std(ddof=1) / len(values) ** 0.5
    return f"{values.mean():.{digits}f} ± {margin:.{digits}f}"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("source", type=Path)
    parser.add_argument("--tasks", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--split", default="test", help="for a folder")
    parser.add_argument("--per-class", type=int, default=100, help="for a folder: photos to embed")
    parser.add_argument("--backbone", default=DEFAULT_BACKBONE, help="for a folder")
    options = parser.parse_args()
    if options.per_class < MOST + QUERIES:
        parser.error(f"--per-class needs to be {MOST + QUERIES} or more")

    pool = load(options.source, options.split, options.per_class, options.backbone)
    print(f"{options.source}: {pool.features.shape} features, {options.tasks} tasks")
    for noise in (0, 0.2, 0.4) if pool.given is None else (0, None):
        tasks = [draw(pool, noise, [options.seed, number]) for number in range(options.tasks)]
        realised = np.concatenate([task.wrong for task in tasks]).mean()
        title = "The given labels" if noise is None else f"{noise:.0%} flipped"
        print(f"\n{title} ({realised:.1%} wrong)\n{report(tasks).to_string()}", flush=True)


if __name__ == "__main__":
    main()

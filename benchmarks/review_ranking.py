"""Precision and recall along the audit's ranking of people's mistakes, beside cleanlab's.

    python benchmarks/review_ranking.py FILE.npz ...

Each feature file needs the true `labels`, and people's `given_labels`. cleanlab gets the
cross-validated chances of a logistic regression. In its favour, the penalty and the score are
chosen in hindsight: for its ranking by average precision, and for its flags by F1.
Needs the `benchmarks` extra.
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from cleanlab.filter import find_label_issues
from cleanlab.rank import get_label_quality_scores
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, f1_score
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import normalize

from measuring import print_table
from rnnp import audit_photos

SHARES = 0.05, 0.1, 0.2, 0.3, 0.5
PENALTIES = 0.3, 1, 3, 10, 30  # As scikit-learn's C.
SCORES = "self_confidence", "normalized_margin"


class Found(NamedTuple):
    ranking: np.ndarray  # The rows, the most doubtful first.
    flagged: np.ndarray  # A mask.


def by_rnnp(file: Path) -> Found:
    examples = audit_photos(file).examples
    ranking = np.array([int(example.path.name) for example in examples])
    flagged = np.array([example.flagged for example in examples])
    return Found(ranking, flagged[np.argsort(ranking)])


def by_cleanlab(features: np.ndarray, given: np.ndarray, wrong: np.ndarray) -> Found:
    points = normalize(features)
    points = normalize(points - points.mean(0))
    qualities, flags = [], []
    for c in PENALTIES:
        regression = LogisticRegression(C=c, max_iter=500)
        chances = cross_val_predict(regression, points, given, cv=5, method="predict_proba")
        qualities += [get_label_quality_scores(given, chances, method=name) for name in SCORES]
        flags.append(find_label_issues(given, chances, n_jobs=1))
    quality = max(qualities, key=lambda each: average_precision_score(wrong, -each))
    return Found(np.argsort(quality), max(flags, key=lambda each: f1_score(wrong, each)))


def cells(found: Found, wrong: np.ndarray) -> Iterator[str]:
    def of(rows: np.ndarray) -> str:
        hits = 100 * wrong[rows].sum()
        return f"{hits / max(len(rows), 1):.0f} / {hits / wrong.sum():.0f}"

    yield f"{found.flagged.mean():.0%}: {of(np.flatnonzero(found.flagged))}"
    yield from (of(found.ranking[: round(share * len(wrong))]) for share in SHARES)
    yield f"{average_precision_score(wrong, -np.argsort(found.ranking)):.3f}"


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    rows = []
    for file in parser.parse_args(arguments).files:
        with np.load(file) as arrays:
            features = arrays["features"].astype(np.float32)
            wrong = arrays["given_labels"] != arrays["labels"]
            given = np.unique(arrays["given_labels"], return_inverse=True)[1]
        rows += [
            [f"{file.stem}, {wrong.mean():.0%} wrong", *cells(by_rnnp(file), wrong)],
            ["cleanlab", *cells(by_cleanlab(features, given, wrong), wrong)],
        ]
    shares = [f"{share:.0%}" for share in SHARES]
    print_table(["precision / recall", "default flags", *shares, "average precision"], rows)


if __name__ == "__main__":
    main()

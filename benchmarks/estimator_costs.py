"""What `FewShotClassifier` costs to fit, and then to ask, on generated features.

    python benchmarks/estimator_costs.py [--cleanlab]

Each row runs in a new process, so that its peak memory is its own. A fifth of the labels are wrong.
"""

import argparse
import resource
import statistics
import sys
import time
import timeit
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import normalize

from rnnp import FewShotClassifier

SIZES = [(2000, 100), (10_000, 250), (25_000, 1000), (100_000, 1000), (200_000, 2000)]
AGAINST_CLEANLAB = 100_000, 1000
PILES, VIEWS = (200, 2000, 20_000, 100_000), [384, 384, 384, 768]
RSS_UNIT = 1 if sys.platform == "darwin" else 1024


def generate(examples: int, classes: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Features of length 1, their labels, and which of those are wrong.

    As in real sets, classes come in kinds that resemble each other, some directions vary more than
    others, and half of the mistakes stay within a kind.
    """
    rng, truth = np.random.default_rng(0), np.arange(examples) % classes
    kinds, means, features = (
        rng.standard_normal((n, 384), np.float32) for n in (classes, classes, examples)
    )
    features *= 2
    features += (kinds[np.arange(classes) // 10] + 0.6 * means)[truth]
    features /= np.arange(10, 394, dtype=np.float32) ** 0.5
    of_kind = (truth // 10 * 10 + rng.integers(10, size=examples)) % classes
    others = np.where(rng.random(examples) < 0.5, of_kind, rng.integers(classes, size=examples))
    labels = np.where(rng.random(examples) < 0.21, others, truth)
    return normalize(features, copy=False), labels, labels != truth


def row(examples: int, classes: int, tester: str = "sieve") -> str:
    features, labels, wrong = generate(examples, classes)
    started = time.perf_counter()
    model = FewShotClassifier(tester).fit(features, labels)
    fit = time.perf_counter() - started
    query = statistics.median(timeit.repeat(lambda: model.predict(features[:1]), number=1))
    costs = f"{fit:.1f} s | {1000 * query:.1f} ms"
    return _row(
        f"{examples:,} x {classes:,}, {tester}", costs, wrong, model.label_quality_, model.flagged_
    )


def cleanlab_row(examples: int, classes: int) -> str:
    """Cleanlab's own recipe. It only finds the wrong labels, and fits no final classifier."""
    from cleanlab.filter import find_label_issues
    from cleanlab.rank import get_label_quality_scores

    features, labels, wrong = generate(examples, classes)
    started = time.perf_counter()
    regression = LogisticRegression()
    chances = cross_val_predict(regression, features, labels, cv=5, method="predict_proba")
    flagged = find_label_issues(labels, chances, n_jobs=1)
    quality = get_label_quality_scores(labels, chances)
    costs = f"{time.perf_counter() - started:.1f} s | "
    return _row(f"{examples:,} x {classes:,}, cleanlab", costs, wrong, quality, flagged)


def _row(
    title: str, costs: str, wrong: np.ndarray, quality: np.ndarray, flagged: np.ndarray
) -> str:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * RSS_UNIT / 1e9
    found = f"{roc_auc_score(wrong, -quality):.3f}, {f1_score(wrong, flagged):.2f}"
    return f"| {title} | {costs} | {peak:.1f} GB | {found} |"


def pile_row(size: int, examples: int = 200, classes: int = 10) -> str:
    """A fit with every kind of evidence, at the widths of the backbone `best`."""
    rng, labels = np.random.default_rng(0), np.arange(examples + size) % classes
    means = rng.standard_normal((classes, sum(VIEWS)), np.float32)
    features = means[labels] + 4 * rng.standard_normal((len(labels), sum(VIEWS)), np.float32)
    model = FewShotClassifier(views=VIEWS, descriptions=dict(enumerate(means[:, -VIEWS[-1] :])))
    started = time.perf_counter()
    model.fit(features[:examples], labels[:examples], unlabelled=features[examples:])
    model.next_questions(10)
    return f"| {size:,} | {time.perf_counter() - started:.2f} s |"


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cleanlab", action="store_true", help="time it too, which takes minutes")
    parser.add_argument("--tiny", action="store_true", help="only check that the script runs")
    options = parser.parse_args(arguments)
    tiny = options.tiny
    print("| examples x classes | `fit` | one query | peak memory | wrong labels: AUROC, F1 |")
    print("| --- | ---: | ---: | ---: | ---: |")
    if tiny:
        print(row(60, 2))
        if options.cleanlab:
            print(cleanlab_row(60, 2))
    else:
        with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
            for size in SIZES:
                print(pool.submit(row, *size).result(), flush=True)
            print(pool.submit(row, *AGAINST_CLEANLAB, "nnp").result(), flush=True)
            if options.cleanlab:
                print(pool.submit(cleanlab_row, *AGAINST_CLEANLAB).result(), flush=True)
    print("\n| pile, with 200 examples | `fit` and `next_questions` |\n| --- | ---: |")
    for rows in [10] if tiny else PILES:
        print(pile_row(rows), flush=True)


if __name__ == "__main__":
    main()

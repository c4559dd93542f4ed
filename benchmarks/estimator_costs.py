"""What `FewShotClassifier` costs to fit, and then to ask, on generated 384-d features.

    python benchmarks/estimator_costs.py

Each size runs in a new process, so that its peak memory is its own.
"""

import resource
import statistics
import sys
import time
import timeit
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from rnnp import FewShotClassifier
from rnnp.defaults import MAX_CLASSES, MAX_EXAMPLES

SIZES = [(2000, 100, "float32"), *((MAX_EXAMPLES, MAX_CLASSES, t) for t in ("float32", "float64"))]
RSS_UNIT = 1 if sys.platform == "darwin" else 1024


def row(examples: int, classes: int, dtype: str) -> str:
    rng, labels = np.random.default_rng(0), np.arange(examples) % classes
    features = rng.normal(size=(classes, 384))[labels] + 2 * rng.normal(size=(examples, 384))
    features = features.astype(dtype)
    started = time.perf_counter()
    model = FewShotClassifier().fit(features, labels)
    fit = time.perf_counter() - started
    query = statistics.median(timeit.repeat(lambda: model.predict(features[:1]), number=1))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * RSS_UNIT / 1e9
    return (
        f"| {examples:,} x {classes}, {dtype} | {fit:.1f} s | {1000 * query:.1f} ms "
        f"| 1/{fit / query:,.0f} | {peak:.1f} GB |"
    )


if __name__ == "__main__":
    print("| examples x classes | `fit` | one query | of `fit` | peak memory |")
    print("| --- | ---: | ---: | ---: | ---: |")
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for size in SIZES:
            print(pool.submit(row, *size).result(), flush=True)

"""Every tester's accuracy and time on one episode with hundreds of classes.

    python benchmarks/many_classes.py

The features are generated. The episode has 5 shots and 5 queries a class, and 20% wrong labels.
"""

from collections.abc import Sequence

import numpy as np

from estimator_costs import generate
from measuring import is_tiny, print_table
from rnnp import evaluate
from rnnp.testers import TESTERS

WAYS, SHOTS, QUERIES = (500, 1000), 5, 5
LEFT_OUT = ("tranfs",)  # Its bundled weights know 5 ways.


def cell(tester: str, ways: int) -> str:
    features, *_ = generate(ways * (SHOTS + QUERIES), ways)
    labels = np.arange(len(features)) % ways
    result = evaluate(
        tester, features, labels, ways=ways, shots=SHOTS, queries=QUERIES, episodes=1, noise=0.2
    )
    return f"{result.accuracy:.1f}% in {result.seconds:.2f} s"


def main(arguments: Sequence[str] | None = None) -> None:
    sizes = [6] if is_tiny(__doc__, arguments) else WAYS
    testers = [n for n, build in TESTERS.items() if n not in LEFT_OUT and not build().needs_pixels]
    rows = ([f"`{name}`", *(cell(name, ways) for ways in sizes)] for name in testers)
    print_table(["tester", *(f"{ways:,} classes" for ways in sizes)], rows)


if __name__ == "__main__":
    main()

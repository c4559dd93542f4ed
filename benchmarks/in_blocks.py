"""What Sieve loses by working in blocks, on sets that it can also take at once.

    python benchmarks/in_blocks.py FEATURES.npz ...

A file without `given_labels` has a fifth of its labels flipped. Wrong labels are sought in a fit
to the whole file. Accuracy is against the true labels, cross-validated, with a paired 95% interval.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import stats
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from feature_tasks import load, markdown
from rnnp import FewShotClassifier
from rnnp.defaults import MAX_COMPARED
from rnnp.nets.views import DINOV2


def compare(path: Path, folds: int) -> dict[str, str]:
    features, truth, given = load(path, DINOV2, None)
    if given is None:
        rng, ways = np.random.default_rng(0), truth.max() + 1
        given = (truth + (rng.random(len(truth)) < 0.2) * rng.integers(1, ways, len(truth))) % ways
    found, right, splits = {}, {}, StratifiedKFold(folds, shuffle=True, random_state=0)
    for name, most_at_once in ("at once", MAX_COMPARED), ("in blocks", 0):
        model = FewShotClassifier(tester_params={"most_at_once": most_at_once})
        right[name] = 100.0 * (cross_val_predict(model, features, given, cv=splits) == truth)
        model.fit(features, given)
        area = roc_auc_score(given != truth, -model.label_quality_)
        found[f"AUROC, F1 {name}"] = f"{area:.3f}, {f1_score(given != truth, model.flagged_):.2f}"
    change = right["in blocks"] - right["at once"]
    accuracy = {f"accuracy {name}": f"{each.mean():.1f}" for name, each in right.items()}
    margin = stats.norm.ppf(0.975) * stats.sem(change)
    return (
        {"data": path.stem} | found | accuracy | {"change": f"{change.mean():+.2f} ± {margin:.2f}"}
    )


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--folds", type=int, default=5)
    options = parser.parse_args(arguments)
    print(markdown([compare(path, options.folds) for path in options.files]))


if __name__ == "__main__":
    main()

"""How often several workers' votes give the true class: by majority, by CROWDLAB, and by rnnp.

    python benchmarks/votes.py FILE.npz ... [--features token]

Each file has features, the true `labels`, and the votes as `vote_rows`, `vote_workers` and
`vote_labels`. CROWDLAB needs `pip install cleanlab`, and is left out without it. It gets held-out
chances from tuned logistic regression, and also from Sieve. The AUROC is for
finding each method's own wrong labels. The table comes out as Markdown.
"""

import argparse
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import StandardScaler

from feature_tasks import markdown
from rnnp import FewShotClassifier
from rnnp.labels.crowd import class_chances
from rnnp.labels.record import Record, Vote
from rnnp.labels.votes import numbered_votes, settled_by_votes
from rnnp.photos.example_set import ExampleSet
from rnnp.photos.judging import judge

Method = tuple[str, np.ndarray, np.ndarray]  # Its name, its labels, and how sure it is of each.


def read_votes(path: Path, name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The features, the true classes, and [photos, workers] votes, with NaN for none."""
    with np.load(path) as file:
        classes, truth = np.unique(file["labels"], return_inverse=True)
        workers = np.unique(file["vote_workers"], return_inverse=True)[1]
        votes = np.full((len(truth), workers.max() + 1), np.nan)
        votes[file["vote_rows"], workers] = np.searchsorted(classes, file["vote_labels"])
        return file[name].astype(np.float32), truth, votes


def by_majority(votes: np.ndarray, classes: int) -> Method:
    """Ties are broken at random."""
    counts = (votes[..., None] == np.arange(classes)).sum(1)
    labels = (counts + np.random.default_rng(0).random(counts.shape) / 2).argmax(1)
    return "majority vote", labels, counts.max(1) / counts.sum(1)


def by_rnnp(features: np.ndarray, votes: np.ndarray) -> Iterator[Method]:
    cast = [
        tuple(Vote(str(int(v)), str(worker)) for worker, v in enumerate(row) if not np.isnan(v))
        for row in votes
    ]
    records = settled_by_votes([Record(each[0].label, each) for each in cast])
    classes = sorted({vote.label for each in cast for vote in each})
    alone = class_chances(
        numbered_votes(cast, classes), np.full(len(cast), -1), len(classes)
    ).toarray()
    yield "rnnp, the votes alone", np.array(classes, int)[alone.argmax(1)], alone.max(1)

    judgement = judge(ExampleSet.of_features(features, records), FewShotClassifier())
    verdicts = [*judgement.verdicts.values()]
    quality = np.array([verdict.label_quality for verdict in verdicts])
    yield "rnnp's label", np.array([verdict.label for verdict in verdicts], int), quality
    suggested = np.array([verdict.suggested_label for verdict in verdicts], int)
    yield "rnnp's suggested label", suggested, np.maximum(quality, 1 - quality)


def by_crowdlab(features: np.ndarray, votes: np.ndarray, majority: np.ndarray) -> Iterator[Method]:
    from cleanlab.multiannotator import get_label_quality_multiannotator

    scaled = StandardScaler().fit_transform(features)
    fits = (
        cross_val_predict(
            LogisticRegression(C=c, max_iter=500), scaled, majority, cv=10, method="predict_proba"
        )
        for c in (0.001, 0.003, 0.01, 0.03, 0.1)
    )
    looks = {
        "logistic regression": min(fits, key=lambda chances: log_loss(majority, chances)),
        "Sieve": cross_val_predict(
            FewShotClassifier(), features, majority, cv=10, method="predict_proba"
        ),
    }
    for name, chances in looks.items():
        for calibrate in False, True:
            found = get_label_quality_multiannotator(
                votes, chances, calibrate_probs=calibrate, verbose=False
            )["label_quality"]
            title = f"CROWDLAB on {name}{', calibrated' * calibrate}"
            quality = found["consensus_quality_score"].to_numpy()
            yield title, found["consensus_label"].to_numpy(), quality


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--features", default="features", help="the name of their array")
    parser.add_argument("--no-crowdlab", action="store_true", help="skip it, to save time")
    options = parser.parse_args(arguments)

    rows = []
    for path in options.files:
        features, truth, votes = read_votes(path, options.features)
        methods = [majority := by_majority(votes, truth.max() + 1), *by_rnnp(features, votes)]
        if find_spec("cleanlab") and not options.no_crowdlab:
            methods += by_crowdlab(features, votes, majority[1])
        for name, labels, sureness in methods:
            right = labels == truth
            auroc = "-" if right.all() else f"{roc_auc_score(right, sureness):.3f}"
            row = {"data": path.stem, "method": name, "right": f"{right.mean():.1%}"}
            rows.append(row | {"AUROC": auroc})
    print(markdown(rows))


if __name__ == "__main__":
    main()

"""Whether what the photo commands say of a model is so: its accuracy, twin classes and strangers.

    python benchmarks/trust.py FEATURES.npz PHOTO_FOLDER ...

A source that has `given_labels` keeps its own wrong labels. The tables come out as Markdown.
"""

import argparse
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from feature_tasks import Source, draw, load, markdown
from rnnp import FewShotClassifier
from rnnp.defaults import FAMILIAR, SURE
from rnnp.estimator.cross_validation import cross_validate
from rnnp.labels.record import Record
from rnnp.nets.views import DINOV2
from rnnp.photos.example_set import ExampleSet
from rnnp.photos.judging import judge
from rnnp.util.console import progress

MOST_WAYS, SHOTS = 10, (10, 30)
STRANGER_WAYS, STRANGER_SHOTS, STRANGER_NOISE, JUNK = 5, 10, 0.2, 3
ODD_CLASSES = {
    "a class of 3": (3, 30, 30),
    "a catch-all class": (15, 15, 15, 15),
}  # Its size is first.


def estimate_row(source: Source, count: int) -> dict[str, str]:
    """The photos that `fit` is given and those held out are drawn alike, by their given labels."""
    labels = source.truth if source.given is None else source.given
    row: dict[str, str] = {}
    for shots in SHOTS:
        errors, covered, against_truth = [], [], []
        for seed in range(count):
            rng = np.random.default_rng(seed)
            classes = rng.permutation(np.flatnonzero(np.bincount(labels) >= shots + 10))[:MOST_WAYS]
            members = [rng.permutation(np.flatnonzero(labels == name)) for name in classes]
            spare = min(map(len, members)) - shots
            given = np.concatenate([rows[:shots] for rows in members])
            held_out = np.concatenate([rows[shots : shots + spare] for rows in members])
            model = FewShotClassifier().fit(source.features[given], labels[given])
            scores, answers = cross_validate(model), model.predict(source.features[held_out])
            assert scores is not None
            accuracy = np.mean(answers == labels[held_out])
            errors.append(100 * (scores.accuracy - accuracy))
            covered.append(scores.interval[0] <= accuracy <= scores.interval[1])
            against_truth.append(
                100 * (scores.accuracy - np.mean(answers == source.truth[held_out]))
            )
        row |= {
            f"{shots} a class: error": f"{np.mean(np.abs(errors)):.1f}",
            f"{shots}: bias": f"{np.mean(errors):+.1f}",
            f"{shots}: in the interval": f"{np.mean(covered):.0%}",
        }
    return row | {"bias against true labels": f"{np.mean(against_truth):+.1f}"}


def twins_row(source: Source, count: int) -> dict[str, str]:
    """The first class is cut in two at random, and is the only pair that should be named."""
    ways, found, others = min(MOST_WAYS, source.truth.max() + 1), [], []
    for seed in range(count):
        task = draw(source, ways, 20, 0 if source.given is None else None, seed)
        given = task.given.copy()
        given[np.flatnonzero(given == 0)[::2]] = ways
        scores = cross_validate(FewShotClassifier().fit(task.support, given))
        pairs: list[Any] = scores.inseparable if scores else []
        found.append((0, ways) in pairs)
        others.append(len({(a % ways, b % ways) for a, b in pairs} - {(0, 0)}))
    return {"twins named": f"{np.mean(found):.0%}", "other pairs named": f"{np.mean(others):.1f}"}


def strangers_row(source: Source, count: int) -> dict[str, str]:
    ways = min(STRANGER_WAYS, source.truth.max())
    familiar, sure, named = (_members_and_strangers() for _ in range(3))
    areas, flagged = [], []
    for seed in range(count):
        task = draw(source, ways, STRANGER_SHOTS, STRANGER_NOISE, seed)
        model = FewShotClassifier().fit(task.support, task.given)
        members, strangers = chances = [*map(model.familiarity, (task.query, task.strangers))]
        areas.append(stats.mannwhitneyu(*chances).statistic / len(members) / len(strangers))
        for kind, queries in enumerate([task.query, task.strangers]):
            familiar[kind].extend(chances[kind] >= FAMILIAR)
            sure[kind].extend(chances[kind] * model.predict_proba(queries).max(1) > SURE)

        support = np.concatenate([task.support, task.strangers[:JUNK]])
        given = np.concatenate([task.given, np.arange(JUNK) % ways])
        examples = ExampleSet.of_features(support, [Record(str(label)) for label in given])
        judged = [*judge(examples, FewShotClassifier()).verdicts.values()]
        flagged += [each.flagged for each in judged[-JUNK:]]
        verdicts = [each.fits_no_class for each in judged]
        named[0].extend(verdicts[:-JUNK])
        named[1].extend(verdicts[-JUNK:])
    return {
        "AUROC": f"{np.mean(areas):.3f}",
        "predict: fits no class": _shares([np.logical_not(each) for each in familiar]),
        "confidence over 0.8": _shares(sure),
        "audit: fits no class": _shares(named),
        "audit: strangers flagged": f"{np.mean(flagged):.0%}",
    }


def odd_class_row(source: Source, count: int) -> dict[str, str]:
    """The share of one class's members that familiarity rejects, where it is unlike the others."""
    classes, row = source.truth.max() + 1, {}
    for name, sizes in ODD_CLASSES.items():
        rejected = []
        for seed in range(count):
            rng = np.random.default_rng(seed)
            order = rng.permutation(classes)
            others, left = order[: len(sizes) - 1], order[len(sizes) - 1 :]
            own = [left if name == "a catch-all class" else left[:1], *others]
            pools = [rng.permutation(source.features[np.isin(source.truth, c)]) for c in own]
            support = np.concatenate([pool[:size] for pool, size in zip(pools, sizes, strict=True)])
            model = FewShotClassifier().fit(support, np.arange(len(sizes)).repeat(sizes))
            rejected.append(np.mean(model.familiarity(pools[0][sizes[0] :][:50]) < FAMILIAR))
        row[name] = f"{np.mean(rejected):.1%}"
    return row


def _members_and_strangers() -> tuple[list[bool], list[bool]]:
    return [], []


def _shares(members_and_strangers: Iterable[ArrayLike]) -> str:
    return ", ".join(f"{np.asarray(each).mean():.1%}" for each in members_and_strangers)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sources", type=Path, nargs="+")
    parser.add_argument(
        "--tasks", type=int, default=20, help="per cell; ten times as many for strangers"
    )
    parser.add_argument("--backbone", default=DINOV2, help="for photos")
    parser.add_argument("--image-size", type=int, help="for photos")
    options = parser.parse_args(arguments)

    estimates, strangers = [], []
    for path in progress("Sources", options.sources, unit="source"):
        source, data = load(path, options.backbone, options.image_size), {"data": path.stem}
        estimates.append(
            data | estimate_row(source, options.tasks) | twins_row(source, options.tasks)
        )
        if source.truth.max() > 2:
            odd = odd_class_row(source, 2 * options.tasks)
            strangers.append(data | strangers_row(source, 10 * options.tasks) | odd)
    print(f"Cross-validated minus held-out accuracy, in points:\n\n{markdown(estimates)}\n")
    if strangers:
        print(f"Shares of members, then of strangers:\n\n{markdown(strangers)}")


if __name__ == "__main__":
    main()

"""Judging labels. This step is pure: it reads no photo and no file, and changes nothing given."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from rnnp.defaults import FAMILIAR
from rnnp.estimator import FewShotClassifier
from rnnp.estimator.voted import winning_labels
from rnnp.labels.names import NONE
from rnnp.labels.record import pseudonym
from rnnp.photos.example_set import ExampleSet


@dataclass(frozen=True)
class LabelVerdict:
    """What the other examples say of one example's label."""

    label: str
    suggested_label: str
    rival: str  # The likeliest class other than the label.
    label_quality: float
    familiarity: float  # The chance that the example is of any of the classes.
    flagged: bool
    checked: bool
    group: int  # Shared by the frames of a burst, and by copies.
    twin_row: int | None  # The row of the same photo under another label.

    @property
    def fits_no_class(self) -> bool:
        return self.flagged and self.familiarity < FAMILIAR


class Judgement(NamedTuple):
    examples: ExampleSet  # As given, but where votes disagree, with the label that won.
    classifier: FewShotClassifier  # Its examples, and its `unlabelled_proba_`, keep their order.
    verdicts: dict[int, LabelVerdict]  # By row, for those examples. They are read from its beliefs.


def judge(examples: ExampleSet, classifier: FewShotClassifier, *, bursts: bool = True) -> Judgement:
    """Fit a copy of `classifier` to the examples, and judge each label.

    To judge again after a person's answer, pass `examples.with_records(...)`.

    With `bursts`, a group shows one thing, so checking one member settles the others. Without, a
    group may be a speaker's or an author's, and a check settles only exact copies.
    """
    fitted = fit_to(examples, classifier)
    chances = fitted.beliefs_.sparse(len(fitted.classes_))
    voted = winning_labels(chances, fitted.votes_, fitted.given_, fitted.checked_)
    if (voted != fitted.given_).any():
        records, rows = examples.records.copy(), np.flatnonzero(examples.has_class)
        for row, label in zip(rows, fitted.classes_[voted], strict=True):
            records[row] = replace(records[row], label=label)
        examples = examples.with_records(records)
        # The fit was made from the votes, so it serves for whichever of them are called the labels.
        learned = fitted.stored_fit()
        fitted.restore(*learned, fitted.take_examples(**fit_arguments(examples)))
    verdicts = _verdicts(examples, fitted, examples.groups if bursts else examples.hashes)
    return Judgement(examples, fitted, dict(verdicts))


def fit_to(examples: ExampleSet, classifier: FewShotClassifier) -> FewShotClassifier:
    """Fit a copy of `classifier` to the examples, the strangers and the pile."""
    return clone(classifier).fit(**fit_arguments(examples))


def fit_arguments(examples: ExampleSet) -> dict[str, Any]:
    known, strangers = examples.where(examples.has_class), examples.where(examples.labels == NONE)
    return {
        "X": known.features,
        "y": known.labels,
        "checked": known.checked,
        "groups": known.groups,
        "unlabelled": examples.features[examples.is_unlabelled],
        "strangers": strangers.features,
        "original_labels": [record.original for record in (*known.records, *strangers.records)],
        "votes": [[(v.label, pseudonym(v.worker)) for v in each.votes] for each in known.records],
    }


def _verdicts(
    examples: ExampleSet, fitted: FewShotClassifier, things: np.ndarray
) -> Iterator[tuple[int, LabelVerdict]]:
    """Yield the row of each example that has a class, and the verdict on its label.

    A checked label settles those of its classmates that have the same number in `things`.
    """
    rows = np.flatnonzero(examples.has_class)
    labels, checked, things = examples.labels[rows], examples.checked[rows], things[rows]
    groups = np.unique(examples.groups[rows], return_inverse=True)[1].tolist()
    settled = {(things[index], labels[index]) for index in np.flatnonzero(checked)}
    members: dict[int, dict[str, int]] = defaultdict(dict)  # A group's first row under each label.
    for group, label, row in zip(groups, labels, rows.tolist(), strict=True):
        members[group].setdefault(label, row)

    rivals = fitted.classes_[fitted.beliefs_.rivals(fitted.given_)]
    for index, (group, label) in enumerate(zip(groups, labels, strict=True)):
        twin = next((row for other, row in members[group].items() if other != label), None)
        yield (
            int(rows[index]),
            LabelVerdict(
                label,
                suggested_label=fitted.suggested_labels_[index],
                rival=rivals[index],
                label_quality=float(fitted.label_quality_[index]),
                familiarity=float(fitted.example_familiarity_[index]),
                flagged=bool(fitted.flagged_[index] or twin is not None)
                and (things[index], label) not in settled,
                checked=bool(checked[index]),
                group=group,
                twin_row=twin,
            ),
        )

"""Judging labels. This step is pure: it reads no photo and no file, and changes nothing given."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.special import expit, logit, logsumexp, softmax
from sklearn.base import clone

from rnnp.defaults import FAMILIAR
from rnnp.estimator import FewShotClassifier
from rnnp.estimator.beliefs import Beliefs, flags, label_quality, suggestions
from rnnp.estimator.cross_validation import held_out_chances
from rnnp.labels.names import NONE
from rnnp.labels.record import Record
from rnnp.labels.votes import are_weighed, numbered_votes, weigh_votes, with_likeliest_votes
from rnnp.nets.samples import turns
from rnnp.photos.example_set import ExampleSet

# What a worker may add to a label's log-odds of being wrong: equally likely steps of a logistic.
WORKERS_SHIFTS = logit(np.linspace(0, 1, 41)[1:-1])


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
    beliefs: Beliefs  # The classifier's, with any votes weighed in.
    verdicts: dict[int, LabelVerdict]  # By row, for those examples. They are read from `beliefs`.


def judge(examples: ExampleSet, classifier: FewShotClassifier, *, bursts: bool = True) -> Judgement:
    """Fit a copy of `classifier` to the examples, and judge each label.

    To judge again after a person's answer, pass `examples.with_records(...)`.

    With `bursts`, a group shows one thing, so checking one member settles the others. Without, a
    group may be a speaker's or an author's, and a check settles only exact copies.
    """
    rows = np.flatnonzero(examples.has_class)
    given = [*examples.records[rows]]
    fitted = fit_to(examples, classifier)
    beliefs = fitted.beliefs_
    if (weighed := are_weighed(given)).any():
        classes = fitted.classes_.tolist()
        chances = weigh_votes(given, classes, held_out_chances(fitted))
        voted = with_likeliest_votes(given, classes, chances)
        # If the votes would empty a class, its photos stay, so that the class doesn't vanish.
        left = {record.label for record in voted}
        voted = [new if old.label in left else old for old, new in zip(given, voted, strict=True)]
        if voted != given:
            records = examples.records.copy()
            records[rows] = voted
            examples = examples.with_records(records)
            fitted = fit_to(examples, classifier)
        beliefs = fitted.beliefs_.replaced(weighed, _by_votes(fitted, voted, chances))
    beliefs = _by_workers(fitted, given, beliefs)
    things = examples.groups if bursts else examples.hashes
    verdicts = _verdicts(examples, fitted, beliefs, rows, things[rows])
    return Judgement(examples, fitted, beliefs, dict(zip(rows.tolist(), verdicts, strict=True)))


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
    }


def _by_votes(fitted: FewShotClassifier, records: list[Record], chances: csr_array) -> Beliefs:
    """Turn the classes' chances by the votes into beliefs about the classifier's examples."""

    def of(rows: slice) -> Beliefs:
        table = chances[rows].toarray()
        table = np.c_[table / table.sum(1, keepdims=True), np.zeros(len(table))]
        return Beliefs.of(torch.from_numpy(table), torch.from_numpy(fitted.given_[rows]), True)

    # A stranger has a label only if everyone who gave it mistook the photo for that class.
    agreeing = np.array([sum(v.label == each.label for v in each.votes) for each in records])
    beliefs = Beliefs.joined(map(of, turns(len(records))))
    return beliefs.with_strangers(1 - (fitted.beliefs_.none ** agreeing.clip(1))[:, None])


def _by_workers(fitted: FewShotClassifier, records: list[Record], beliefs: Beliefs) -> Beliefs:
    """Move the doubt in each label that has only one vote, by how its worker fares overall.

    Workers are compared only with others who gave the same label, so a hard class is held against
    nobody. The move counts as far as the workers are likely to differ at all.
    """
    columns = {name: column for column, name in enumerate(fitted.classes_.tolist())}
    rows, workers, labels = numbered_votes(records, columns)
    if not (len({*workers}) > 1 and beliefs.are_chances):  # Mere scores have no log-odds.
        return beliefs
    doubt = 1 - beliefs.take(rows).quality(labels)
    usual = np.bincount(labels, doubt)[labels] / np.bincount(labels)[labels]
    # How much likelier each shift makes what is seen of each worker's photos: [shifts, workers].
    gains = np.array(
        [
            np.bincount(workers, np.log1p(more * doubt) - np.log1p(more * usual))
            for more in np.expm1(WORKERS_SHIFTS)
        ]
    )
    do_differ = expit(logsumexp(gains, 0, b=1 / len(gains)).sum())
    shifts = np.zeros(len(records))
    shifts[rows] = do_differ * (WORKERS_SHIFTS @ softmax(gains, 0))[workers]
    has_one_vote = np.array([len(each.votes) == 1 and not each.checked for each in records])
    return beliefs.replaced(has_one_vote, beliefs.shifted(shifts, fitted.given_))


def _verdicts(
    examples: ExampleSet,
    fitted: FewShotClassifier,
    beliefs: Beliefs,
    rows: np.ndarray,
    things: np.ndarray,
) -> Iterator[LabelVerdict]:
    """Yield a verdict on the example at each of `rows`, which are those that have a class.

    A checked label settles those of its classmates that have the same number in `things`.
    """
    labels, checked = examples.labels[rows], examples.checked[rows]
    groups = np.unique(examples.groups[rows], return_inverse=True)[1].tolist()
    settled = {(things[index], labels[index]) for index in np.flatnonzero(checked)}
    members: dict[int, dict[str, int]] = defaultdict(dict)  # A group's first row under each label.
    for group, label, row in zip(groups, labels, rows.tolist(), strict=True):
        members[group].setdefault(label, row)

    quality, flagged = label_quality(beliefs, fitted.given_, checked), flags(beliefs, fitted.given_)
    suggested = fitted.classes_[suggestions(beliefs, fitted.given_)]
    rivals = fitted.classes_[beliefs.rivals(fitted.given_)]
    for index, (group, label) in enumerate(zip(groups, labels, strict=True)):
        twin = next((row for other, row in members[group].items() if other != label), None)
        yield LabelVerdict(
            label,
            suggested_label=suggested[index],
            rival=rivals[index],
            label_quality=float(quality[index]),
            familiarity=1 - float(beliefs.none[index]),
            flagged=bool(flagged[index] or twin is not None)
            and (things[index], label) not in settled,
            checked=bool(checked[index]),
            group=group,
            twin_row=twin,
        )

"""What the model guesses, and which photos it asks about. This step is pure, as judging is."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, count

import numpy as np

from rnnp.defaults import FAMILIAR
from rnnp.estimator import FewShotClassifier
from rnnp.estimator.questions import Coverage, varied_count
from rnnp.labels.names import NONE
from rnnp.photos.example_set import ExampleSet
from rnnp.photos.judging import judge
from rnnp.photos.labelling.exploring import NewClasses, of_another_kind

EVERY = 5  # One question in so many may look for a missing class or for a stranger.
CLUSTER_LEAD = 0.3  # How far apart a cluster must lie to be asked about, if no class is missing.


@dataclass(frozen=True)
class Advice:
    """The beliefs about every row of `examples`, and what the page reads from them."""

    examples: ExampleSet
    choices: list[str]  # The classes, and then `NONE`.
    chances: np.ndarray  # [rows, choices]: all zero where there is no guess.
    is_flagged: np.ndarray  # [rows]: whether it has a label that `audit` would flag.
    sought: list[int]  # Rows that may show a class that has no example yet.
    fitted: FewShotClassifier | None  # None if the guesses, if any, come from the names alone.
    frozen: dict[int, str] = field(default_factory=dict)  # By row, guesses that must not change.

    @property
    def are_chances(self) -> bool:
        """Whether `chances` are that, and not only scores."""
        return self.fitted is None or self.fitted.beliefs_.are_chances

    @property
    def is_least(self) -> bool:
        """Whether `wrong` misses the wrong labels that look right, since none has been checked."""
        has_unchecked = (self.examples.has_class & ~self.examples.checked).any()
        return bool(self.fitted and has_unchecked and not self.fitted.has_trials_)

    @cached_property
    def fits_no_class(self) -> np.ndarray:
        return 1 - self.chances[:, -1] < FAMILIAR

    @cached_property
    def guesses(self) -> np.ndarray:
        """What `predict` would call each photo, or "" where there is no guess."""
        likeliest = np.c_[self.chances[:, :-1], 2 * self.fits_no_class].argmax(1)
        guesses = np.where(self.chances.any(1), np.array(self.choices, object)[likeliest], "")
        guesses[[*self.frozen]] = [*self.frozen.values()]
        return guesses

    @cached_property
    def wrong(self) -> np.ndarray:
        """For each photo, the chance that its label is wrong, or its guess if it has no label."""
        labels = self.examples.labels
        is_said = np.where(labels == "", self.guesses, labels)[:, None] == self.choices
        right = (self.chances * is_said).sum(1)
        if NONE not in labels:  # Until a person has shown a stranger, none is expected.
            right = np.where(labels == "", right / (1 - self.chances[:, -1]).clip(FAMILIAR), right)
            right[(labels == "") & self.fits_no_class] = FAMILIAR
        return np.where(self.examples.is_decided, 0, 1 - right).clip(0)

    @cached_property
    def missing(self) -> float:
        """The share of the classes that have no example."""
        classes = self.choices[:-1]
        return len({*classes} - {*self.examples.labels}) / max(len(classes), 1)

    @cached_property
    def queue(self) -> list[int]:
        """The rows that nobody has decided on, the most useful to ask about first."""
        return [*dict.fromkeys(chain(self.sought, _questions(self)))]


def advise(
    examples: ExampleSet, classifier: FewShotClassifier, classes: Sequence[str], bursts: bool = True
) -> Advice:
    """Judge the labels, and guess at the pile.

    Some of `classes` may have no example yet. If `classifier` has descriptions of the classes,
    the guesses for those come from their names. `bursts` is as for `judge`.
    """
    pile, known = np.flatnonzero(examples.is_unlabelled), {*examples.labels} & {*classes}
    chances, familiarity = np.zeros((len(examples), len(classes) + 1)), np.ones(len(pile))
    is_flagged, sought, fitted = np.zeros(len(examples), bool), [], None
    if len(known) >= 2:
        _, fitted, verdicts = judge(examples, classifier, bursts=bursts)
        columns = np.array([classes.index(name) for name in fitted.classes_])
        table = fitted.beliefs_.table(len(columns))
        chances[np.ix_(examples.has_class, np.append(columns, -1))] = table
        chances[np.ix_(pile, columns)] = fitted.unlabelled_proba_
        familiarity = fitted.familiarity(examples.features[pile]) if len(pile) else familiarity
        for row, verdict in verdicts.items():  # Its votes may now favour another class.
            is_flagged[row] = verdict.flagged or verdict.label != examples.records[row].label
    if len(known) < len(classes) >= 2 and classifier.descriptions and len(pile):
        new = NewClasses.of(examples, classes, classifier.descriptions)
        guesses = new.joined_with(chances[:, :-1]) if fitted else new.chances
        chances[pile, :-1], sought = guesses[pile], new.likeliest_examples(pile)
        # The examples can't tell whether a photo is of a class that has none of them.
        familiarity = familiarity + (1 - familiarity) * (guesses[pile] @ new.is_new)
    chances[pile] *= familiarity[:, None]
    chances[pile, -1] = 1 - familiarity
    return Advice(examples, [*classes, NONE], chances, is_flagged, sought, fitted)


def _questions(advice: Advice) -> Iterator[int]:
    """Yield every undecided row, some more than once: a varied start, then the least sure."""
    examples = advice.examples
    pile, labelled = np.flatnonzero(examples.is_unlabelled), np.flatnonzero(examples.labels != "")
    rows = np.flatnonzero(~examples.is_decided & (examples.labels != NONE))
    doubt = np.maximum(advice.wrong, advice.is_flagged / 2) * ~(
        advice.fits_no_class & examples.is_unlabelled & (NONE not in examples.labels)
    )
    usual = iter(rows[np.argsort(-doubt[rows], kind="stable")].tolist())
    if not len(pile):
        return usual

    coverage = Coverage.of(examples.features, pile, examples.features[labelled])
    classes = len(advice.choices) - 1
    varied = varied_count(len(labelled), classes if advice.fitted else 0)
    if advice.missing:  # Two answers for each class may be spent on finding the rest.
        varied = max(varied, 2 * classes - len(labelled))
    apart = of_another_kind(coverage, -1 if advice.missing else CLUSTER_LEAD)
    odd = pile[np.argsort(-advice.chances[pile, -1])][: advice.fits_no_class[pile].sum()].tolist()
    turn = int(examples.is_decided.sum())
    occasional = odd + apart if turn // EVERY % 2 else apart + odd  # The two searches take turns.
    return chain(coverage.typical_and_varied(varied), _mixed(usual, iter(occasional), turn))


def _mixed(usual: Iterator[int], occasional: Iterator[int], first_turn: int) -> Iterator[int]:
    """Yield the rows of `usual`, and at every few turns one of `occasional`.

    Turns count on from `first_turn`, so the rhythm holds though each answer remakes the queue.
    """
    for turn in count(first_turn + 1):
        row = next(occasional, None) if turn % EVERY == 0 else None
        if row is None and (row := next(usual, None)) is None:
            return
        yield row

"""What the model makes of all the photos at one moment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import attrgetter
from pathlib import Path
from typing import Self

import numpy as np

from rnnp.estimator import FewShotClassifier
from rnnp.labels.record import Record
from rnnp.photos.example_set import ExampleSet
from rnnp.photos.labelling.advice import Advice, advise
from rnnp.photos.labelling.estimate import Estimate, Trial, estimate_wrong
from rnnp.photos.labelling.store import PhotoStore
from rnnp.photos.labelling.table import Line
from rnnp.photos.review.typical import central_first

# To catch up quickly, the model looks at only so many unlabelled photos at once. Of a larger pile
# it keeps the most useful ones that it has met, and draws the rest anew for each fit.
SAMPLE, KEPT = 1000, 100
TYPICAL = 4


@dataclass(frozen=True)
class Outlook:
    """Photos are named by their numbers in the store."""

    advice: Advice
    numbers: np.ndarray  # [rows]: the photo in each row of `advice`.
    queue: list[int]
    proposed: dict[str, list[int]]  # By class, its undecided photos, the surest first.
    typical: dict[str, list[int]]  # By class, a few of its labelled photos.
    guessed: dict[str, int]  # By class, how many unlabelled photos in all it would get.
    undecided: int
    estimate: Estimate | None

    @classmethod
    def of(
        cls,
        store: PhotoStore,
        lines: Mapping[Path, Line],
        classes: Sequence[str],
        classifier: FewShotClassifier,
        stored: Sequence[ExampleSet],
        last_queue: Sequence[int],
    ) -> Self:
        """`stored` has the examples of the models among the sources."""
        records = {store.numbers[p]: line.record for p, line in lines.items() if p in store.numbers}
        numbers, weights = _choose_rows(store, records, last_queue)
        own = store.examples(numbers, [records.get(n, Record()) for n in numbers.tolist()])
        examples = reduce(ExampleSet.updated, [*stored, own]) if len(own) else own
        advice = advise(examples, classifier, classes)

        # The rows of `own` come first. The others have no photo to show.
        queue = np.array([row for row in advice.queue if row < len(own)], int)
        labels, is_flagged = examples.labels[: len(own)], advice.is_flagged[: len(own)]
        guesses = advice.guesses[: len(own)]
        pile, unchecked = queue[labels[queue] == ""], queue[labels[queue] != ""]
        surest = queue[np.argsort(advice.wrong[queue], kind="stable")]
        shown = np.where(is_flagged, "", np.where(labels == "", guesses, labels))
        centred = own.features - own.features.mean(0) if len(own) else own.features
        proposed, guessed, typical = {}, {}, {}
        for name in advice.choices:
            proposed[name] = numbers[surest[shown[surest] == name]].tolist()
            guessed[name] = round(weights[pile[guesses[pile] == name]].sum())
            # The guesses help to find the class's middle, since its labelled photos are odd ones.
            members = np.flatnonzero(shown == name)
            members = members[central_first(centred[members])]
            typical[name] = numbers[members[labels[members] == name][:TYPICAL]].tolist()

        estimate = None
        if advice.is_learned and advice.are_chances and (len(pile) or store.is_whole):
            tried = sorted(lines.values(), key=attrgetter("step"))
            trials = [line.trial for line in tried if line.trial and not line.original]
            estimate = estimate_wrong(advice, pile, weights[pile], trials, unchecked)
        undecided = round(weights[queue].sum())
        return cls(
            advice,
            numbers,
            numbers[queue].tolist(),
            proposed,
            typical,
            guessed,
            undecided,
            estimate,
        )

    @cached_property
    def rows(self) -> dict[int, int]:
        return {number: row for row, number in enumerate(self.numbers.tolist())}

    def chances(self, photo: int) -> dict[str, float]:
        """Each choice's chance. Empty if there is no guess for this photo."""
        if (row := self.rows.get(photo)) is None or not self.advice.chances[row].any():
            return {}
        return dict(zip(self.advice.choices, self.advice.chances[row].tolist(), strict=True))

    def is_unfamiliar(self, photo: int) -> bool:
        return photo in self.rows and self.advice.fits_no_class[self.rows[photo]]

    def trial(self, photo: int, answer: str | None) -> Trial | None:
        """How the guess for an unlabelled photo fared against a person's answer."""
        if answer is None or not self.advice.is_learned or not self.chances(photo):
            return None
        row = self.rows[photo]
        return Trial(1 - self.advice.wrong[row], self.advice.guesses[row] == answer)


def _choose_rows(
    store: PhotoStore, records: Mapping[int, Record], last_queue: Sequence[int]
) -> tuple[np.ndarray, np.ndarray]:
    """The photos to judge, the labelled ones first, and how many photos each one stands for."""
    tried, is_ready = store.tried, store.is_ready.copy()
    listed = np.array([number for number in records if is_ready[number]], int)
    decided = [n for n in listed if records[n].is_decided]
    in_pile = is_ready | (np.arange(len(is_ready)) >= tried)
    in_pile[[*records]] = False
    # Every command gives a copy of an answered photo the same answer, so it needs no question.
    in_pile &= ~(is_ready & np.isin(store.hashes, store.hashes[decided]))
    is_sampled = in_pile.sum() > SAMPLE
    kept = np.array([n for n in last_queue if is_sampled and in_pile[n]][:KEPT], int)
    in_pile[kept] = False
    drawn = np.flatnonzero(in_pile & is_ready)
    if is_sampled:
        drawn = np.random.default_rng(len(records)).permutation(drawn)[: SAMPLE - len(kept)]
    weights = np.full(len(drawn), in_pile.sum() / max(len(drawn), 1))
    return np.r_[listed, kept, drawn], np.r_[np.ones(len(listed) + len(kept)), weights]

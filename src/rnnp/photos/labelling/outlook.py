"""What the model makes of all the photos at one moment."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Self

import numpy as np

from rnnp.estimator import FewShotClassifier
from rnnp.labels.record import Record
from rnnp.photos.example_set import ExampleSet
from rnnp.photos.labelling.advice import Advice, advise
from rnnp.photos.labelling.store import PhotoStore
from rnnp.photos.labelling.table import AnswerTable
from rnnp.photos.review.typical import ALIKE, central_first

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
    estimate: float | None  # How many of those are wrong, by the sum of the model's doubts.
    unseen: list[str]  # The classes that have no readable example.

    @classmethod
    def of(
        cls,
        store: PhotoStore,
        table: AnswerTable,
        classes: Sequence[str],
        classifier: FewShotClassifier,
        stored: Sequence[ExampleSet],
        wanted: Sequence[int],
        only: Sequence[int] | None = None,
    ) -> Self:
        """`stored` has the examples of the models among the sources.

        A sample of a large pile keeps the first of `wanted`. `only` takes the sample's place.
        """
        lines = table.lines.items()
        records = {store.numbers[p]: line.record for p, line in lines if p in store.numbers}
        numbers, weights = _choose_rows(store, records, wanted, only)
        own = store.examples(numbers, [records.get(n, Record()) for n in numbers.tolist()])
        examples = reduce(ExampleSet.updated, [*stored, own]) if len(own) else own
        advice = advise(examples, classifier, classes)
        paths = [store.paths[number] for number in numbers]
        advice = _without(advice, [table.rejected.get(path, set()) for path in paths])
        frozen = enumerate(map(table.frozen_guess, paths))
        advice = replace(advice, frozen={row: g for row, g in frozen if g in advice.choices})

        # The rows of `own` come first. The others have no photo to show.
        queue = np.array([row for row in advice.queue if row < len(own)], int)
        labels, is_flagged = examples.labels[: len(own)], advice.is_flagged[: len(own)]
        guesses = advice.guesses[: len(own)]
        pile = queue[labels[queue] == ""]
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

        unseen = [name for name in classes if name not in examples.labels]
        # The model can't count its mistakes on photos, or on classes, that it has not met.
        has_met_all = not unseen if len(pile) else store.is_whole
        can_count = advice.fitted and advice.are_chances and has_met_all
        return cls(
            advice,
            numbers,
            queue=numbers[queue].tolist(),
            proposed=proposed,
            typical=typical,
            guessed=guessed,
            undecided=round(weights[queue].sum()),
            estimate=float(weights[queue] @ advice.wrong[queue]) if can_count else None,
            unseen=unseen,
        )

    @cached_property
    def rows(self) -> dict[int, int]:
        return {number: row for row, number in enumerate(self.numbers.tolist())}

    def chances(self, photo: int) -> dict[str, float]:
        """Each choice's chance. Empty if there is no guess for this photo."""
        if (row := self.rows.get(photo)) is None or not self.advice.chances[row].any():
            return {}
        return dict(zip(self.advice.choices, self.advice.chances[row].tolist(), strict=True))

    def guess(self, photo: int) -> str:
        """The class that the page proposes and that Sort takes, or "" if there is none."""
        return self.advice.guesses[self.rows[photo]] if photo in self.rows else ""

    def alike(self, photo: int, features: np.ndarray) -> dict[str, list[int]]:
        """By class, the labelled photos most like this one, but none of its own burst."""
        found: dict[str, list[int]] = defaultdict(list)
        if fitted := self.advice.fitted:
            rows = np.flatnonzero(self.advice.examples.has_class)
            own = np.r_[np.flatnonzero(rows == self.rows.get(photo)), -1][:1]
            [ranked] = fitted.neighbours(features[None], len(rows), leave_out=own)
            for row in rows[ranked[ranked >= 0]]:
                if row < len(self.numbers):  # A stored model's example has no photo to show.
                    found[self.advice.examples.labels[row]].append(int(self.numbers[row]))
        return {name: photos[:ALIKE] for name, photos in found.items()}


def _without(advice: Advice, rejected: Sequence[set[str]]) -> Advice:
    """Rule out, for each of the first rows, the classes that a person has said it is not.

    The other classes gain nothing by that, so the photo stays doubtful and is soon asked about.
    """
    chances, is_flagged = advice.chances.copy(), advice.is_flagged.copy()
    for row, names in enumerate(rejected):
        if names and chances[row].any() and not advice.examples.is_decided[row]:
            chances[row] = chances[row].clip(1e-6) * [name not in names for name in advice.choices]
            chances[row, -1] = chances[row, -1] if chances[row, :-1].any() else 1
            is_flagged[row] |= advice.examples.labels[row] in names
    return replace(advice, chances=chances, is_flagged=is_flagged)


def _choose_rows(
    store: PhotoStore,
    records: Mapping[int, Record],
    wanted: Sequence[int],
    only: Sequence[int] | None,
) -> tuple[np.ndarray, np.ndarray]:
    """The photos to judge, the labelled ones first, and how many photos each one stands for."""
    tried, is_ready = store.tried, store.is_ready.copy()
    listed = np.array([number for number in records if is_ready[number]], int)
    if only is not None:
        return np.r_[listed, only], np.ones(len(listed) + len(only))
    in_pile = is_ready | (np.arange(len(is_ready)) >= tried)
    in_pile[[*records]] = False
    is_sampled = in_pile.sum() > SAMPLE
    kept = np.array([n for n in dict.fromkeys(wanted) if is_sampled and in_pile[n]][:KEPT], int)
    in_pile[kept] = False
    drawn = np.flatnonzero(in_pile & is_ready)
    if is_sampled:
        drawn = np.random.default_rng(len(records)).permutation(drawn)[: SAMPLE - len(kept)]
    weights = np.full(len(drawn), in_pile.sum() / max(len(drawn), 1))
    return np.r_[listed, kept, drawn], np.r_[np.ones(len(listed) + len(kept)), weights]

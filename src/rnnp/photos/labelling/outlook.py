"""What the model makes of all the photos at one moment."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path

import numpy as np

from rnnp.labels.record import Record
from rnnp.photos.collection import Method
from rnnp.photos.example_set import ExampleSet
from rnnp.photos.labelling.advice import Advice, advise
from rnnp.photos.labelling.store import PhotoStore
from rnnp.photos.labelling.table import AnswerTable
from rnnp.photos.review.typical import ALIKE, central_first

# To catch up quickly, a fit takes only SAMPLE unlabelled photos. From a larger pile it keeps the
# KEPT most useful ones that it has met, and draws the rest anew.
SAMPLE, KEPT = 1000, 100
TYPICAL = 4  # This many labelled photos stand for each class.


class Outlook:
    """One fit of the model, and what the page reads from it. Photos are numbers in the store."""

    def __init__(
        self,
        store: PhotoStore,
        table: AnswerTable,
        method: Method,
        classes: Sequence[str],
        wanted: Sequence[int],
        only: Sequence[int] | None = None,
    ) -> None:
        """Fit the labelled photos and a sample of the pile, which includes the first of `wanted`.

        With `only`, those photos of the pile take the sample's place.
        """
        lines = table.lines.items()
        records = {store.numbers[p]: line.record for p, line in lines if p in store.numbers}
        numbers, weights = _choose_rows(store, records, wanted, only)
        own = store.examples(numbers, [records.get(n, Record()) for n in numbers.tolist()])
        stored = [m.examples.where(~m.examples.is_unlabelled) for m in method.models]
        examples = reduce(ExampleSet.updated, [*stored, own]) if len(own) else own
        advice = advise(examples, method.classifier(classes), classes, method.encoder.has_backbone)
        self.advice = advice = _as_told(advice, table, [store.paths[n] for n in numbers])
        self.numbers = numbers  # [rows]: the photos in the first rows of `advice`.
        self.rows = {number: row for row, number in enumerate(numbers.tolist())}

        # The other rows are the examples of stored models, which have no photo to show.
        queue = np.array([row for row in advice.queue if row < len(own)], int)
        labels, guesses = examples.labels[: len(own)], advice.guesses[: len(own)]
        pile = queue[labels[queue] == ""]
        surest = queue[np.argsort(advice.wrong[queue], kind="stable")]
        shown = np.where(advice.is_flagged[: len(own)], "", np.where(labels == "", guesses, labels))
        centred = own.features - own.features.mean(0) if len(own) else own.features
        self.proposed: dict[str, list[int]] = {}  # A class's undecided photos, the surest first.
        self.typical: dict[str, list[int]] = {}  # A few of its labelled photos.
        self.guessed: dict[str, int] = {}  # How many photos of the whole pile it would get.
        for name in advice.choices:
            self.proposed[name] = numbers[surest[shown[surest] == name]].tolist()
            self.guessed[name] = round(weights[pile[guesses[pile] == name]].sum())
            # The guesses help to find the class's middle, since its labelled photos are odd ones.
            members = np.flatnonzero(shown == name)
            members = members[central_first(centred[members])]
            self.typical[name] = numbers[members[labels[members] == name][:TYPICAL]].tolist()

        self.queue: list[int] = numbers[queue].tolist()
        self.undecided = round(weights[queue].sum())
        self.unseen = [name for name in classes if name not in examples.labels]
        # The sum of the model's doubts estimates its mistakes, once it has met every class.
        has_met_all = not self.unseen if len(pile) else store.is_whole
        can_count = advice.fitted and advice.are_chances and has_met_all
        self.estimate = float(weights[queue] @ advice.wrong[queue]) if can_count else None

    def chances(self, photo: int) -> dict[str, float]:
        """Return each choice's chance, or nothing if there is no guess for this photo."""
        if (row := self.rows.get(photo)) is None or not self.advice.chances[row].any():
            return {}
        return dict(zip(self.advice.choices, self.advice.chances[row].tolist(), strict=True))

    def guess(self, photo: int) -> str:
        """Return the class that the page proposes and that Sort takes, or "" if there is none."""
        return self.advice.guesses[self.rows[photo]] if photo in self.rows else ""

    def alike(self, photo: int, features: np.ndarray) -> dict[str, list[int]]:
        """Return, by class, the labelled photos most like this one, outside its own burst."""
        found: dict[str, list[int]] = defaultdict(list)
        if fitted := self.advice.fitted:
            rows = np.flatnonzero(self.advice.examples.has_class)
            own = np.r_[np.flatnonzero(rows == self.rows.get(photo)), -1][:1]
            [ranked] = fitted.neighbours(features[None], len(rows), leave_out=own)
            for row in rows[ranked[ranked >= 0]]:
                if row < len(self.numbers):  # A stored model's example has no photo to show.
                    found[self.advice.examples.labels[row]].append(int(self.numbers[row]))
        return {name: photos[:ALIKE] for name, photos in found.items()}


def _as_told(advice: Advice, table: AnswerTable, photos: Sequence[Path]) -> Advice:
    """Keep a spot check's frozen guesses, and rule out the classes that were marked as wrong.

    The other classes gain nothing by a mark, so its photo stays doubtful and is soon asked about.
    """
    chances, is_flagged, frozen = advice.chances.copy(), advice.is_flagged.copy(), {}
    for row, photo in enumerate(photos):
        if (guess := table.frozen_guess(photo)) in advice.choices:
            frozen[row] = guess
        names = table.rejected.get(photo)
        if names and chances[row].any() and not advice.examples.is_decided[row]:
            chances[row] = chances[row].clip(1e-6) * [name not in names for name in advice.choices]
            chances[row, -1] = chances[row, -1] if chances[row, :-1].any() else 1
            is_flagged[row] |= advice.examples.labels[row] in names
    return replace(advice, chances=chances, is_flagged=is_flagged, frozen=frozen)


def _choose_rows(
    store: PhotoStore,
    records: Mapping[int, Record],
    wanted: Sequence[int],
    only: Sequence[int] | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the photos to judge, the labelled ones first, and how many each one stands for."""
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

"""Choosing which of a pile's predictions go on a review page."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rnnp.photos.bursts import find_groups
from rnnp.photos.model import PhotoModel
from rnnp.photos.review.static_page import (
    MOST_ON_A_PAGE,
    Entry,
    Review,
    typical_per_class,
    write_review,
)
from rnnp.util.console import say


class Pile:
    """Keeps the least sure entries, and the surest few of each class to compare them with."""

    def __init__(self, model: PhotoModel, sources: Sequence[Path]) -> None:
        self._model, self._sources = model, sources
        self._entries: list[Entry] = []
        self._total = 0

    def add(self, entry: Entry) -> None:
        self._entries.append(entry)
        self._total += 1
        if len(self._entries) >= 2 * MOST_ON_A_PAGE:
            self._trim()

    def write(self, page: Path) -> None:
        self._trim()
        if self._total > len(self._entries):
            noun = self._model.encoder.noun
            say(f"The page has room for {len(self._entries):,} {noun}s: it shows the least sure.")
        classes, model = self._model.classes, self._model.path or Path("MODEL")
        calibrated = self._model.classifier.beliefs_.are_chances
        review = Review(self._sources, classes, self._grouped(), model, calibrated=calibrated)
        write_review(page, review)

    def _trim(self) -> None:
        """Cut the entries down to a page's worth."""
        seen: Counter[str] = Counter()
        most = typical_per_class(len(self._model.classes))

        def is_typical(entry: Entry) -> bool:
            seen[entry.suggested] += 1
            return seen[entry.suggested] <= most

        # Unreadable files sort beside the certain ones, so that they crowd out no question.
        surest = sorted(self._entries, key=lambda each: -1 if each.chance is None else -each.chance)
        self._entries = sorted(surest, key=is_typical)[-MOST_ON_A_PAGE:]

    def _grouped(self) -> list[Entry]:
        """Return the entries, with the frames of each burst in one group."""
        entries = [entry for entry in self._entries if entry.embedded]
        photos = [entry.embedded for entry in entries if entry.embedded]
        if not (photos and self._model.encoder.has_backbone):
            return self._entries
        groups = find_groups(photos, [entry.suggested for entry in entries]).tolist()
        unreadable = [entry for entry in self._entries if not entry.embedded]
        return unreadable + [replace(e, group=g) for e, g in zip(entries, groups, strict=True)]

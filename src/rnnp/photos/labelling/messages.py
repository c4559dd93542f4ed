"""What the server tells the page, as plain values."""

import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from itertools import chain, compress, islice
from pathlib import Path
from typing import Any

import numpy as np

from rnnp.labels.names import NONE
from rnnp.photos.labelling.finishing import Finisher
from rnnp.photos.labelling.session import Session
from rnnp.photos.labelling.spot_check import SpotCheck
from rnnp.photos.review.static_page import LONGEST_TEXT
from rnnp.util.fingerprint import fingerprint
from rnnp.util.paths import common_start

QUESTIONS, RECENT = 4, 12  # The page is sent this many coming questions, and past answers.
OPTIONS = 9  # A question offers one class for each of the keys 1 to 9.

Message = dict[str, Any]


class Messages:
    """Describes a session to the page. Hold the session's lock while you call its methods."""

    def __init__(self, session: Session, finisher: Finisher) -> None:
        self._session, self._store, self._finisher = session, session.store, finisher
        self._root = len(common_start(path.parent.parts for path in session.store.paths))

    def version(self) -> str:
        """Return a hash that changes whenever the page has something new to show."""
        session, finisher = self._session, self._finisher
        counts = session.changes, session.fits, self._store.tried, [*session.skipped]
        return fingerprint(counts, session.problems, finisher.running, finisher.results)

    def state(self) -> Message:
        """Return all that the page shows, apart from its grids."""
        session, store, outlook = self._session, self._store, self._session.outlook
        lines, classes, answered = session.table.lines, session.classes, self._answered()
        labelled = Counter(line.record.label for line in lines.values())
        queue, skipped = outlook.queue if outlook else [], [*session.skipped]
        if check := session.table.spot_check:  # A spot check asks only about its sample.
            queue = session.sample_left
            skipped = [photo for photo in skipped if photo in queue]
        asked = chain((photo for photo in queue if photo not in session.skipped), skipped)
        return {
            "version": self.version(),
            "step": session.table.step,
            "news": session.table.news._asdict(),
            "unseen": outlook.unseen if outlook else [],
            "table": str(session.table.path),
            "photos": len(store.paths),
            "read": store.tried,
            "unreadable": store.tried - int(store.is_ready[: store.tried].sum()),
            "answered": len(answered),
            "undecided": outlook and outlook.undecided,
            "estimate": outlook and outlook.estimate,
            "isLeast": outlook and outlook.advice.is_least,
            "unchecked": sum(not line.record.is_decided for line in lines.values()),
            "spotCheck": check and self._spot_check(check, len(queue), len(skipped)),
            "isCalibrated": not outlook or outlook.advice.are_chances,
            "isLearning": session.is_learning,
            "problem": " ".join(filter(None, session.problems.values())),
            "canUndo": session.table.last_action > 0,
            "lastAction": session.table.last_action,
            "classes": [self._class(name, labelled[name]) for name in (*classes, NONE)],
            "queue": self.cards(islice(self._undecided(asked), QUESTIONS)),
            "recent": self.cards(answered[:RECENT]),
            "running": self._finisher.running,
            "results": {
                kind: result | {"isOld": result["step"] != session.table.step}
                for kind, result in self._finisher.results.items()
            },
        }

    def listing(self, view: str, text: str, start: int, count: int) -> Message:
        """Return a screenful of a grid. `text` names its class, or is what to search for."""
        if view == "search":
            photos = self._named_like(text)
        elif view == "class":
            photos = self._proposed(text)
        elif view == "labelled":
            lines = self._session.table.lines.items()
            photos = self._store.readable(p for p, line in lines if line.record.label == text)
        else:
            photos = self._answered()
        return {"total": len(photos), "cards": self.cards(photos[start : start + count])}

    def cards(self, photos: Iterable[int]) -> list[Message]:
        """Describe each photo, with the classes to offer for it, the likeliest first."""
        classes = self._session.classes
        return [self._card(photo, classes) for photo in photos]

    def alike(self, photo: int) -> Message:
        """Return, by class, the labelled photos most like this one. This needs no lock."""
        if not (outlook := self._session.outlook):
            return {}
        found = outlook.alike(photo, np.array(self._store.features[photo]))
        flagged = {*outlook.numbers[outlook.advice.is_flagged[: len(outlook.numbers)]]}
        return {
            name: [each | {"flagged": each["id"] in flagged} for each in self._still_of(name, near)]
            for name, near in found.items()
        }

    def _still_of(self, name: str, photos: Iterable[int]) -> list[Message]:
        """Describe those of the photos that still have this label, which the last fit saw."""
        return [self._photo(n) for n in photos if self._session.line(n).record.label == name]

    def _spot_check(self, check: SpotCheck, left: int, skipped: int) -> Message:
        """Describe the check's progress, and its bound once the sample is answered or skipped."""
        store, bound = self._store, None
        if left == skipped and store.finished.is_set():
            readable = compress(store.paths, store.is_ready)
            bound = self._session.table.bound(check, readable)._asdict()
        return {"subject": check.subject, "size": len(check.sample), "left": left, "bound": bound}

    def _card(self, photo: int, classes: list[str]) -> Message:
        (record, _, step), outlook = self._session.line(photo), self._session.outlook
        chances = outlook.chances(photo) if outlook else {}
        ranked = sorted(classes, key=lambda name: (-chances.get(name, 0), name != record.label))
        offered = ranked[:OPTIONS]
        if record.has_class and record.label not in offered:
            offered[-1] = record.label
        return self._photo(photo) | {
            "label": None if record.dropped else record.label,
            "isDecided": record.is_decided,
            "options": [{"name": name, "chance": chances.get(name)} for name in offered],
            "none": chances.get(NONE) or None,
            "guess": outlook.guess(photo) if outlook else "",
            "rejected": sorted(self._rejected(photo)),
            "step": step,
        }

    def _photo(self, photo: int) -> Message:
        path = self._store.paths[photo]
        if row := self._store.files.rows.get(path):
            return {"id": photo, "name": row.id, "text": (row.text or row.id)[:LONGEST_TEXT]}
        return {"id": photo, "name": self._name(path), "path": str(path)}

    def _name(self, path: Path) -> str:
        if row := self._store.files.rows.get(path):
            return f"{row.id} {row.text or ''}"
        return "/".join(path.parts[self._root :])

    def _class(self, name: str, labelled: int) -> Message:
        outlook = self._session.outlook
        typical = outlook.typical.get(name, []) if outlook else []
        return {
            "name": name,
            "labelled": labelled,
            "undecided": len(self._proposed(name)),
            "guessed": outlook.guessed.get(name, 0) if outlook else 0,
            "typical": self._still_of(name, typical),
        }

    def _proposed(self, name: str) -> list[int]:
        """Return the photos to confirm as this class, without any answered since the last fit."""
        session, outlook = self._session, self._session.outlook
        return [
            photo
            for photo in self._undecided(outlook.proposed.get(name, []) if outlook else [])
            if session.line(photo).record.label in ("", name) and name not in self._rejected(photo)
        ]

    def _rejected(self, photo: int) -> set[str]:
        return self._session.table.rejected.get(self._store.paths[photo], set())

    def _undecided(self, photos: Iterable[int]) -> Iterable[int]:
        return (photo for photo in photos if not self._session.is_decided(photo))

    def _answered(self) -> list[int]:
        return self._store.readable(self._session.table.answered)

    def _named_like(self, text: str) -> list[int]:
        names, text, is_ready = self._search_keys, _folded(text), self._store.is_ready
        found = (n for n, name in enumerate(names) if text in name and is_ready[n])
        return sorted(found, key=names.__getitem__)

    @cached_property
    def _search_keys(self) -> list[str]:
        return [_folded(self._name(path)) for path in self._store.paths]


def _folded(text: str) -> str:
    """Remove case and accents, so that a search need not spell them."""
    letters = unicodedata.normalize("NFKD", text.strip().casefold())
    return "".join(letter for letter in letters if not unicodedata.combining(letter))

"""The record of all that a person has done, one JSON line for each action. It only grows."""

import json
import os
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self

from pydantic import TypeAdapter, ValidationError

from rnnp.errors import InputError
from rnnp.labels.names import name_key
from rnnp.photos.labelling.spot_check import SpotCheck
from rnnp.util.files import require_format, write_text

FORMAT = 2  # Format 1 was the table alone.
# Undo can take back these kinds of event. It can't take back "undo" itself, "option" (classes from
# the command line), "given" (labels from before the page opened) or "found" (a file's content).
ACTIONS = "answer", "edit", "mark", "unmark", "add", "rename", "merge", "draw", "end"


class Entry(NamedTuple):
    """What an event says of one photo."""

    name: str  # Its path, as the table spells it.
    content: str  # A hash of its pixels. Until the photo has been read, its name stands in.
    label: str = ""
    is_decided: bool = False  # A photo that is decided and has no label is dropped.
    seal: str = ""  # For an edit, the seal of the row that was edited.


class Event(NamedTuple):
    """One line of the history."""

    kind: str
    photos: Sequence[Entry] = ()
    classes: Sequence[str] = ()  # The classes that it adds.
    renamed: Sequence[Sequence[str]] = ()  # Old and new names. An empty new one removes the class.
    spot_check: SpotCheck | None = None  # For a draw, whose `photos` are the sample.


class Answer(NamedTuple):
    entry: Entry
    step: int  # The number of its event, or 0 if it was given.
    original: str  # The unchecked label that it replaced, if the record has one.


@dataclass
class Outcome:
    """The state that the events lead to, when those that were undone are left out."""

    # By content and then by name, since an older table may give two copies different answers.
    answers: dict[str, dict[str, Answer]] = field(default_factory=dict)
    rejected: dict[str, set[str]] = field(default_factory=dict)  # By content, classes ruled out.
    classes: list[str] = field(default_factory=list)  # The classes that a person has named.
    renamed: dict[str, str] = field(default_factory=dict)  # New names of the sources' classes.
    undoable: list[int] = field(default_factory=list)  # The steps that undo can take back.
    spot_check: SpotCheck | None = None

    @classmethod
    def of(cls, events: Sequence[Event]) -> Self:
        outcome, undone = cls(), set()
        for step, event in enumerate(events, 1):
            if event.kind in ACTIONS:
                outcome.undoable.append(step)
            elif event.kind == "undo":
                undone.add(outcome.undoable.pop())
        for step, event in enumerate(events, 1):
            if step not in undone:
                outcome._apply(step, event)
        return outcome

    def _apply(self, step: int, event: Event) -> None:
        # Merging or removing a class changes what counts as a mistake, so it ends a spot check.
        if event.kind in ("draw", "end", "merge") or not all(new for _, new in event.renamed):
            self.spot_check = event.spot_check
        for old, new in event.renamed:
            self._rename(old, new, in_sources=event.kind != "given")
            # A photo that is not of one of two merged classes may well be of the other.
            for names in self.rejected.values() if event.kind == "merge" else ():
                names.discard(new)
        self.classes += [name for name in event.classes if name not in self.classes]
        for entry in event.photos:
            if event.kind == "mark":
                self.rejected.setdefault(entry.content, set()).add(entry.label)
            elif event.kind == "unmark":
                self.rejected.get(entry.content, set()).discard(entry.label)
            elif event.kind == "found":
                if by_name := self.answers.pop(entry.name, None):
                    self.answers[entry.content] = self.answers.get(entry.content, {}) | by_name
            elif event.kind == "edit" or entry.label or entry.is_decided:
                self._answer(entry, step if event.kind in ACTIONS else 0)

    def _answer(self, entry: Entry, step: int) -> None:
        original = ""
        for before in self.answers.get(entry.content, {}).values():
            original = before.original if before.entry.is_decided else before.entry.label
        self.answers[entry.content] = {entry.name: Answer(entry, step, original)}

    def _rename(self, old: str, new: str, *, in_sources: bool) -> None:
        @cache
        def now(name: str) -> str:
            return new if name_key(name) == name_key(old) else name

        self.classes = [*filter(None, dict.fromkeys(map(now, self.classes)))]
        self.renamed = {source: now(name) or source for source, name in self.renamed.items()}
        if in_sources and new:
            self.renamed.setdefault(old, new)
        self.rejected = {content: {*map(now, names)} for content, names in self.rejected.items()}
        if check := self.spot_check:
            claims = {content: now(claim) for content, claim in check.claims.items()}
            self.spot_check = check._replace(claims=claims)
        for by_name in self.answers.values():
            for name, (entry, step, original) in by_name.items():
                by_name[name] = Answer(entry._replace(label=now(entry.label)), step, now(original))


class HistoryFile:
    """The file that holds the events, after a header with its format and its key."""

    def __init__(self, path: Path) -> None:
        self.path, self.key = path, secrets.token_hex(8)  # The key tells it from other histories.
        self.saved: list[Event] = []
        # A kill may leave half a line, of an action that the page never showed as accepted.
        lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
        self._size = sum(len(line) + 1 for line in lines)
        try:
            if lines:
                header, *events = map(json.loads, lines)
                require_format(path, header["format"], FORMAT)
                self.key = header["key"]
                self.saved = TypeAdapter(list[Event]).validate_python(events)
        except (json.JSONDecodeError, ValidationError, UnicodeError, KeyError, TypeError) as error:
            raise InputError(
                f"{path} is damaged: move it away, and the answers in the table will be used."
            ) from error

    @contextmanager
    def saving(self, events: list[Event]) -> Iterator[None]:
        """Append those events that are new. If that or the block fails, cut them off again."""
        if not (self._size and self.path.exists()):  # The file is new, or was deleted meanwhile.
            header = json.dumps({"format": FORMAT, "key": self.key})
            write_text(self.path, f"{header}\n{_lines(self.saved)}")
            self._size = self.path.stat().st_size
        text = _lines(events[len(self.saved) :]).encode()
        try:
            with self.path.open("ab") as file:
                file.truncate(self._size)
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
            yield
        except BaseException:
            os.truncate(self.path, self._size)
            raise
        self.saved, self._size = events, self._size + len(text)


def _lines(events: Sequence[Event]) -> str:
    parts = ({name: part for name, part in each._asdict().items() if part} for each in events)
    return "".join(json.dumps(each) + "\n" for each in parts)

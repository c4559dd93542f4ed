"""The table of the live page: the sources' labels, overlaid with the history's answers."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from rnnp.errors import InputError, some
from rnnp.labels.names import NONE, name_key, require_distinct
from rnnp.labels.record import Record
from rnnp.labels.renamed_folders import with_renamed_folders
from rnnp.labels.sources import Records
from rnnp.labels.table import Row
from rnnp.photos.embedding.feature_rows import FeatureRow
from rnnp.photos.labelling.classes import require_room
from rnnp.photos.labelling.history import Answer, Entry, Event, HistoryFile, Outcome
from rnnp.photos.labelling.spot_check import GUESSES, Bound, SpotCheck
from rnnp.photos.labelling.table_file import Line, TableFile, seal_in, step_in
from rnnp.util.files import read_versioned_json


class News(NamedTuple):
    """What to tell the user about their last edit to the table."""

    text: str = ""
    step: int = 0  # It grows with each edit, so that the same words are shown again.


class AnswerTable:
    """Holds each photo's label, and saves every change before it counts.

    Only one thread may use it at a time. A change replaces attributes such as `lines`, and never
    alters them, so another thread may read a shallow copy.
    """

    def __init__(
        self,
        path: Path,
        sources: Records,
        classes: Sequence[str] = (),
        features: Mapping[Path, FeatureRow] | None = None,
    ) -> None:
        """Read the history and the table. Nothing is written until `save` or the first change."""
        self.path, self._sources, self.news = path, sources, News()
        self._given = {photo: each for photo, each in sources.items() if not each.is_unlabelled}
        require_distinct({each.label for each in self._given.values()})
        self._history = HistoryFile(path.with_suffix(".history.jsonl"))
        self._file = TableFile(path, self._history.key, features or {})
        # This has the hash of each file's content, as far as that is known.
        self._contents = {row: self._file.name_of(row) for row in features or ()}
        self._own: dict[Path, None] = {}  # The photos that only the table lists.
        self._events: list[Event] = []
        self._apply(*self._history.saved)
        rows = self._file.read()
        followed = with_renamed_folders({photo: [row] for photo, row in rows.items()})
        moved = {photo: each[-1] for photo, each in followed.items()}
        if self._history.path.exists():
            labels = {row.where: row.label for row in rows.values()}
            pairs = sorted({(labels[row.where], row.label) for row in moved.values()})
            renamed = [(old, new) for old, new in pairs if old != new]
            self._apply(*self._edits(rows), Event("given", renamed=renamed))
        else:
            self._apply(*self._earlier_work(moved))
        # --classes adds each name only once, so that repeating the command undoes no renaming.
        known = {name for each in self._events if each.kind == "option" for name in each.classes}
        added = [name for name in classes if name not in known]
        self._apply(Event("option", classes=added))
        require_distinct({*self.classes, *added})

    @property
    def records(self) -> Records:
        """Every photo's record, as `fit` would read it from the sources and then this table."""
        photos = [*self._sources, *self._own]
        return {photo: self.lines.get(photo, Line()).record for photo in photos}

    @property
    def labelled(self) -> set[Path]:
        return {path for path, line in self.lines.items() if line.record.label}

    @property
    def answered(self) -> list[Path]:
        """The photos that a person has answered, the latest first."""
        paths = [path for path, line in self.lines.items() if line.step and line.record.is_decided]
        return sorted(paths, key=lambda path: -self.lines[path].step)

    @property
    def step(self) -> int:
        """The number of the latest event."""
        return len(self._events)

    def save(self, *events: Event) -> None:
        """Apply any events, and write both files. If that fails, nothing changes in memory."""
        self._file.require_writable()
        before = vars(self) | {"_contents": {**self._contents}, "_own": {**self._own}}
        try:
            self._apply(*events)
            with self._history.saving(self._events):
                self._file.write(dict.fromkeys(self._own, Line()) | self.lines, self.step)
        except BaseException:
            vars(self).update(before)
            raise

    def answer(self, photos: Sequence[Path], label: str | None, is_new: bool = False) -> None:
        """Give the photos this label, or drop them for None. With `is_new`, it may add a class."""
        added = [label] if label and label not in (NONE, *self.classes) else []
        if added and not is_new:
            raise InputError(f"{label} is no longer a class: choose again.")
        require_room(labels=len(self.labelled | {*photos}) if label else 0)
        entries = [self._entry(photo, label or "", is_decided=True) for photo in photos]
        self.save(Event("answer", entries, added))

    def mark(self, photos: Iterable[Path], label: str, *, is_wrong: bool) -> None:
        """Say that these photos are not of this class, or take that back."""
        entries = [self._entry(photo, label) for photo in photos]
        self.save(Event("mark" if is_wrong else "unmark", entries))

    def add_classes(self, names: Sequence[str]) -> None:
        self.save(Event("add", classes=[name for name in names if name not in self.classes]))

    def rename(self, old: str, new: str) -> None:
        """Rename a class, merge it into another, or with an empty name remove an unused one."""
        if old not in self.classes:
            raise InputError(f"{old} is no longer a class.")
        if not new and any(line.record.label == old for line in self.lines.values()):
            raise InputError(f"{old} is the label of some photos: merge it into another class.")
        self.save(Event("merge" if new in self.classes else "rename", renamed=[(old, new)]))

    def draw(self, subject: str, claims: Mapping[Path, str], size: int) -> None:
        """Start a spot check: freeze these guesses or labels, and then draw a sample of them."""
        check = SpotCheck.drawn(subject, self._by_content(claims.items()), size)
        places = {self._contents[photo]: photo for photo in claims}
        sample = [self._entry(places[content], "") for content in check.sample]
        self.save(Event("draw", sample, spot_check=check))

    def end(self) -> None:
        """End the spot check, if one is under way."""
        if self.spot_check:
            self.save(Event("end"))

    def frozen_guess(self, photo: Path) -> str:
        """Return the guess that the spot check froze, or "" if it has none or was marked wrong."""
        check = self.spot_check
        if not (check and check.subject == GUESSES) or photo in self.lines:
            return ""
        guess = check.claims.get(self._contents.get(photo, ""), "")
        return "" if guess in self.rejected.get(photo, ()) else guess

    def bound(self, check: SpotCheck, readable: Iterable[Path]) -> Bound:
        """Bound the mistakes among those `readable` photos that nobody has decided on."""
        records = {photo: line.record for photo, line in self.lines.items()}
        if check.subject == GUESSES:
            pile = (self._contents.get(photo, "") for photo in readable if photo not in records)
            undecided = {content: check.claims.get(content, "") for content in pile}
        else:
            labelled = ((photo, records[photo]) for photo in readable if photo in records)
            undecided = self._by_content((p, r.label) for p, r in labelled if not r.is_decided)
        answers = {
            content: record.label or None
            for photo, record in records.items()
            if record.is_decided and (content := self._contents.get(photo, "")) not in undecided
        }
        return check.bound(undecided, answers)

    def undo(self) -> tuple[int, Event, list[Path]]:
        """Take back the last action. Return its step, the action, and the photos that it named."""
        if not (step := self.last_action):
            raise InputError("There is nothing to undo.")
        event = self._events[step - 1]
        self.save(Event("undo"))
        places = {content: path for path, content in self._contents.items() if self._has(path)}
        return step, event, [places[e.content] for e in event.photos if e.content in places]

    def follow_edits(self) -> bool:
        """Take in what someone has changed in the table, and return whether they had saved it."""
        if has_changed := self._file.has_changed:
            self.save(*self._edits(self._file.read()))
        return has_changed

    def recognise(self, contents: Mapping[Path, str]) -> None:
        """Learn what the files hold, so that each answer goes to the photo that it was given to."""
        known = self._known_contents
        found = [
            Entry(self._file.name_of(path), content)
            for path, content in contents.items()
            if content != self._contents.get(path) and (path in self._contents or content in known)
        ]
        if found:
            self.save(Event("found", found))
        self._contents.update(contents)

    def _has(self, photo: Path) -> bool:
        return photo in self._sources or photo in self._own

    def _is_new_file(self, photo: Path) -> bool:
        return not self._has(photo) and self._file.is_photo_file(photo)

    def _by_content(self, claims: Iterable[tuple[Path, str]]) -> dict[str, str]:
        """Key the claims by content. Copies that disagree get "", which is wrong in any case."""
        found: dict[str, str] = {}
        for photo, claim in claims:
            if found.setdefault(content := self._contents.get(photo, ""), claim) != claim:
                found[content] = ""
        return found

    def _entry(self, photo: Path, label: str, is_decided: bool = False) -> Entry:
        name = self._file.name_of(photo)
        return Entry(name, self._contents.get(photo, name), label, is_decided)

    def _apply(self, *events: Event) -> None:
        """Add the events in memory, except those that say nothing, and work out their effect."""
        said = [each for each in events if each.kind in ("undo", "end") or any(each[1:])]
        for entry in (entry for event in said for entry in event.photos):
            self._contents[photo := self._file.photo_of(entry.name)] = entry.content
            if self._is_new_file(photo):
                self._own[photo] = None
        self._events = [*self._events, *said]
        self._derive(Outcome.of(self._events))

    def _derive(self, outcome: Outcome) -> None:
        """Work out each photo's line, and the classes, from the sources and the history."""
        spellings = {NONE: NONE}  # Of two spellings of a class, the first one met stays.

        @cache
        def spelled(name: str) -> str:
            return spellings.setdefault(name_key(name), name)

        lines = {}
        for photo, record in self._given.items():
            record = record.renamed(outcome.renamed)
            if (label := spelled(record.label)) != record.label:
                record = replace(record, label=label)
            lines[photo] = Line(record, record.label)
        named = [*map(spelled, outcome.classes)]
        self.spot_check = check = outcome.spot_check
        sample = check.sample if check else ()
        self._known_contents = {*outcome.answers, *outcome.rejected, *sample}
        files = defaultdict(list)  # These are the files that hold each of those contents.
        for photo, content in self._contents.items():
            if content in self._known_contents:
                files[content].append(photo)
        self.rejected = {p: names for each, names in outcome.rejected.items() for p in files[each]}
        self.sample = [files[content] for content in sample]
        for content, photos in files.items():
            if answers := outcome.answers.get(content):
                # A photo that is nowhere to be found keeps its row, since it may come back.
                for photo in [*filter(self._has, photos)] or photos[-1:]:
                    answer = answers.get(self._file.name_of(photo)) or [*answers.values()][-1]
                    label = spelled(answer.entry.label)
                    lines[photo] = _overlaid(lines.get(photo, Line()), answer, label)
        self.lines = {photo: line for photo, line in lines.items() if not line.record.is_unlabelled}
        used = {line.record.label for line in self.lines.values() if line.record.has_class}
        self.classes = [*dict.fromkeys([*named, *sorted(used)])]  # The named ones come first.
        self.last_action = max(outcome.undoable, default=0)  # The step that undo would take back.

    def _edits(self, rows: Mapping[Path, Row]) -> list[Event]:
        """Return events for what a person has changed in these rows, even in an old copy."""
        # A spreadsheet that stays open repeats its old edits at each save, so those are skipped.
        seen = {
            (entry.name, entry.seal): (entry.label, entry.is_decided)
            for event in self._events
            if event.kind == "edit"
            for entry in event.photos
        }
        edits, listed = {}, []
        for photo, row in rows.items():
            entry = self._entry(photo, row.label, row.is_checked)._replace(seal=seal_in(row))
            now, said = self.lines.get(photo, Line()).record, (row.label, row.is_checked)
            before = seen.get((entry.name, entry.seal))
            is_edited = before != said if before else not self._file.is_as_written(row, self.step)
            # Without the column `checked`, a row that has the same label says nothing new.
            is_same = said == (now.label, now.is_decided and "checked" in row.cells)
            if is_edited and not is_same:
                edits[photo] = entry
            elif self._is_new_file(photo):
                listed.append(self._entry(photo, "" if row.is_checked else row.label))
        # A class takes a new spelling only if all of its rows do.
        kept = {line.record.label for photo, line in self.lines.items() if photo not in edits}
        typed = {name_key(entry.label): entry.label for entry in edits.values()}
        spellings = ((name, typed.get(name_key(name), name)) for name in self.classes)
        renamed = [(old, new) for old, new in spellings if old != new and old not in kept]

        changed = some([rows[photo].path for photo in edits]) if edits else "no row"
        missing = sum(photo not in rows for photo in self.answered)
        news = f"The edit to {self.path.name} changed {changed}." if edits or missing else ""
        if missing:
            news += (
                f" The answers that it lacked ({missing:,}) were put back from "
                f"{self._history.path.name}. To take one back, empty its cells under label "
                "and checked."
            )
        self.news = News(news, self.news.step + 1)
        return [Event("given", listed), Event("edit", [*edits.values()], renamed=renamed)]

    def _earlier_work(self, rows: Mapping[Path, Row]) -> list[Event]:
        """Make up the events that lead to a table with no history, such as one of format 1."""
        given, steps = [], defaultdict(list)
        for photo, row in rows.items():
            source = self._sources.get(photo)
            if step := step_in(row):
                steps[step].append(self._entry(photo, row.label, True))
                given += [] if photo in self._given else [self._entry(photo, row.original)]
            # Skip a row that only repeats what a source says or once said, so the source decides.
            elif (
                not source
                or row.is_checked > source.is_decided
                or row.label not in (source.label, "" if seal_in(row) else row.original)
            ):
                given.append(self._entry(photo, row.label, row.is_checked))
        events = [Event("given", given)]
        if rows and (file := self.path.with_suffix(".classes.json")).exists():
            named = read_versioned_json(file, 1)
            current, options = named.get("current", []), named.get("from_options", [])
            gone = [(name, "") for name in options]
            events[:0] = Event("option", classes=options), Event("given", (), current, gone)
        return events + [Event("answer", steps[step]) for step in sorted(steps)]


def _overlaid(source: Line, answer: Answer, label: str) -> Line:
    """Return the answer's line, or the source's if that outranks it, as it would in `fit`."""
    is_decided, original = answer.entry.is_decided, source.original or answer.original
    checked, dropped = is_decided and bool(label), is_decided and not label
    record = Record(label, source.record.votes, checked, dropped, original if is_decided else "")
    if record.standing < source.record.standing:
        return source
    return Line(record, original, answer.step)

"""The table on disk, which holds every label and answer. A change is written before it counts."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from rnnp.errors import InputError, some
from rnnp.labels.names import name_key, require_distinct
from rnnp.labels.record import Record, Vote, merge, record_of
from rnnp.labels.renamed_folders import with_renamed_folders
from rnnp.labels.sources import Records
from rnnp.labels.table import Row, read_labels, write_table
from rnnp.labels.table_paths import speller
from rnnp.photos.labelling.classes import NamedClasses, as_class_name, require_room
from rnnp.photos.labelling.estimate import Trial
from rnnp.spreadsheet import MISSING
from rnnp.util.fingerprint import stamp_files

COLUMNS = "path", "label", "checked", "original_label", "step", "guess_chance", "guess_was_right"


class Line(NamedTuple):
    """What the table says of one photo."""

    record: Record = Record()
    original: str = ""  # Its label in the sources, or else one that was typed into the table.
    step: int = 0  # The number of the key press that answered it, from 1.
    trial: Trial | None = None


class Change(NamedTuple):
    lines: Mapping[Path, Line]
    named: NamedClasses


class AnswerTable:
    """The sources' labels, with a person's answers over them. One thread may use it at a time."""

    def __init__(self, path: Path, sources: Records, classes: Sequence[str] = ()) -> None:
        self.path, self._sources = path, sources
        self._spelled = cache(speller(path))
        self._named = NamedClasses.beside(path)
        self.lines: dict[Path, Line] = {}  # Replaced at each change, so a reader may keep it.
        self._own: list[Path] = []  # These keep a row even with no label.
        self._read(classes)

    @property
    def records(self) -> Records:
        """Those of every photo, as `fit` would read them from the sources and then this table."""
        listed = {path: line.record for path, line in self.lines.items()}
        return dict.fromkeys([*self._sources, *self._own], Record()) | listed

    @property
    def classes(self) -> list[str]:
        """In the order in which they were named, and then the rest by the alphabet."""
        used = {line.record.label for line in self.lines.values() if line.record.has_class}
        return [*dict.fromkeys([*self._named.current, *sorted(used)])]

    @property
    def answered(self) -> list[Path]:
        """The latest first."""
        paths = [path for path, line in self.lines.items() if line.step]
        return sorted(paths, key=lambda path: -self.lines[path].step)

    @property
    def can_undo(self) -> bool:
        return bool(self._undoable)

    def save(self) -> None:
        self._apply(Change({}, self._named))

    def answer(
        self, answers: Iterable[tuple[Path, str | None, Trial | None]], is_new: bool
    ) -> None:
        """Give each photo its label, or drop it for None, in one step. `is_new` adds the class."""
        self.follow_edits()
        step = 1 + max((line.step for line in self.lines.values()), default=0)
        lines, named, classes = {}, self._named, self.classes
        for path, label, trial in answers:
            if label is not None and Record(label).has_class and label not in classes:
                if not is_new:
                    raise InputError(f"{label} is no longer a class: choose again.")
                label = as_class_name(label, classes)
                named = named._replace(current=(*classes, label))
            before = self.lines.get(path, Line())
            original = before.original or ("" if before.step else before.record.label)
            decided = label is not None, label is None
            record = Record(label or "", before.record.votes, *decided, original)
            lines[path] = Line(record, original, step, trial)
        require_room(sum(bool(line.record.label) for line in (self.lines | lines).values()), 0)
        self._do(Change(lines, named))

    def add_classes(self, typed: Sequence[str]) -> None:
        self.follow_edits()
        classes = self.classes
        for name in typed:
            classes.append(as_class_name(name, classes))
        self._do(Change({}, self._named._replace(current=tuple(dict.fromkeys(classes)))))

    def rename(self, old: str, typed: str) -> None:
        """Rename a class. If the new name is another class's, the two are merged."""
        self.follow_edits()
        if old not in (classes := self.classes):
            raise InputError(f"{old} is no longer a class.")
        new = typed if typed in classes else as_class_name(typed, {*classes} - {old})

        def renamed(record: Record) -> Record:
            votes = tuple(Vote(new if v.label == old else v.label, v.worker) for v in record.votes)
            return replace(record, label=new if record.label == old else record.label, votes=votes)

        lines = {p: line._replace(record=renamed(line.record)) for p, line in self.lines.items()}
        changed = {path: line for path, line in lines.items() if line != self.lines[path]}
        current = dict.fromkeys(new if name == old else name for name in classes)
        self._do(Change(changed, self._named._replace(current=tuple(current))))

    def undo(self) -> list[Path]:
        """Take back the last change, and return the photos whose answers that took back."""
        self.follow_edits()
        if not self._undoable:
            return []
        change = self._undoable[-1]
        steps = {path: self.lines.get(path, Line()).step for path in change.lines}
        self._apply(change)
        self._undoable.pop()
        return [path for path, line in change.lines.items() if line.step != steps[path]]

    def follow_edits(self) -> None:
        """Read the table again if someone has saved it meanwhile, as from a spreadsheet."""
        if self.path.exists() and self._stamp != self._stamp_now():
            self._read()

    def _do(self, change: Change) -> None:
        before = Change({path: self.lines.get(path, Line()) for path in change.lines}, self._named)
        self._apply(change)
        self._undoable.append(before)

    def _apply(self, change: Change) -> None:
        """If writing fails, nothing changes in memory either."""
        lines = {**self.lines, **change.lines}
        lines = {path: line for path, line in lines.items() if _says_something(line.record)}
        if change.named != self._named or not change.lines:
            change.named.write_beside(self.path)
        rows = lines | {path: Line() for path in self._own if path not in lines}
        write_table(self.path, COLUMNS, (self._cells(*pair) for pair in rows.items()))
        self.lines, self._named, self._stamp = lines, change.named, self._stamp_now()

    def _cells(self, path: Path, line: Line) -> Sequence[object]:
        record, trial = line.record, line.trial
        outcome = (round(trial.chance, 4), trial.was_right) if trial else ("", "")
        answer = record.label, record.is_decided, line.original, line.step or ""
        return self._spelled(path), *answer, *outcome

    def _stamp_now(self) -> str:
        return stamp_files([self.path] if self.path.exists() else [])

    def _read(self, classes: Sequence[str] = ()) -> None:
        """Read the table over the sources, and add the `classes` that the command names."""
        stamp, saved = self._stamp_now(), _saved_lines(self.path)
        given = {path: each for path, each in self._sources.items() if _says_something(each)}
        newer = {path: self._up_to_date(path, line) for path, line in saved.items()}
        lines: dict[Path, Line] = {}
        for path, record in merge(given, newer).items():
            line = saved.get(path, Line())
            original = line.original if line.step or path not in self._sources else ""
            original = given[path].label if path in given else original
            lines[path] = line._replace(record=record, original=original)
        used = {line.record.label for line in lines.values() if line.record.has_class}
        # If an edit has changed the case of a class's name, the labels' spelling wins.
        spellings = {name_key(name): name for name in used}
        named = (spellings.get(name_key(name), name) for name in self._named.current)
        self._named = self._named._replace(current=tuple(dict.fromkeys(named))).with_option(classes)
        require_distinct({*used, *self._named.current})
        self.lines = {path: line for path, line in lines.items() if _says_something(line.record)}
        self._own, self._stamp = [path for path in saved if path not in self._sources], stamp
        # The answers of earlier sittings can be undone too, back to what the sources say.
        self._undoable = [
            Change({path: self._unanswered(path) for path in paths}, self._named)
            for _, paths in groupby(reversed(self.answered), lambda path: lines[path].step)
        ]

    def _up_to_date(self, path: Path, line: Line) -> Record:
        """The row's record. If it only repeats what a source once said, the source's record."""
        if (source := self._sources.get(path)) is None:
            return line.record
        is_edited = line.record.label != line.original or line.record.is_decided > source.is_decided
        return line.record if line.step or is_edited else source

    def _unanswered(self, path: Path) -> Line:
        if _says_something(source := self._sources.get(path, Record())):
            return Line(source, source.label)
        return Line(Record(self.lines[path].original))


def _says_something(record: Record) -> bool:
    return bool(record.label or record.dropped)


def _saved_lines(table: Path) -> dict[Path, Line]:
    """The rows of the table. One that holds more than `Line` can keep is refused, not cut down."""
    rows: dict[Path, list[Row]] = {}
    for path, row in read_labels(table) if table.exists() and table.stat().st_size else ():
        others = row.cells.keys() - {*COLUMNS, ""}
        if row.cells.get("", "").strip(" 0123456789"):  # R and pandas only number the rows there.
            others.add("with no name")
        if others or path in rows:
            lost = f"its column {some(others)}" if others else f"its second row for {row.path}"
            raise InputError(
                f"The page rewrites {table}, which would lose {lost}: "
                "give that table as a source, and choose another output."
            )
        rows[path] = [row]
    return {path: _line_of(each[-1]) for path, each in with_renamed_folders(rows).items()}


def _line_of(row: Row) -> Line:
    record, step = record_of([row]), row.cells.get("step", "").strip().removesuffix(".0")
    trial = None
    if row.cells.get("guess_chance", "").strip() not in ("", *MISSING):
        trial = Trial(row.chance("guess_chance"), row.says("guess_was_right"))
    return Line(record, row.original, int(step) if step.isdecimal() else 0, trial)

"""Reading and writing CSV files of labels, as spreadsheets and labelling tools save them."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import IO, NamedTuple

from rnnp.defaults import MAX_PREDICTIONS
from rnnp.errors import InputError
from rnnp.labels.cells import ANNOTATOR, label_in, one_hot_label, plain_label, spellings, yes_or_no
from rnnp.labels.names import whole_number
from rnnp.labels.table_paths import PhotoFinder
from rnnp.spreadsheet import MISSING, as_text, from_text
from rnnp.util.arguments import StrPath
from rnnp.util.files import atomic_write

# Our own name comes first. The others are those of Hugging Face, Kaggle, Label Studio and the like.
PATH_COLUMNS = ("path", "file_name", "filename", "image", "image_id", "id")
LABEL_COLUMNS = ("label", "choice", "taxonomy")
WORKER_COLUMNS = ("worker", "worker_id", "workerid", "annotator", "annotator_id", "rater")
CHECKED = "checked"  # This names a column, and is `predict`'s note on a checked photo.
DROPPED = "dropped in a review"  # This is `predict`'s note on a dropped photo.
ARCHIVES = frozenset({".7z", ".bz2", ".gz", ".rar", ".tar", ".tgz", ".xz", ".zip", ".zst"})
LINES_ABOVE_HEADER = 20  # A title above the header may take this many lines.
ROWS_TO_FIND_THE_PHOTOS = 10_000
TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)  # This may end a spreadsheet.


@dataclass(frozen=True)
class TableLayout:
    """The user's options for reading a table."""

    root: StrPath | None = None  # The folder of its photos, if they are not where it says.
    path_column: str | None = None
    label_column: str | None = None
    has_unnamed_columns: bool = False  # Whether a row may have more cells than the header.


class Row(NamedTuple):
    """One row of a table, with its path and its label as plain text."""

    where: str  # The line and the file, for a message.
    path: str
    label: str  # It is empty if the photo has no label.
    cells: dict[str, str]  # Every cell of the row, by its column's name in lower case.

    @property
    def is_checked(self) -> bool:
        """Whether a person decided on this photo. With no label, they dropped it."""
        is_noted = self._is_from_predict and self.cells.get("note") in (CHECKED, DROPPED)
        return self.says(CHECKED) or is_noted

    @property
    def is_guess(self) -> bool:
        """Whether the label is only a model's answer."""
        return self._is_from_predict and not self.is_checked

    @property
    def original(self) -> str:
        """The label that the photo had before a person's answer, if the table says."""
        return plain_label(whole_number(self.cells.get("original_label", "")), self.where)

    @property
    def worker(self) -> str:
        """Who gave the label, if the table says."""
        return next((self.cells[name].strip() for name in WORKER_COLUMNS if name in self.cells), "")

    @property
    def _is_from_predict(self) -> bool:
        return "confidence" in self.cells and "familiarity" in self.cells

    def says(self, column: str) -> bool:
        """Read a cell as yes or no. An empty or absent cell is a no."""
        if (answer := yes_or_no(word := self.cells.get(column, "").strip())) is None:
            raise InputError(
                f"{self.where} has {word!r} under {column}: write True or False, "
                "or rename that column."
            )
        return answer

    def chance(self, column: str) -> float:
        """Read a cell as a number from 0 to 1, such as 0.6, 0,6 or 60%. An empty one is 1."""
        if (cell := self.cells.get(column, "").strip()) in ("", *MISSING):
            return 1
        with suppress(ValueError):
            number = float(cell.replace(",", ".").removesuffix("%")) / (100 if "%" in cell else 1)
            if 0 <= number <= 1:
                return number
        raise InputError(
            f"{self.where} has {cell!r} under {column}: write a number from 0 to 1, "
            "or rename that column."
        )


def read_labels(table: Path, layout: TableLayout = TableLayout()) -> Iterator[tuple[Path, Row]]:
    """Yield the absolute path of each row's photo, and the row."""
    rows = read_rows(table, layout)
    first = list(islice(rows, ROWS_TO_FIND_THE_PHOTOS))
    root = None if layout.root is None else Path(layout.root)
    finder = PhotoFinder.of(table, [row.path for row in first], root)
    return ((finder.locate(row.path), row) for row in chain(first, rows))


def read_rows(
    table: Path, layout: TableLayout = TableLayout(), classes: Collection[str] = ()
) -> Iterator[Row]:
    """Yield the rows of a table, without looking for their photos. Each vote gets its own row.

    `classes` are those that the table's examples are already known to have.
    """
    refuse_archive(table)
    try:
        with table.open(encoding="utf-8-sig", newline="") as file:
            rows = _rows(table, file, layout)
            first = list(islice(rows, MAX_PREDICTIONS))
            meant = spellings({row.label for row in first}, classes)
            for row in chain(first, rows):
                yield row._replace(label=plain_label(meant.get(row.label, row.label), row.where))
    except UnicodeDecodeError as error:
        raise InputError(
            f'{table} is not a CSV file in UTF-8: in your spreadsheet, save it as "CSV UTF-8".'
        ) from error
    except csv.Error as error:
        raise InputError(
            f"{table} is not valid CSV ({error}): look for a quote that is never closed."
        ) from error


def refuse_archive(path: Path) -> None:
    if path.suffix.lower() in ARCHIVES and path.is_file():
        raise InputError(f"{path} is an archive: unpack it, and give what was inside.")


class _Header(NamedTuple):
    line: int  # Counted from 1.
    cells: list[str]
    delimiter: str
    path_column: str
    label_column: str | None  # None if the table has a column for each class, or each annotator.


def _rows(table: Path, file: IO[str], layout: TableLayout) -> Iterator[Row]:
    """Yield the rows below the header, with each label still spelled as in its cell."""
    top = list(islice(file, LINES_ABOVE_HEADER + 1))
    header = _find_header(table, top, layout)
    names = _names(header.cells)
    single = (header.path_column, header.label_column, CHECKED) if header.label_column else names
    if repeated := [name for name in single if name and names.count(name) > 1]:
        raise InputError(f"{table} has two columns named {repeated[0]}: rename one.")
    # Spaces around a cell are only padding if the header has them too. Else they belong to a name.
    padded = any(name != name.strip() for name in header.cells)
    classes = [] if header.label_column else _class_columns(header)
    annotators = [key for key, _ in classes if ANNOTATOR.fullmatch(key)]
    could_be_classes = True  # Annotators' columns could be classes while every row is one-hot.
    latest = ""  # The raw line is kept, since only it shows which cells stood in quotes.
    lines = (latest := line for line in chain(top[header.line :], file))
    rows = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=padded, strict=not padded)
    path = label = where = ""
    for row in rows:
        if "".join(row).strip() in ("", "```"):  # Backticks close a table pasted from Markdown.
            continue
        where = f"Line {header.line + rows.line_num} of {table}"
        if "".join(row[len(names) :]).strip() and not layout.has_unnamed_columns:
            raise InputError(
                f"{where} has more cells than the header: "
                f'put "quotes" around a name that holds {header.delimiter!r}.'
            )
        cells = dict(zip(names, map(str.strip, row) if padded else row, strict=False))
        path = cells.get(header.path_column, "")
        if header.label_column:
            said = [(label_in(cells.get(header.label_column, ""), path, latest), cells)]
        elif len(annotators) > 1:
            votes = {name: label_in(cells.get(name, ""), path, latest) for name in annotators}
            marks = sorted(map(whole_number, votes.values()))
            could_be_classes &= marks == ["0"] * (len(votes) - 1) + ["1"]
            said = _each_vote(votes, cells)
        else:
            said = [(one_hot_label({name: cells.get(k, "") for k, name in classes}, where), cells)]
        for label, its_cells in said:
            if not path.strip() or "\0" in path + label or "\n" in label:
                raise InputError(
                    f"{where} needs a path and a one-line label, both plain text: mend it."
                )
            yield Row(where, from_text(path), label, its_cells)
    if TOTAL.fullmatch(path.strip()) and re.search(r"\d", label):
        raise InputError(f"{where} looks like a total: delete it. If it is an example, move it up.")
    if len(annotators) > 1 and could_be_classes and latest:
        raise InputError(
            f"Each row of {table} has a single 1, so {annotators[0]} and {annotators[1]} could be "
            "classes or annotators: give a column named label, with a row for each label or vote."
        )


def _each_vote(votes: dict[str, str], cells: dict[str, str]) -> list[tuple[str, dict[str, str]]]:
    """Split a row with a column for each annotator into a label and cells for each vote."""
    cast = {name: vote for name, vote in votes.items() if vote.strip()}
    rest = {key: cell for key, cell in cells.items() if key not in votes}
    if len({*cast.values()}) > 1:  # It is unclear which of the votes was checked.
        rest.pop(CHECKED, None)
    return [(vote, rest | {"worker": name}) for name, vote in cast.items()] or [("", rest)]


def _names(header: Iterable[str]) -> list[str]:
    return [name.strip().strip('"').strip().lower() for name in header]


def _class_columns(header: _Header) -> list[tuple[str, str]]:
    """Return the key and the name of each column that may be a class or an annotator."""
    others = {*PATH_COLUMNS, *WORKER_COLUMNS, CHECKED, header.path_column, ""}
    columns = zip(_names(header.cells), header.cells, strict=True)
    return [(key, name.strip().strip('"')) for key, name in columns if key not in others]


def _find_header(table: Path, lines: Sequence[str], layout: TableLayout) -> _Header:
    """Find the first line that names a column of paths, and one of labels or several of classes."""
    paths = _names([layout.path_column] if layout.path_column else PATH_COLUMNS)
    labels = _names([layout.label_column] if layout.label_column else LABEL_COLUMNS)
    headers = []
    for number, line in enumerate(lines, 1):
        for delimiter in ",;\t":
            cells = next(csv.reader([line[: 2**16].rstrip("\r\n")], delimiter=delimiter), [])
            names = _names(cells)
            path, label = (next((n for n in each if n in names), None) for each in (paths, labels))
            if path:
                headers.append(_Header(number, cells, delimiter, path, label))
    usable = [header for header in headers if header.label_column]
    if not layout.label_column:
        usable += [header for header in headers if len(_class_columns(header)) > 1]
    if not usable:
        raise InputError(
            f"{table} has no header with the columns {paths[0]} and {labels[0]}: add one, and "
            'save as "CSV UTF-8". The photo commands also take --path-column and --label-column.'
        )
    return usable[0]


def write_table(table: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write rows as they come. Without the byte-order mark, Excel garbles all but English."""
    with atomic_write(table) as file:
        text = io.TextIOWrapper(file, "utf-8-sig", errors="backslashreplace", newline="")
        csv.writer(text).writerow(header)
        # Quoted, a name with a semicolon stays whole where semicolons also separate cells.
        csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(
            [as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
        )
        text.detach()

"""CSV files of images and their labels, as spreadsheets save and open them."""

import csv
import io
import os
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from rnnp.errors import InputError
from rnnp.files import atomic_write
from rnnp.spreadsheet import as_text, from_text

COLUMNS = ("path", "label")
LINES_ABOVE_HEADER = 20  # A title, say.


class Row(NamedTuple):
    line: int
    path: str
    label: str  # May be empty.


def read_labels(table: Path) -> Iterator[tuple[Path, str]]:
    """Each row's photo, as an absolute path, and its label."""
    folder = table.resolve().parent
    return ((_locate(folder, row.path), row.label) for row in read_rows(table))


def read_rows(table: Path) -> Iterator[Row]:
    try:
        with table.open(encoding="utf-8-sig", newline="") as file:
            for line, path, label in _rows(table, file):
                # macOS and a keyboard spell the same accented letter differently.
                yield Row(line, from_text(path), unicodedata.normalize("NFC", from_text(label)))
    except UnicodeDecodeError as error:
        raise InputError(
            f'{table} is not a CSV file in UTF-8: in your spreadsheet, save it as "CSV UTF-8".'
        ) from error
    except csv.Error as error:
        raise InputError(
            f"{table} is not valid CSV ({error}): look for a quote that is never closed."
        ) from error


def _rows(table: Path, file: IO[str]) -> Iterator[Row]:
    above, header, delimiter = _find_header(table, file)
    names = _names(header)
    if repeated := [name for name in COLUMNS if names.count(name) > 1]:
        raise InputError(f"{table} has two columns named {repeated[0]}: rename one.")
    # Spaces around a cell are layout if the header has them too, and else part of a name.
    padded = any(name != name.strip() for name in header)
    rows = csv.reader(file, delimiter=delimiter, skipinitialspace=padded, strict=not padded)
    for row in rows:
        if not "".join(row).strip():
            continue
        where = f"Line {above + rows.line_num} of {table}"
        if "".join(row[len(names) :]).strip():
            raise InputError(
                f"{where} has more cells than the header: "
                f'put "quotes" around a name that holds {delimiter!r}.'
            )
        cells = dict(zip(names, map(str.strip, row) if padded else row, strict=False))
        path, label = (cells.get(name, "") for name in COLUMNS)
        if not path.strip() or "\0" in path + label or "\n" in label:
            raise InputError(
                f"{where} needs a path and a one-line label, both plain text: mend it."
            )
        if _names([path, label]) != list(COLUMNS):  # Two files, joined.
            yield Row(above + rows.line_num, path, label if label.strip() else "")


def _names(header: list[str]) -> list[str]:
    names = [name.strip().strip('"').strip().lower() for name in header]
    alias = None if "path" in names else "filename"  # As in mini-ImageNet's tables.
    return ["path" if name == alias else name for name in names]


def _find_header(table: Path, file: IO[str]) -> tuple[int, list[str], str]:
    """The header's line number, its cells, and the delimiter that it shows."""
    for number in range(1, LINES_ABOVE_HEADER + 2):
        line = file.readline(2**16).rstrip("\r\n")
        for delimiter in ",;\t":
            header = next(csv.reader([line], delimiter=delimiter), [])
            if set(COLUMNS) <= set(_names(header)):
                return number, header, delimiter
    raise InputError(
        f'{table} has no header with the columns path and label: add one, and save as "CSV UTF-8".'
    )


def _locate(folder: Path, cell: str) -> Path:
    """The path as typed, unless it is only there without outer spaces or Windows's backslashes."""
    path = folder / cell
    if not os.path.lexists(path):
        path = folder / os.path.expanduser(cell.strip().replace("\\", "/"))  # noqa: PTH111
    return absolute(path)


def absolute(path: Path) -> Path:
    """Free of `..` and of linked folders. A linked photo keeps its own name."""
    return Path(os.path.realpath(path.parent), path.name)


def relative_to_table(photo: Path, table: Path) -> str:
    """How `table` spells the path of `photo`, so that `read_labels` finds it again."""
    photo, folder = absolute(photo), absolute(table).parent
    if photo.drive == folder.drive:
        photo = Path(os.path.relpath(photo, folder))
    return photo.as_posix()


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

"""Reading and writing the live page's CSV file, which a person may edit."""

import os
import time
from collections.abc import Mapping
from functools import cache
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

from rnnp.errors import InputError, some
from rnnp.labels.record import Record
from rnnp.labels.table import Row, read_labels, read_rows, write_table
from rnnp.labels.table_paths import speller
from rnnp.photos.embedding.feature_rows import ROW_HASH, FeatureRow, naming_cells
from rnnp.util.fingerprint import stamp_files

COLUMNS = "label", "checked", "original_label", "step", "seal"
RETIRED = "guess_chance", "guess_was_right"  # Release 0.3.0 wrote these columns too.
SETTLING = 0.05  # A file that has not changed for so many seconds counts as fully saved.


class Line(NamedTuple):
    """What the table says of one photo."""

    record: Record = Record()
    original: str = ""  # Its label in the sources, or else one that was typed into the table.
    step: int = 0  # The number of the event that last changed it, or 0.


class TableFile:
    """The table on disk. It tells a row that a person has changed from one that is only old.

    For that, each row has a seal: the table's version, and a hash of what the row said.
    """

    def __init__(self, path: Path, key: str, features: Mapping[Path, FeatureRow]) -> None:
        self.path, self._key, self._features = path, key, features
        self._spelled, self._home = cache(speller(path)), path.resolve().parent
        self._naming = [*naming_cells(path, next(iter(features.values()), None), str)]
        self._by_name = {self.name_of(each): each for each in features}
        self._stamp: str | None = None

    def name_of(self, photo: Path) -> str:
        """Return a photo's path from the table's folder, or a feature row's hash or id."""
        if row := self._features.get(photo):
            return row.keys.get(ROW_HASH, row.id)
        return photo.as_posix() if self._features else self._spelled(photo)

    def photo_of(self, name: str) -> Path:
        if name not in self._by_name:
            path = name if self._features else os.path.normpath(self._home / name)
            self._by_name[name] = Path(path)
        return self._by_name[name]

    def is_photo_file(self, photo: Path) -> bool:
        return not self._features and os.path.isfile(photo)  # noqa: PTH113 (it never raises)

    @property
    def has_changed(self) -> bool:
        """Whether someone else has saved or deleted the file since it was last written."""
        return self._stamp != self._stamp_now()

    def is_as_written(self, row: Row, latest_version: int) -> bool:
        version = seal_in(row).partition("-")[0].removeprefix("v")
        is_ours = version.isdecimal() and int(version) <= latest_version
        return is_ours and seal_in(row) == self._seal(int(version), row.label, row.is_checked)

    def read(self) -> dict[Path, Row]:
        """Return the rows by photo. Refuse a table that holds more than `write` would keep."""
        stamp = None
        while stamp != (stamp := self._stamp_now()):  # Wait until any save has finished.
            time.sleep(SETTLING)
        if not (stamp and self.path.read_bytes().strip(b'\xef\xbb\xbf,;" \t\r\n')):
            return {}
        found = read_labels(self.path) if not self._features else self._rows_of_features()
        rows: dict[Path, Row] = {}
        for path, row in found:
            others = row.cells.keys() - {*self._naming, *COLUMNS, *RETIRED, ""}
            if row.cells.get("", "").strip(" 0123456789"):  # R and pandas number the rows there.
                others.add("with no name")
            if others or path in rows:
                lost = f"its column {some(others)}" if others else f"its second row for {row.path}"
                raise InputError(
                    f"The page rewrites {self.path}, which would lose {lost}: take that out, "
                    "or give the table as a source and choose another output."
                )
            rows[path] = row
        return rows

    def require_writable(self) -> None:
        """Refuse a read-only table, which an atomic write would otherwise replace."""
        path = self.path
        if path.exists() and not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK)):
            raise InputError(f"{path} is read-only: allow writing to it, or choose another.")

    def write(self, lines: Mapping[Path, Line], version: int) -> None:
        def cells(path: Path, line: Line) -> list[object]:
            record = line.record
            naming = naming_cells(path, self._features.get(path), self.name_of)
            names = [naming.get(column, self.name_of(path)) for column in self._naming]
            said = record.label, record.is_decided
            step = line.step if line.step and record.is_decided else ""
            return [*names, *said, line.original, step, self._seal(version, *said)]

        write_table(self.path, [*self._naming, *COLUMNS], (cells(*each) for each in lines.items()))
        self._stamp = self._stamp_now()

    def _rows_of_features(self) -> list[tuple[Path, Row]]:
        ids = {row.id: path for path, row in self._features.items()}
        return [
            (self.photo_of(name) if name else ids.get(row.path) or Path(row.path), row)
            for row in read_rows(self.path)
            for name in [row.cells.get(ROW_HASH, "").strip()]
        ]

    def _seal(self, version: int, label: str, is_decided: bool) -> str:
        said = ascii((self._key, label, is_decided)).encode()
        return f"v{version}-h{blake2b(said, digest_size=4).hexdigest()}"

    def _stamp_now(self) -> str:
        return stamp_files([self.path]) if self.path.exists() else ""


def seal_in(row: Row) -> str:
    return row.cells.get("seal", "").strip(" '")


def step_in(row: Row) -> int:
    step = row.cells.get("step", "").strip().removesuffix(".0")
    return int(step) if step.isdecimal() and row.is_checked else 0

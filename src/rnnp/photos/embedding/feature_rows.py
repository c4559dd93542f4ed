"""The rows of feature files, which stand in for photos that are embedded already.

The commands know every example by a path. That of a row is its file's and then its number, as in
`reviews.npz/17`. Tables and pages call it by its id.

If the ids are only row numbers, sorting and renumbering a file gives each id to another row. So
tables with such ids also hold a hash of each row's features, by which they are read back.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from itertools import pairwise
from pathlib import Path
from typing import Self, cast

import numpy as np

from rnnp.errors import InputError, some
from rnnp.labels.feature_columns import COLUMNS, read_groups, read_ids, read_records, read_texts
from rnnp.labels.feature_file import Arrays, are_blank, checked_values, is_feature_file, read_arrays
from rnnp.labels.names import whole_number
from rnnp.labels.record import record_of
from rnnp.labels.sources import Records, require_few_enough, require_source, require_usable
from rnnp.labels.table import Row, TableLayout, read_rows
from rnnp.photos.embedding.embed import Embedded, Outcome, embed_files
from rnnp.photos.embedding.encoder import Encoder
from rnnp.photos.embedding.inputs import Photo
from rnnp.util.console import printable, say
from rnnp.util.paths import common_start

ROW_HASH = "row_hash"  # The name of the column that holds those hashes.
BLANK = "its features are all zero"


@dataclass(frozen=True, kw_only=True)
class FeatureRow(Embedded):
    """One row of a feature file. It has no preview, and `pixels` is a hash of its features."""

    id: str
    text: str | None  # None if no file has texts.
    group: str  # Its entry in the file's `groups`, or empty.
    copy: int  # Its place, from 1, among the rows that have these very features.
    is_numbered: bool  # Whether any file's ids may be mere row numbers.

    @property
    def row_hash(self) -> str:
        """A name that no other row has. It starts with h, or spreadsheets might read a number."""
        return f"h{self.pixels[:7].hex()}" + (f"-{self.copy}" if self.copy > 1 else "")

    @property
    def keys(self) -> dict[str, str]:
        """The cells by which a table finds this row again."""
        return {"id": self.id} | ({ROW_HASH: self.row_hash} if self.is_numbered else {})


@dataclass(frozen=True)
class FeatureFiles:
    """All the feature files of one command. `FeatureFiles()` stands for none, as with photos."""

    rows: dict[Path, FeatureRow] = field(default_factory=dict)
    records: dict[Path, Records] = field(default_factory=dict)  # By file.
    views: list[int] = field(default_factory=list)  # The widths of the blocks of the features.

    @classmethod
    def among(cls, paths: Iterable[Path]) -> Self:
        """Read those of the paths that are feature files."""
        chosen = {path.resolve(): path for path in paths if is_feature_file(path)}.values()
        files = {path: read_arrays(path, ["features"], [*COLUMNS, "views"]) for path in chosen}
        values = {file: checked_values(str(file), files[file]["features"]) for file in files}
        require_few_enough(sum(map(len, values.values())), "give", "rows")
        views = _shared({file: _views(file, arrays) for file, arrays in files.items()})
        records = {
            file: dict(zip(_paths(file, arrays), read_records(file, arrays), strict=True))
            for file, arrays in files.items()
        }
        row_paths = (path for each in records.values() for path in each)
        rows = dict(zip(row_paths, _rows(files, values), strict=True))
        _require_unique([row.id for row in rows.values()], [*files])
        return cls(rows, records, views)

    def __bool__(self) -> bool:
        return bool(self.rows)

    def __str__(self) -> str:
        return some([*map(str, self.records)])

    def read_table(self, table: Path, layout: TableLayout) -> Records:
        """Read the records of a CSV file that names these rows, by their hashes or their ids."""
        require_source(table)
        if table.is_dir():
            raise self.not_with(table)
        by_id = {row.id: path for path, row in self.rows.items()}
        by_hash = {row.row_hash: path for path, row in self.rows.items()}
        labels = {record.label for each in self.records.values() for record in each.values()}
        found: dict[Path, list[Row]] = defaultdict(list)
        unknown = []
        listed = [*read_rows(table, layout, labels)]
        # Ids with gaps are not row numbers, so they stay valid if the rows are embedded again.
        has_own_ids = len(self.records) == 1 and not _are_consecutive(_numbers_in([*by_id]))
        ignores_hashes = has_own_ids and by_hash.keys().isdisjoint(map(_hash_in, listed))
        for row in listed:
            hashed = "" if ignores_hashes else _hash_in(row)
            if path := by_hash.get(hashed) if hashed else by_id.get(_as_among(by_id, row.path)):
                found[path].append(row._replace(label=_as_among(labels, row.label)))
            else:
                unknown.append(row)
        if unknown:
            self._leave_out(unknown, table, is_whole_table=not found)
        records = {path: record_of(rows) for path, rows in found.items()}
        require_usable(table, records)
        return records

    def _leave_out(self, unknown: list[Row], table: Path, *, is_whole_table: bool) -> None:
        """Report a table's unknown rows, or refuse it if it seems to belong to another file."""
        first, ids = next(iter(self.rows.values())), {row.path for row in unknown}
        have_hashes = all(map(_hash_in, unknown))
        if have_hashes and is_whole_table:
            raise InputError(
                f"{table} was made from other features than those in {self}: give the file that it "
                f"belongs to. If these are the same rows in the same order, embedded again, delete "
                f"the table's column {ROW_HASH}."
            )
        # Beside plain row numbers, an unknown one suggests that the table counts from elsewhere.
        is_counted = first.is_numbered and first.id.rpartition(":")[2] in ("0", "1")
        if not have_hashes and (is_whole_table or is_counted):
            raise InputError(
                f"{table} lists {some(ids, 2)}, but the ids in {self} run from {first.id} to "
                f"{next(reversed(self.rows.values())).id}: save the features with the table's "
                "`ids`, or give the table that belongs to them."
            )
        say(printable(f"Left out {some(ids)} of {table} (no feature file has that row)"))

    def not_with(self, photos: object) -> InputError:
        return InputError(
            f"The features in {self} don't compare with those of {photos}: "
            "give feature files or photos, not both."
        )

    def outcomes(
        self, photos: Sequence[Photo], encoder: Encoder, *, previews: bool, device: str
    ) -> Iterator[Outcome]:
        """Yield the rows at these paths. With no feature files, embed the photos there."""
        if self:
            rows = (self.rows[cast(Path, path)] for path in photos)
            return (BLANK if are_blank(row.features) else row for row in rows)
        return embed_files(photos, encoder, previews=previews, device=device)

    def require_match(self, encoder: Encoder, model: Path | None) -> None:
        """Refuse features for a model of photos, photos for one of features, or another width."""
        name = model or "The model"
        if self and encoder.has_backbone:
            raise InputError(
                f"{name} was fitted on photos, and {self} holds features: give it photos, "
                "or fit a model on a feature file."
            )
        if not (self or encoder.has_backbone):
            raise InputError(
                f"{name} was fitted on features, and can't read photos: give it the .npz file "
                "of the examples' features, made in the same way."
            )
        if self and self.views not in ([*encoder.views], [sum(encoder.views)]):
            raise InputError(
                f"{name} takes rows of {_width(encoder.views)} features, and those of {self} have "
                f"{_width(self.views)}: make them with the network that made the model's."
            )


def id_of(row: Embedded | None) -> str | None:
    """Return the id of a feature file's row, or None for a photo."""
    return row.id if isinstance(row, FeatureRow) else None


def naming_cells(
    path: Path | None, row: Embedded | None, spell: Callable[[Path], str]
) -> dict[str, str]:
    """Return the cells that name an example in a table, by column: its path, or a row's keys."""
    if not isinstance(row, FeatureRow):
        return {"path": spell(path) if path else ""}
    return row.keys | ({} if row.text is None else {"text": row.text})


def _paths(file: Path, arrays: Arrays) -> Iterator[Path]:
    return map(file.resolve().joinpath, map(str, range(len(arrays["features"]))))


def _rows(files: dict[Path, Arrays], values: dict[Path, np.ndarray]) -> Iterator[FeatureRow]:
    """Yield the rows of all the files. With several files, a row's default id is `a.npz:17`."""
    shared = len(common_start(file.resolve().parts for file in files))
    ids, is_numbered = {}, False
    for file, arrays in files.items():
        prefix = "/".join(file.resolve().parts[shared:]) + ":" if len(files) > 1 else ""
        ids[file] = read_ids(file, arrays, prefix)
        is_numbered |= bool(_numbers_in(ids[file]))
    has_texts = any("texts" in arrays for arrays in files.values())
    copies: Counter[bytes] = Counter()
    for file, arrays in files.items():
        columns = values[file], ids[file], read_texts(file, arrays), read_groups(file, arrays)
        for features, id_, text, group in zip(*columns, strict=True):
            copies[digest := blake2b(features, digest_size=16).digest()] += 1
            yield FeatureRow(
                features,
                preview=b"",
                pixels=digest,
                id=id_,
                text=text if has_texts else None,
                group=group,
                copy=copies[digest],
                is_numbered=is_numbered,
            )


def _numbers_in(ids: Sequence[str]) -> list[int]:
    """Return the number that ends each id, as in row_007, or none if the ids differ otherwise."""
    stems = {id_.rstrip("0123456789") for id_ in ids}
    numbers = [re.search(r"[0-9]{1,18}$", id_) for id_ in ids] if len(stems) == 1 else []
    return [int(number[0]) for number in numbers if number] if all(numbers) else []


def _are_consecutive(numbers: Sequence[int]) -> bool:
    return bool(numbers) and max(numbers) - min(numbers) < len(numbers)


def _hash_in(row: Row) -> str:
    return row.cells.get(ROW_HASH, row.cells.get(ROW_HASH.replace("_", " "), "")).strip()


def _as_among(known: Container[str], cell: str) -> str:
    """Spell a table's cell as the files do, since pandas writes 7 as 7.0 in a column with a gap."""
    plain = whole_number(cell.strip())
    return plain if cell not in known and plain and plain in known else cell


def _views(file: Path, arrays: Arrays) -> list[int]:
    width = arrays["features"].shape[1]
    views = arrays.get("views", np.array([width]))
    if views.ndim != 1 or views.dtype.kind not in "iu" or views.sum() != width or views.min() < 1:
        raise InputError(
            f"`views` in {file} is invalid: give the widths of the blocks of `features`, "
            f"as whole numbers that add up to {width}."
        )
    return views.tolist()


def _shared(views: dict[Path, list[int]]) -> list[int]:
    """Return the views of the files, and refuse files whose views differ."""
    for (first, theirs), (file, own) in pairwise(views.items()):
        if own != theirs:
            raise InputError(
                f"The rows of {first} have {_width(theirs)} features, and those of {file} "
                f"have {_width(own)}: make both with the same network."
            )
    return next(iter(views.values()), [])


def _require_unique(ids: Sequence[str], files: Sequence[Path]) -> None:
    for id_, count in Counter(ids).items():
        if count > 1 or not id_.strip():
            problem = f"The id {id_[:40]!r} is repeated" if id_.strip() else "An id is missing"
            raise InputError(
                f"{problem} in {some([*map(str, files)])}: "
                "give each row an id of its own, or leave `ids` out. Texts belong in `texts`."
            )


def _width(views: Sequence[int]) -> str:
    return " + ".join(map(str, views))

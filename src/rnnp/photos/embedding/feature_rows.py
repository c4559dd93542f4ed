"""The rows of feature files, which stand in for photos that are embedded already.

The commands know every example by a path. That of a row is its file's and then its number, as in
`reviews.npz/17`. Tables and pages call it by its id.
"""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from pathlib import Path
from typing import Self, cast

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from rnnp.errors import InputError, some
from rnnp.labels.cells import yes_or_no
from rnnp.labels.feature_file import (
    Arrays,
    checked_column,
    checked_values,
    is_feature_file,
    read_arrays,
)
from rnnp.labels.folder_names import is_unlabelled_name
from rnnp.labels.record import Record, record_of
from rnnp.labels.sources import Records, require_few_enough, require_source, require_usable
from rnnp.labels.table import Row, TableLayout, read_rows
from rnnp.photos.embedding.embed import Embedded, Outcome, embed_files
from rnnp.photos.embedding.encoder import Encoder
from rnnp.photos.embedding.inputs import Photo
from rnnp.util.console import printable, say, say_once

OPTIONAL = "labels", "given_labels", "ids", "files", "texts", "checked", "groups", "views"
LONGEST_TEXT = 10_000  # A spreadsheet's cell holds little more.


@dataclass(frozen=True, kw_only=True)
class FeatureRow(Embedded):
    """One row. It has no preview, and `pixels` is a hash of its features."""

    id: str
    text: str | None  # None if no file has texts.
    group: str  # As the file gives it, or empty.


@dataclass(frozen=True)
class FeatureFiles:
    """All the feature files of one command. `FeatureFiles()` stands for none, as with photos."""

    rows: dict[Path, FeatureRow] = field(default_factory=dict)
    records: dict[Path, Records] = field(default_factory=dict)  # By file.
    views: list[int] = field(default_factory=list)  # One, unless the files name several.

    @classmethod
    def among(cls, paths: Iterable[Path]) -> Self:
        """Read those of the paths that are feature files."""
        chosen = {path.resolve(): path for path in paths if is_feature_file(path)}.values()
        files = {path: read_arrays(path, ["features"], OPTIONAL) for path in chosen}
        has_texts = any("texts" in arrays for arrays in files.values())
        rows: dict[Path, FeatureRow] = {}
        records: dict[Path, Records] = {}
        views: dict[Path, list[int]] = {}
        for file, arrays in files.items():
            values = checked_values(str(file), arrays["features"])
            require_few_enough(len(rows) + len(values), "give", "rows")
            views[file] = _views(file, arrays)
            keys = [*map(file.resolve().joinpath, map(str, range(len(values))))]
            prefix = f"{file.name}:" if len(files) > 1 else ""
            rows |= zip(keys, _rows(file, arrays, values, prefix, has_texts), strict=True)
            records[file] = dict(zip(keys, _records(file, arrays), strict=True))
        _require_unique([row.id for row in rows.values()], [*files])
        return cls(rows, records, _shared(views))

    def __bool__(self) -> bool:
        return bool(self.rows)

    def __str__(self) -> str:
        return some([*map(str, self.records)])

    def read_table(self, table: Path, layout: TableLayout) -> Records:
        """The records of a CSV file that names these rows by their ids."""
        require_source(table)
        if table.is_dir():
            raise self.not_with(table)
        paths = {row.id: path for path, row in self.rows.items()}
        labels = {record.label for each in self.records.values() for record in each.values()}
        found: dict[Path, list[Row]] = defaultdict(list)
        unknown = set()
        for row in read_rows(table, layout):
            if path := paths.get(_as_among(paths, row.path)):
                found[path].append(row._replace(label=_as_among(labels, row.label)))
            else:
                unknown.add(row.path)
        if unknown and not found:
            raise InputError(
                f"{table} lists {some(unknown, 2)}, but the ids in {self} are such as "
                f"{next(iter(paths))}: give the table that belongs to those features."
            )
        if unknown:
            say(printable(f"Left out {some(unknown)} of {table} (no feature file has that id)"))
        records = {path: record_of(rows) for path, rows in found.items()}
        require_usable(table, records)
        return records

    def not_with(self, photos: object) -> InputError:
        return InputError(
            f"The features in {self} don't compare with those of {photos}: "
            "give feature files or photos, not both."
        )

    def outcomes(
        self, photos: Sequence[Photo], encoder: Encoder, *, previews: bool, device: str
    ) -> Iterator[Outcome]:
        """The rows at these paths. With no feature files they are photos, and are embedded."""
        if self:
            return (self.rows[cast(Path, path)] for path in photos)
        return embed_files(photos, encoder, previews=previews, device=device)

    def require_match(self, encoder: Encoder, model: Path | None) -> None:
        """Refuse input of another kind than a model's examples. With no files, it is photos."""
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


def naming_cells(
    path: Path | None, row: Embedded | None, spell: Callable[[Path], str]
) -> dict[str, str]:
    """The first cells of an example in a table, by column: a photo's path, or an id and a text."""
    if not isinstance(row, FeatureRow):
        return {"path": spell(path) if path else ""}
    return {"id": row.id} | ({} if row.text is None else {"text": row.text})


def groups_of(rows: Sequence[FeatureRow], records: Sequence[Record]) -> np.ndarray:
    """[rows]: a number that labelled copies share, and so do classmates in one of a file's groups.

    A group such as a speaker may span classes. It is split, since that is no sign of a wrong label.
    """
    firsts: dict[object, int] = {}
    links = [
        (number, firsts.setdefault(key, number))
        for number, (row, record) in enumerate(zip(rows, records, strict=True))
        for key in (row.pixels, row.group and (row.group, record.label))
        if key and record.label
    ]
    ends = np.array(links, int).reshape(-1, 2).T
    graph = coo_array((np.ones(len(links)), tuple(ends)), shape=(len(rows), len(rows)))
    return connected_components(graph, directed=False)[1].astype(np.int64)


def _rows(
    file: Path, arrays: Arrays, values: np.ndarray, prefix: str, has_texts: bool
) -> list[FeatureRow]:
    """A row with no id is called by its number, after `prefix`."""
    name = "ids" if "ids" in arrays else "files"
    ids = _words(file, arrays, name, "id")
    if name not in arrays:
        ids = [f"{prefix}{number}" for number in range(len(values))]
    texts, groups = _words(file, arrays, "texts", "text"), _words(file, arrays, "groups", "group")
    return [
        FeatureRow(
            features,
            preview=b"",
            pixels=blake2b(features, digest_size=16).digest(),
            id=id_,
            text=text[:LONGEST_TEXT] if has_texts else None,
            group=group,
        )
        for features, id_, text, group in zip(values, ids, texts, groups, strict=True)
    ]


def _records(file: Path, arrays: Arrays) -> list[Record]:
    """As in a table, a checked row with no label is dropped."""
    name = "given_labels" if "given_labels" in arrays else "labels"
    if name != "labels" and "labels" in arrays:
        say_once(printable(f"{file} has given_labels, which are read in place of its labels."))
    labels, marks = _words(file, arrays, name, "class"), _words(file, arrays, "checked", "mark")
    if "-1" in labels:
        say_once('-1 is read as a class. For a row with no label, save "" or NaN.')

    def record(word: str, mark: str) -> Record:
        if (checked := yes_or_no(mark)) is None:
            raise InputError(f"`checked` in {file} holds {mark!r}: save True or False.")
        if {"\n", "\0"} & {*word}:
            raise InputError(f"`{name}` in {file} holds {word[:40]!r}: give one-line labels.")
        # "nan" is what an array of strings makes of a missing value.
        if not word.strip() or word == "nan" or is_unlabelled_name(word):
            return Record(dropped=checked)
        return Record(unicodedata.normalize("NFC", word), checked=checked)

    pairs = [*zip(labels, marks, strict=True)]
    kinds = {pair: record(*pair) for pair in dict.fromkeys(pairs)}
    return [kinds[pair] for pair in pairs]


def _words(file: Path, arrays: Arrays, name: str, each: str) -> list[str]:
    """An array's values as a table would spell them. All are empty if the file lacks it."""
    if name not in arrays:
        return [""] * len(arrays["features"])
    return [*map(_word, checked_column(str(file), arrays, name, each).tolist())]


def _word(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, float):  # One missing value turns a column of whole numbers into floats.
        return "" if np.isnan(value) else str(value).removesuffix(".0")
    return str(value)


def _as_among(known: Container[str], cell: str) -> str:
    """A table's cell as the files spell it. pandas writes 7 as 7.0 in a column with a gap."""
    plain = cell.strip().removesuffix(".0")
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
    first = next(iter(views), None)
    for file, own in views.items():
        if first and own != views[first]:
            raise InputError(
                f"The rows of {first} have {_width(views[first])} features, and those of {file} "
                f"have {_width(own)}: make both with the same network."
            )
    return views[first] if first else []


def _require_unique(ids: Sequence[str], files: Sequence[Path]) -> None:
    for id_, count in Counter(ids).items():
        if count > 1 or not id_.strip():
            raise InputError(
                f"{count:,} of the rows in {some([*map(str, files)])} have the id {id_[:40]!r}: "
                "give each row an id of its own, or leave `ids` out. Texts belong in `texts`."
            )


def _width(views: Sequence[int]) -> str:
    return " + ".join(map(str, views))

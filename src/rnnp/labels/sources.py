"""Finding the user's photos, and reading their labels from folders and tables."""

import os
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from rnnp.defaults import MAX_EXAMPLES, MAX_PREDICTIONS, require_size
from rnnp.errors import InputError, some
from rnnp.images.decoding import HIDDEN, files_under, is_photo, subfolders
from rnnp.labels.feature_file import is_feature_file
from rnnp.labels.folder_names import class_name
from rnnp.labels.names import is_split_name
from rnnp.labels.record import Record, merge, record_of
from rnnp.labels.renamed_folders import with_renamed_folders
from rnnp.labels.table import Row, TableLayout, read_labels, refuse_archive
from rnnp.labels.votes import settled_by_votes
from rnnp.util.console import printable, say

# These files often lie beside photos, and are ignored. Any other is tried, and listed if it fails.
SIDECARS = frozenset(
    {".aae", ".csv", ".html", ".json", ".jsonl", ".md", ".safetensors", ".txt", ".xml", ".xmp"}
)

Records = dict[Path, Record]  # By each photo's absolute path.


class LabelledPhoto(NamedTuple):
    path: Path  # Absolute.
    label: str


@dataclass(frozen=True)
class Skipped:
    """A file that was left out, and why."""

    path: Path
    label: str
    reason: str
    checked: bool = False  # Whether a person gave its label, or dropped it.
    id: str | None = None  # The id, if it is a feature file's row.


def read_source(source: Path, layout: TableLayout = TableLayout()) -> Records:
    """Read a folder with a folder per class, or a CSV file. It need not have any label."""
    require_source(source)
    if source.is_dir():
        records = _read_class_folders(source.resolve())
    else:
        records = read_table(source, layout, MAX_PREDICTIONS)
    require_usable(source, records)
    return records


def require_usable(source: Path, records: Records) -> None:
    """Refuse a source that is too large, is empty, or holds only guesses or splits."""
    classes = Counter(record.label for record in records.values() if record.has_class)
    require_size(classes.total(), len(classes))
    require_few_enough(len(records), "give")
    if not records or any(record.guess for record in records.values()):
        require_labels(source, records.values())
    if source.is_dir() and len(classes) > 1 and all(map(is_split_name, classes)):
        raise InputError(f"{source} holds splits ({some(classes)}), not classes: give one of them.")


def read_table(
    table: Path, layout: TableLayout = TableLayout(), most: int | None = None
) -> Records:
    """Read the records of a CSV file, and stop as soon as there are more than `most`."""
    rows: dict[Path, list[Row]] = defaultdict(list)
    for path, row in read_labels(table, layout):
        rows[path].append(row)
        if most is not None and len(rows) > most:
            break
    _refuse_rows_of_features(table, rows)
    return {path: record_of(its_rows) for path, its_rows in with_renamed_folders(rows).items()}


def _refuse_rows_of_features(table: Path, rows: dict[Path, list[Row]]) -> None:
    """Refuse a table that rnnp wrote for a feature file, unless its ids are paths of photos."""
    cells = next(iter(rows.values()))[0].cells if rows else {}
    is_ours = next(iter(cells), "") == "id" and cells.keys() & {"flagged", "familiarity"}
    if is_ours and not any(map(os.path.isfile, rows)):
        raise InputError(
            f"{table} lists the rows of a feature file, not photos: give it with that .npz file "
            "to audit, fit or score. If its ids name photos, give their folder as --root."
        )


def merge_sources(sources: Iterable[Records]) -> Records:
    """Merge sources into a record for each photo. Where votes disagree, the likeliest wins."""
    records: Records = reduce(merge, sources, {})
    return dict(zip(records, settled_by_votes([*records.values()]), strict=True))


def with_classes(records: Records) -> list[LabelledPhoto]:
    return [LabelledPhoto(path, each.label) for path, each in records.items() if each.has_class]


def require_labels(source: Path, records: Collection[Record]) -> None:
    """Refuse a source in which nobody labelled or dropped any photo."""
    if not all(record.is_unlabelled for record in records):
        return
    # Guesses can't serve as labels: a model fitted or scored on its own would agree with itself.
    if any(record.guess for record in records):
        raise InputError(
            f"{source} holds a model's guesses, not labels: add a column named checked, with True "
            "in the rows that you have looked at, or use `rnnp predict --review`."
        )
    if is_feature_file(source):
        raise InputError(
            f"{source} has no labels: save it with numpy.savez(path, features=..., labels=...), "
            "or add a CSV file with the columns id and label."
        )
    tables = sorted(source.glob("*.csv"))
    raise InputError(
        f"{source} has no labelled photos: give a folder with a folder per class, or a CSV "
        f"file of labels{f', such as {tables[0]}' if tables else ''}."
    )


def require_few_enough(photos: int, verb: str, noun: str = "photos") -> None:
    """Refuse too many photos. `verb` is what the user does with them, such as "sort"."""
    if photos > MAX_PREDICTIONS:
        raise InputError(
            f"There are more than {MAX_PREDICTIONS:,} {noun}, which is the limit: "
            f"{verb} a part of them at a time."
        )


def _read_class_folders(root: Path) -> Records:
    """Label each file by its folder. Stop just past a limit, so that the refusal comes quickly."""
    records, labelled, empty = {}, 0, set(subfolders(root))
    for path in _candidates(root):
        first, *deeper = path.relative_to(root).parts
        empty.discard(root / first)
        records[path] = record = Record(class_name(first) if deeper else "")
        labelled += record.has_class
        if labelled > MAX_EXAMPLES or len(records) > MAX_PREDICTIONS:
            return records
    for folder in sorted(empty):
        say(printable(f"Left out {folder} (it has no photos of its own, so it is not a class)"))
    return records


def _candidates(folder: Path) -> Iterator[Path]:
    files = files_under(folder, lambda hidden: say(printable(f"Left out {hidden} ({HIDDEN})")))
    return (path for path in files if path.suffix.lower() not in SIDECARS)


def find_unlabelled(paths: list[Path]) -> list[Path]:
    """List the files named, and those at any depth in the folders named, each once."""
    require_photos(paths)
    found = (file for path in paths for file in (_candidates(path) if path.is_dir() else [path]))
    photos = list(islice(found, MAX_PREDICTIONS + 1))
    require_few_enough(len(photos), "predict")
    if not photos:
        raise InputError(f"There are no photos in {some([*map(str, paths)])}: check the path.")
    return list(dict.fromkeys(photos))


def require_source(source: Path) -> None:
    refuse_archive(source)
    if not source.exists() or (source.is_file() and is_photo(source)):
        raise InputError(
            f"{source} is neither a folder nor a CSV file: give a folder with a folder per class, "
            "a CSV file with the columns path and label, or an .npz file of features."
        )


def require_photos(paths: list[Path]) -> None:
    for path in paths:
        refuse_archive(path)
        if not path.exists():
            raise InputError(f"There is nothing at {path}: give photos or folders of photos.")


def require_model(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"There is no model at {path}: give the file that `rnnp fit` wrote.")

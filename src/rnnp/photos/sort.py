"""Putting photos into a folder per class, from corrected labels or from predictions."""

import os
import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from rnnp.defaults import FAMILIAR, MAX_PREDICTIONS, SURE
from rnnp.errors import InputError, is_number
from rnnp.images.decoding import UnreadablePhotoError, is_clutter, is_photo, read_photo
from rnnp.labels.feature_file import is_feature_file
from rnnp.labels.folder_names import DOUBTFUL, UNLABELLED, folder_name
from rnnp.labels.names import NONE, require_distinct
from rnnp.labels.record import Record
from rnnp.labels.sources import Records, Skipped, merge_sources, read_table, require_few_enough
from rnnp.labels.table import TableLayout
from rnnp.photos.frames import Sources, as_frame, as_sources
from rnnp.photos.outputs import reserved
from rnnp.util.arguments import StrPath
from rnnp.util.console import progress

UNFINISHED = f".{'?' * 8}.partial/"  # The hidden folder in which the copies are made.


@dataclass(frozen=True, repr=False)
class Sorted:
    """The result of `sort_photos`."""

    places: list[tuple[Path, Path]]  # Each photo, and its copy or link.
    sizes: Counter[str]  # How many photos each folder got.
    skipped: list[Skipped]

    def __repr__(self) -> str:
        return f"<Sorted {len(self.places):,} photos into {len(self.sizes):,} folders>"

    def to_frame(self) -> Any:
        """Return a pandas DataFrame of each photo's `path`, and the `place` that it went to."""
        return as_frame(["path", "place"], ([*map(str, pair)] for pair in self.places))


class Place(NamedTuple):
    """The class that a photo is sorted into, and whether it is set apart as doubtful."""

    label: str
    is_doubtful: bool = False

    @property
    def folder(self) -> Path:
        name = folder_name(self.label) if self.label else UNLABELLED
        return Path(DOUBTFUL, name) if self.is_doubtful and self.label != NONE else Path(name)


def sort_photos(
    table: Sources,
    output: StrPath,
    *,
    link: bool = False,
    min_confidence: float | None = None,
    root: StrPath | None = None,
    path_column: str | None = None,
    label_column: str | None = None,
) -> Sorted:
    """Copy each photo into its class's folder, or set it apart. No file is moved or replaced.

    Args:
        table: A CSV file from `predict`, `audit` or the review page, or a list of them. Where they
            share a photo, a checked label wins, then any label over a guess, then the last.
        output: A new or empty folder.
        link: Whether to make symbolic links, not copies.
        min_confidence: A prediction below this is doubtful. By default, one that is not `sure` is.
        root: As for `audit_photos`, as are the columns' names.
    """
    if not (min_confidence is None or (is_number(min_confidence) and 0 <= min_confidence <= 1)):
        raise InputError(f"--min-confidence={min_confidence} is invalid: use a number from 0 to 1.")
    layout = TableLayout(root, path_column, label_column)
    records = _read(as_sources(table, layout), layout)
    places = {photo: _place_of(record, min_confidence) for photo, record in records.items()}
    return sort_into(Path(output), places, link=link)


def sort_into(output: Path, places: Mapping[Path, Place], *, link: bool) -> Sorted:
    """Copy or link each photo into the folder of its place."""
    folders, skipped = {}, []
    for photo, place in places.items():
        if problem := _problem_of(photo):
            skipped.append(Skipped(photo, place.label, problem))
        else:
            folders[photo] = place.folder
    if not folders:
        example = f" ({skipped[0].path}: {skipped[0].reason})" if skipped else ""
        raise InputError(
            f"There is no photo to sort{example}. A CSV file's paths start from its own folder, "
            "or from the one that you give as --root."
        )
    names = dict(_free_names(folders))
    _fill(output, names, os.symlink if link else shutil.copy2)
    sizes = Counter(folder.parts[0] for folder in folders.values())
    return Sorted([(photo, output / name) for photo, name in names.items()], sizes, skipped)


def _read(tables: list[Path], layout: TableLayout) -> Records:
    for table in tables:
        if is_feature_file(table):
            raise InputError(
                f"{table} holds features, and `rnnp sort` needs photos: use `rnnp audit` or "
                "`rnnp predict`, whose tables and review pages name each row."
            )
        if not table.is_file():
            raise InputError(f"{table} is not a CSV file: give one from predict or from a review.")
    records = merge_sources(read_table(table, layout, MAX_PREDICTIONS) for table in tables)
    require_few_enough(len(records), "sort")
    require_distinct({record.label or record.guess for record in records.values()} - {""})
    return records


def _place_of(record: Record, min_confidence: float | None) -> Place:
    """Choose a photo's place from its row in the table."""
    label, row = record.label or record.guess, record.row
    if not label:
        return Place("")
    # A photo that an audit or a person cleared stays cleared, whatever its numbers.
    if record.checked or row is None or ("flagged" in row.cells and not row.says("flagged")):
        return Place(label)
    if row.chance("familiarity") < FAMILIAR:
        return Place(NONE)
    against = sum(vote.label != label for vote in record.votes)
    lacks_majority = against > 0 and 2 * against >= len(record.votes)
    if min_confidence is None and row.is_guess and "sure" in row.cells:
        is_sure = row.says("sure")
    else:
        is_sure = row.chance("confidence") >= (SURE if min_confidence is None else min_confidence)
    return Place(label, row.says("flagged") or lacks_majority or not is_sure)


def _problem_of(photo: Path) -> str:
    """Return why a file is not sorted, or "". Other people's tables may name private files."""
    if not photo.is_file():
        return "not there"
    try:
        if not is_photo(photo):
            read_photo(photo, 1)
    except UnreadablePhotoError:
        return "not a photo"
    return ""


def _free_names(folders: dict[Path, Path]) -> Iterator[tuple[Path, Path]]:
    """Give each photo a place. Names that clash, even only by case, become `name (2)` and so on."""
    taken: set[str] = set()
    tried: Counter[str] = Counter()
    for photo, folder in folders.items():
        first = name = folder / photo.name
        while str(name).casefold() in taken:
            tried[str(first)] += 1
            name = first.with_stem(f"{photo.stem} ({tried[str(first)] + 1})")
        taken.add(str(name).casefold())
        yield photo, name


def _fill(output: Path, names: dict[Path, Path], place: Callable[[Path, Path], object]) -> None:
    """Make the folders out of sight, and move them into `output` once all of them are full."""
    with reserved([output / "sort"], {}, overwrite=True):
        for left_by_a_kill in output.glob(UNFINISHED):
            shutil.rmtree(left_by_a_kill)
        if used := [path.name for path in output.iterdir() if not is_clutter(path.name)]:
            raise InputError(
                f"{output} already holds {used[0]}, and old copies would mix with the new: "
                "choose a new or an empty folder."
            )
        with TemporaryDirectory(".partial", ".", output) as partial:
            for photo, name in progress("Sorting", names.items(), unit="photo"):
                Path(partial, name).parent.mkdir(parents=True, exist_ok=True)
                place(photo, Path(partial, name))
            for folder in sorted(Path(partial).iterdir()):
                folder.rename(output / folder.name)

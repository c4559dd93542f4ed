"""The layouts that list each split's images in a file, such as a table of `filename,label`."""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from rnnp.data.listing import Source, of_files, require_disjoint
from rnnp.errors import InputError, some
from rnnp.labels.names import SPELLINGS, SPLITS
from rnnp.labels.table import TableLayout, read_rows
from rnnp.util.fingerprint import stamp_files

CLOSER_LOOK_LISTS = {"train": "base.json", "val": "val.json", "test": "novel.json"}


def find_table(root: Path, split: str) -> Path | None:
    """Return the split's CSV file, which lies in `root` or in `root/split`."""
    tables = (folder / f"{n}.csv" for folder in (root, root / "split") for n in SPELLINGS[split])
    return next(filter(Path.is_file, tables), None)


def read_table(table: Path, layout: TableLayout = TableLayout()) -> dict[str, str]:
    """Read a `filename,label` table into a mapping from each file's name to its label."""
    labels: dict[str, str] = {}
    for row in read_rows(table, layout):
        name, label = row.path.strip(), row.label.strip()
        if not label:
            raise InputError(f"{row.where} needs both a filename and a label.")
        if labels.setdefault(name, label) != label:
            raise InputError(f"{row.where} gives {name} two labels: remove one.")
    if not labels:
        raise InputError(f"{table} lists no images: give it a header `filename,label`, and rows.")
    return labels


def find_listed_images(
    root: Path, split: str, read: Callable[[Path], dict[str, str]] = read_table
) -> Source | None:
    """Find the files in `images/` that the split's table lists. Tables that overlap are refused."""
    table, images = find_table(root, split), root / "images"
    if not (table and images.is_dir()):
        return None
    tables = {name: read(found) for name in SPLITS if (found := find_table(root, name))}
    remedy = "list each class, and each file, in one table only"
    require_disjoint({name: set(rows.values()) for name, rows in tables.items()}, root, remedy)
    require_disjoint({name: set(rows) for name, rows in tables.items()}, root, remedy)
    return listed_files(tables[split], images, table)


def find_in_closer_look_list(root: Path, split: str) -> Source | None:
    """Find CUB's photos in a list from the code of Chen et al., which gives their full paths."""
    file = root / CLOSER_LOOK_LISTS[split]
    # If the lists were moved with their archive, their paths are stale, so read the archive.
    if not file.is_file() or (root / "CUB_200_2011").is_dir():
        return None
    try:
        content = json.loads(file.read_bytes())
        species = [content["label_names"][number] for number in content["image_labels"]]
        labels = dict(zip(content["image_names"], species, strict=True))
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"{file} is not a list of photos as CloserLookFewShot writes it: "
            "set data.path to the folder CUB_200_2011 instead."
        ) from error
    return listed_files(labels, root, file)


def find_in_feat_table(root: Path, split: str) -> Source | None:
    """Find CUB's photos in one of FEAT's tables. They lie in `images/`, or else in `root` itself.

    After the file's name and its species, a row has 28 attributes that the header doesn't list.
    """
    if not (table := find_table(root, split)):
        return None
    labels = read_table(table, TableLayout(has_unnamed_columns=True))
    return listed_files(labels, root / "images" if (root / "images").is_dir() else root, table)


def listed_files(labels: Mapping[str, str], images: Path, table: Path) -> Source:
    """Return the files in `images` that `table` lists. `labels` maps their paths to classes."""
    absent = labels.keys() - os.listdir(images)  # noqa: PTH208 (Paths are too slow here.)
    if missing := [name for name in absent if not (images / name).exists()]:
        raise InputError(
            f"{images} lacks {len(missing):,} of the {len(labels):,} files that {table} lists "
            f"({some(missing)}): get a whole copy."
        )

    def entries() -> Iterator[tuple[str, Path]]:
        return ((labels[name], images / name) for name in sorted(labels))

    return of_files(table, entries, stamp_files([table]))

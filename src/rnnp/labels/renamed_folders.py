"""Following a class folder that was renamed after a table listed its photos."""

import os
from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path

from rnnp.images.decoding import files_under, is_photo, subfolders
from rnnp.labels.folder_names import class_name
from rnnp.labels.table import Row
from rnnp.util.console import printable, say_once

RowsByPhoto = dict[Path, list[Row]]


def with_renamed_folders(rows: RowsByPhoto) -> RowsByPhoto:
    """Give the rows their new paths and class name, wherever a class folder was renamed."""
    lost = _lost_class_folders(rows)
    moves: dict[Path, Path] = {}
    for parent in sorted({folder.parent for folder in lost}):
        moves |= _successors(parent, [folder for folder in lost if folder.parent == parent], rows)
    if not moves:
        return rows
    names = {class_name(old.name): class_name(new.name) for old, new in moves.items()}
    for old, new in moves.items():
        say_once(printable(f"{old} is now {new.name}, so its photos and its class take that name."))
    followed: RowsByPhoto = defaultdict(list)
    for path, its_rows in rows.items():
        if gone := next((folder for folder in path.parents if folder in moves), None):
            path = moves[gone] / path.relative_to(gone)
        followed[path] += [row._replace(label=names.get(row.label, row.label)) for row in its_rows]
    return followed


def _lost_class_folders(rows: Mapping[Path, list[Row]]) -> list[Path]:
    """Find the folders that are gone, and that are named after their photos' label.

    No other folder is followed, since `test/1.jpg` is no stand-in for a missing `train/1.jpg`.
    """
    places = {(path.parent, row.label) for path, each in rows.items() for row in each if row.label}
    return sorted(
        {
            folder
            for parent, label in places
            if not os.path.lexists(parent)
            for folder in (parent, *parent.parents)
            if class_name(folder.name) == label and not os.path.lexists(folder)
        }
    )


def _successors(parent: Path, lost: list[Path], listed: Collection[Path]) -> dict[Path, Path]:
    """Match each lost folder with the one beside it that holds most of its files, if any does.

    A folder that the table already names is never matched.
    """
    if not os.path.isdir(parent):  # noqa: PTH112 (it never raises)
        return {}
    named: dict[str, set[str]] = defaultdict(set)  # The table's files, by their folder in `parent`.
    for path in listed:
        if path != parent and path.is_relative_to(parent):
            first, *rest = path.relative_to(parent).parts
            named[first].add("/".join(rest))
    folders = subfolders(parent)
    free = {each for each in folders if each.name not in named and class_name(each.name)}
    photos = {each: _photos_in(each) for each in folders} if free else {}
    moves = {}
    for old in lost:
        names = named[old.name]
        holders = [each for each, held in photos.items() if 2 * len(held & names) > len(names)]
        if len(holders) > 1:  # The classes share file names, so the whole folder must match.
            holders = [each for each in holders if photos[each] <= names]
        if len(holders := [each for each in holders if each in free]) == 1:
            moves[old] = holders[0]
    return moves


def _photos_in(folder: Path) -> set[str]:
    return {path.relative_to(folder).as_posix() for path in files_under(folder) if is_photo(path)}

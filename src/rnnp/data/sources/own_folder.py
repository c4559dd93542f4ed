"""`data=folder`: any data set of class folders or one table, with its own splits or seeded ones."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from rnnp.data.datasets import DataSource
from rnnp.data.listing import Source, as_folder, of_files
from rnnp.data.sources.flat import find_listed_images, find_table
from rnnp.data.sources.folders import (
    class_folders,
    files_of,
    find_split_folders,
    left_out,
    photos_in,
    split_folders,
)
from rnnp.errors import InputError, is_number, require_count, some
from rnnp.images.decoding import subfolders
from rnnp.labels.folder_names import class_name
from rnnp.labels.names import NONE, SPLITS, require_distinct
from rnnp.labels.record import record_of
from rnnp.labels.sources import merge_sources, read_table, require_labels, with_classes
from rnnp.labels.table import read_rows
from rnnp.labels.votes import settled_by_votes
from rnnp.util.arguments import StrPath
from rnnp.util.console import printable, say_once
from rnnp.util.fingerprint import fingerprint

USUAL_WAYS = 5  # Each random split gets at least this many classes, if there are enough.


@dataclass(frozen=True)
class OwnFolder(DataSource):
    """The user's own images, whose folders or table are read as the photo commands read them."""

    split_settings = ("seed", "val_share", "test_share", "depth")

    path: StrPath | None = None
    depth: int = 1
    val_share: float = 0.2
    test_share: float = 0.2
    seed: int = 0
    name: str = "folder"

    def __post_init__(self) -> None:
        require_count("data.depth", self.depth)
        require_count("data.seed", self.seed, 0)
        for key, share in ("val_share", self.val_share), ("test_share", self.test_share):
            if not (is_number(share) and 0 <= share <= 1):
                raise InputError(f"data.{key}={share} is invalid: use a share from 0 to 1.")

    @property
    def root(self) -> Path:
        if self.path is None:
            raise InputError("data=folder needs data.path=FOLDER, with a folder for each class.")
        if not (root := as_folder(self.path)).exists():
            raise InputError(f"There is no folder or table at {root}: check data.path.")
        return root

    def check(self) -> None:
        if not any(map(self._find, SPLITS)):
            raise InputError(
                f"{self.root} has 0 class folders at data.depth={self.depth}: "
                "put the images of each class in a folder of its own."
            )
        for pool in self._pools():
            for folder in self._class_folders(pool).values():
                next(photos_in(folder))

    def ignored_settings(self) -> dict[str, str]:
        ignored = {}
        if self._is_split():
            reason = "the data has splits of its own. To deal new ones, point data.path at one"
            ignored = dict.fromkeys(("seed", "val_share", "test_share"), reason)
        return ignored | ({} if self._pools() else {"depth": "a table lists the photos"})

    def locate(self, split: str) -> Source:
        if files := self._find(split):
            for remark in (remarks := self._remarks()):
                say_once(remark)
            return replace(files, notes=(*files.notes, *remarks))
        self.check()
        remedy = "change data.val_share or data.test_share"
        if self._is_split():
            remedy = "add it, or point data.path at a single folder of classes"
        raise InputError(f"{self.root} has no classes in a {split} split: {remedy}.")

    def classes(self, split: str) -> set[str]:
        files = self._find(split)
        return {name for name, _ in files.entries()} if files and files.entries else set()

    def _is_split(self) -> bool:
        if (root := self.root).is_file():
            return False
        # A folder named `train` that holds only images is a class.
        return _has_tables(root) or any(map(class_folders, split_folders(root).values()))

    def _pools(self) -> list[Path]:
        """List the folders that hold the class folders. A data set made of tables has none."""
        if (root := self.root).is_file() or _has_tables(root):
            return []
        return [*split_folders(root).values()] if self._is_split() else [root]

    def _remarks(self) -> list[str]:
        """Write a sentence about each of the user's folders and settings that goes unused."""
        root, pools = self.root, self._pools()
        folders = [each for pool in pools for each in left_out(pool, self.depth)]
        folders += [
            (folder, "its name says that its photos have no class")
            for pool in pools
            for name, folder in class_folders(pool, self.depth).items()
            if not _class_of(name)
        ]
        if pools and self._is_split():
            folders += [
                (each, "it is in no split") for each in subfolders(root) if each not in pools
            ]
        remarks = [f"Left out {folder.relative_to(root)} ({reason})." for folder, reason in folders]
        for key, reason in self.ignored_settings().items():
            if (value := getattr(self, key)) != getattr(OwnFolder, key):
                remarks.append(f"data.{key}={value} has no effect: {reason}.")
        return [*map(printable, remarks)]

    def _find(self, split: str) -> Source | None:
        root = self.root
        if self._is_split():
            in_table = find_listed_images(root, split, _by_name)
            return in_table or find_split_folders(root, split, self._class_folders)
        listed = _listed(root) if root.is_file() else []
        folders = {} if listed else self._class_folders(root)
        # Hash the folders' own names, so that a change to `class_name` moves no class.
        spellings = {name: name for name, _ in listed} or {
            name: spelling
            for spelling in class_folders(root, self.depth)
            if (name := _class_of(spelling))
        }
        if not (names := set(self._deal(spellings)[split])):
            return None
        note = (
            f"The {split} classes are {len(names)} of the {'table' if listed else 'folder'}'s "
            f"{len(spellings)}, drawn with data.seed={self.seed}."
        )
        if entries := [entry for entry in listed if entry[0] in names]:
            return of_files(root, entries.copy, [name for name, _ in entries], (note,))
        return files_of({name: folders[name] for name in sorted(names)}, root, (note,))

    def _class_folders(self, pool: Path) -> dict[str, Path]:
        """Map each class's name to its folder, and refuse two folders of one class."""
        folders: dict[str, Path] = {}
        for spelling, folder in class_folders(pool, self.depth).items():
            if (name := _class_of(spelling)) and folders.setdefault(name, folder) != folder:
                raise InputError(f"{folders[name]} and {folder} are both {name}: merge them.")
        return folders

    def _deal(self, spellings: dict[str, str]) -> dict[str, list[str]]:
        """Deal the classes to the splits at random, by the hash of each one's spelling."""
        # Hashes shuffle alike on every machine, and in every version of NumPy.
        order = sorted(spellings, key=lambda name: fingerprint(self.seed, spellings[name]))
        fewest = min(USUAL_WAYS, len(order) // 3)
        test, val = (
            max(round(share * len(order)), fewest) if share else 0
            for share in (self.test_share, self.val_share)
        )
        return {"test": order[:test], "val": order[test:][:val], "train": order[test + val :]}


def _has_tables(root: Path) -> bool:
    return (root / "images").is_dir() and any(find_table(root, split) for split in SPLITS)


def _class_of(folders: str) -> str:
    """Name the class of these nested folders, or return "" if one of them means no class."""
    names = [*map(class_name, folders.split("/"))]
    return "" if "" in names or NONE in names else "/".join(names)


def _by_name(table: Path) -> dict[str, str]:
    """Map each file's name in a split's table to its class, without the slow search for files."""
    rows = defaultdict(list)
    for row in read_rows(table):
        rows[row.path.strip()].append(row)
    records = settled_by_votes([*map(record_of, rows.values())])
    require_labels(table, records)
    pairs = zip(rows, records, strict=True)
    return {name: record.label.strip() for name, record in pairs if record.has_class}


def _listed(table: Path) -> list[tuple[str, Path]]:
    """List a table's (class, photo) pairs, without its guesses and its photos of no class."""
    records = merge_sources([read_table(table)])
    require_labels(table, records.values())
    labels = dict(with_classes(records))
    if not labels:
        raise InputError(f"{table} has no labelled photos: give it rows of path,label.")
    if missing := [str(path) for path in labels if not path.is_file()]:
        raise InputError(
            f"{table} lists files that are not there ({some(missing)}): "
            "its paths must be absolute, or start from its own folder."
        )
    require_distinct(set(labels.values()))
    return sorted((label, path) for path, label in labels.items())

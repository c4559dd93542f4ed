"""`data=folder`: any data set of class folders, with its own splits or seeded ones."""

from dataclasses import dataclass
from pathlib import Path

from rnnp.arguments import StrPath
from rnnp.data.datasets import DataSource
from rnnp.data.sources.flat import find_listed_images, find_table
from rnnp.data.sources.folders import (
    class_folders,
    files_of,
    find_split_folders,
    split_folders,
)
from rnnp.data.sources.source import SPLITS, Files, Found, as_folder
from rnnp.errors import InputError, is_number, require_count
from rnnp.fingerprint import fingerprint

USUAL_WAYS = 5  # A seeded split gets this many classes, if there are enough.


@dataclass(frozen=True)
class OwnFolder(DataSource):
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
        if not (root := as_folder(self.path)).is_dir():
            raise InputError(f"There is no folder {root}: check data.path.")
        return root

    def check(self) -> None:
        if not any(map(self._find, SPLITS)):
            raise InputError(
                f"{self.root} has 0 class folders at data.depth={self.depth}: "
                "put the images of each class in a folder of its own."
            )

    def locate(self, split: str) -> Found:
        if files := self._find(split):
            return Found(files.source, files.notes)
        self.check()
        remedy = "change data.val_share or data.test_share"
        if self._is_split():
            remedy = "add it, or point data.path at a single folder of classes"
        raise InputError(f"{self.root} has no classes in a {split} split: {remedy}.")

    def _is_split(self) -> bool:
        root = self.root
        if (root / "images").is_dir() and any(find_table(root, split) for split in SPLITS):
            return True
        # A folder named `train` that holds only images is a class.
        return any(class_folders(folder) for folder in split_folders(root).values())

    def _find(self, split: str) -> Files | None:
        root = self.root
        if self._is_split():
            return find_listed_images(root, split) or find_split_folders(root, split, self.depth)
        folders = class_folders(root, self.depth)
        names = sorted(self._deal(list(folders))[split])
        note = (
            f"The {split} classes are {len(names)} of the folder's {len(folders)}, "
            f"drawn with data.seed={self.seed}."
        )
        return files_of({name: folders[name] for name in names}, root, (note,)) if names else None

    def _deal(self, classes: list[str]) -> dict[str, list[str]]:
        # Hashes shuffle alike on every machine, and in every version of NumPy.
        order = sorted(classes, key=lambda name: fingerprint(self.seed, name))
        fewest = min(USUAL_WAYS, len(order) // 3)
        test, val = (
            max(round(share * len(order)), fewest) if share else 0
            for share in (self.test_share, self.val_share)
        )
        return {"test": order[:test], "val": order[test:][:val], "train": order[test + val :]}

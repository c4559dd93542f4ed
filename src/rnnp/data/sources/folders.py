"""The layouts with a folder per class."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import attrgetter
from pathlib import Path

from rnnp.data.listing import Source, of_files, require_disjoint
from rnnp.data.sources.benchmark import Benchmark
from rnnp.data.sources.flat import find_table, read_table
from rnnp.errors import InputError
from rnnp.images.decoding import HIDDEN, files_under, hides_photos, is_photo, subfolders
from rnnp.labels.names import SPELLINGS, SPLITS
from rnnp.util.fingerprint import stamp_files

ClassFolders = Mapping[str, Path]


def class_folders(root: Path, depth: int = 1) -> dict[str, Path]:
    """Return the folders `depth` levels down. Each one's key is its path from `root`."""
    folders = [root]
    for _ in range(depth):
        folders = [child for folder in folders for child in subfolders(folder)]
    # A folder's name may not be valid UTF-8, and messages must still be able to print it.
    names = (os.fsencode(folder.relative_to(root).as_posix()) for folder in folders)
    return {n.decode(errors="backslashreplace"): f for n, f in zip(names, folders, strict=True)}


def left_out(root: Path, depth: int) -> Iterator[tuple[Path, str]]:
    """Yield each folder that looks like a class or a group of classes but is skipped, and why."""
    for level in range(depth):
        for folder in class_folders(root, level).values():
            yield from ((each, HIDDEN) for each in sorted(folder.iterdir()) if hides_photos(each))
            if level and not subfolders(folder):
                yield folder, f"it has no class folders at data.depth={depth}"


def split_folders(root: Path) -> dict[str, Path]:
    """Return the folders in `root` that are named after a split: `train`, `Valid`, `meta-test`."""
    spellings = {spelling: split for split in SPLITS for spelling in SPELLINGS[split]}
    named = ((folder.name.lower().removeprefix("meta-"), folder) for folder in subfolders(root))
    return {spellings[name]: folder for name, folder in named if name in spellings}


def files_of(classes: ClassFolders, where: Path, notes: tuple[str, ...] = ()) -> Source:
    """Make a `Source` of the photos in these class folders. Messages call their place `where`."""

    def entries() -> Iterator[tuple[str, Path]]:
        return ((name, path) for name, folder in classes.items() for path in photos_in(folder))

    return of_files(where, entries, list(classes), notes)


def find_split_folders(
    root: Path, split: str, classes_in: Callable[[Path], ClassFolders] = class_folders
) -> Source | None:
    """Find a split in `{train,val,test}/<class>/*`. Splits that share a class are refused."""
    folders = split_folders(root)
    classes = {name: classes_in(folder) for name, folder in folders.items()}
    if not classes.get(split):
        return None
    require_disjoint(
        {name: {key.casefold() for key in found} for name, found in classes.items()},
        root,
        "few-shot splits have different classes, so keep each class in one of them, "
        "or point data.path at a single folder of classes",
    )
    return files_of(classes[split], folders[split])


def find_in_original(root: Path, benchmark: Benchmark, split: str) -> Source | None:
    """Pick a split's classes out of all the class folders of CIFAR-100 or CUB-200-2011.

    Those data sets divide each class's images between `train/` and `test/`. A few-shot benchmark
    divides the classes instead, so it takes a class's images from both.
    """
    parts = [class_folders(folder) for folder in split_folders(root).values()]
    if sum(map(len, parts)) > len(set().union(*parts)):  # Some class is in several parts.
        return _pooled(parts, benchmark.classes[split], root)
    for pool in filter(Path.is_dir, (root, root / "data", root / "images")):
        if files := _pooled([class_folders(pool)], benchmark.classes[split], pool):
            return files
    return None


def _pooled(parts: Sequence[ClassFolders], names: Sequence[str], where: Path) -> Source | None:
    """Return the photos of the classes `names`, from every part that has a folder for them."""
    folders = {name: [part[name] for part in parts if name in part] for name in names}

    def entries() -> Iterator[tuple[str, Path]]:
        for name, own in folders.items():
            photos = (path for folder in own for path in photos_in(folder))
            # Sort by name, so that every layout gives the same episodes.
            yield from ((name, path) for path in sorted(photos, key=attrgetter("name")))

    return of_files(where, entries, list(names)) if any(folders.values()) else None


def find_in_imagenet(root: Path, benchmark: Benchmark, split: str) -> Source | None:
    """Pick a split's classes out of ImageNet's `train/<WordNet id>/*`."""
    splits = split_folders(root)
    pool = splits.get("train", root)
    held = class_folders(pool)
    # A copy with a folder per split has `train` and `val` too. Only the classes tell them apart.
    if splits and not held.keys() >= benchmark.all_classes:
        others = (class_folders(folder) for name, folder in splits.items() if name != "train")
        if held.keys() <= set(benchmark.classes["train"]) or any(others):
            return None
    classes = {name: held[name] for name in benchmark.classes[split] if name in held}
    if not classes:
        return None
    if benchmark.per_class is None:
        return files_of(classes, pool)
    return _sample_of(classes, pool, find_table(root, split), benchmark.per_class)


def _sample_of(classes: ClassFolders, pool: Path, table: Path | None, per_class: int) -> Source:
    """Pick mini-ImageNet's images out of ImageNet's larger classes.

    `table` names each image by its class and its place in that class, counting from 1.
    """
    places: dict[str, list[int]] = {name: [] if table else [*range(per_class)] for name in classes}
    for filename, label in sorted(read_table(table).items()) if table else ():
        if label in places and (match := re.fullmatch(rf"{label}(\d+)\.\w+", filename)):
            places[label].append(int(match[1]) - 1)

    def entries() -> Iterator[tuple[str, Path]]:
        for name, folder in classes.items():
            # Sorting by length puts n01532829_99.JPEG before n01532829_100.JPEG.
            photos = sorted(photos_in(folder), key=lambda path: len(path.stem))
            chosen = range(per_class) if len(photos) == per_class else places[name]
            yield from ((name, photos[place]) for place in chosen if 0 <= place < len(photos))

    if table:
        return of_files(pool, entries, stamp_files([table]))
    note = (
        f"These are the first {per_class} images of each class in {pool}. If it has more, they "
        "aren't the benchmark's choice: put its train.csv, val.csv and test.csv in data.path."
    )
    return of_files(pool, entries, list(classes), [note])


def photos_in(folder: Path) -> Iterator[Path]:
    """Yield the photos in a class's folder, and refuse a folder that has none."""
    photos = filter(is_photo, files_under(folder))
    if (first := next(photos, None)) is None:
        raise InputError(f"The class folder {folder} has 0 images: add some, or remove it.")
    yield first
    yield from photos

"""The standard benchmarks: each one's classes and sizes, and where it is published.

`benchmark_classes.csv` lists each split's size and classes. The splits are the work of:

- mini-ImageNet: Ravi and Larochelle (ICLR 2017).
- tiered-ImageNet: Ren et al. (ICLR 2018).
- CIFAR-FS: Bertinetto et al. (ICLR 2019), on CIFAR-100 (Krizhevsky, 2009).
- FC100: Oreshkin et al. (NeurIPS 2018), on CIFAR-100.
- CUB: Chen et al. (ICLR 2019), on CUB-200-2011 (Wah et al., 2011).
- FEAT-CUB: Ye et al. (CVPR 2020), on the same photos, cropped to the bird.
"""

import csv
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rnnp.errors import InputError, some
from rnnp.labels.names import SPLITS
from rnnp.nets.backbone import Geometry

WORDNET_ID = re.compile(r"n\d{8}")
UNNAMED = "class "  # A class that its file only numbers is called "class 0007".


@dataclass(frozen=True)
class Published:
    """A file on a server, with the size in bytes and the checksum that it must have."""

    url: str
    size: int
    md5: str
    folder: str = ""  # If it is a tar file, the folder that it unpacks to.


@dataclass(frozen=True)
class Benchmark:
    """What a whole copy of a benchmark holds, whatever its layout."""

    name: str  # The name in `data=NAME`.
    title: str
    classes: Mapping[str, Sequence[str]]  # The ids of each split's classes.
    images: Mapping[str, int]  # The number of images in each split.
    folder_names: tuple[str, ...]  # A copy's folder starts with one of these, punctuation aside.
    per_class: int | None = None  # The number of images in each class, or None if they differ.
    downloads: Sequence[str] = ()  # Its files in learn2learn's Zenodo record, if it is there.
    archive: Published | None = None  # The file to download, if it is not in that record.
    how_to_get: str = "fetch one with data.download=true"
    image_size: int = Geometry.size
    feat_channels: str = "rgb"  # The order of colours that FEAT's published weights expect.

    @property
    def all_classes(self) -> set[str]:
        return {name for split in SPLITS for name in self.classes[split]}

    def is_downloaded(self, folder: Path) -> bool:
        """Tell whether `folder` holds all that a download would put there."""
        names = [self.archive.folder] if self.archive else self.downloads
        return bool(names) and all((folder / name).exists() for name in names)

    def require_whole(self, split: str, counts: Mapping[str, int], where: Path) -> None:
        """Raise `InputError` unless `counts`, the images per class, are exactly the split's.

        If the copy only numbers its classes, then only their number and sizes can be checked.
        """
        if not (fault := self._fault(split, counts)):
            return
        remedy = "Get a whole copy, or use data=folder for a data set of your own."
        for other in BENCHMARKS.values():
            if counts.keys() == set(other.classes[split]) != set(self.classes[split]):
                remedy = f"These are the classes of {other.title}: use data={other.name}."
        raise InputError(f"{where} is not {self.title}'s {split} split: {fault}. {remedy}")

    def _fault(self, split: str, counts: Mapping[str, int]) -> str | None:
        expected = set(self.classes[split])
        if not (counts and all(name.startswith(UNNAMED) for name in counts)):
            extra = counts.keys() - expected
            if borrowed := extra & self.all_classes:
                return f"it overlaps another split in {some(borrowed)}"
            if missing := expected - counts.keys():
                return f"it lacks {len(missing)} of the {len(expected)} classes ({some(missing)})"
            if extra:
                return f"it has other classes too ({some(extra)})"
        if len(counts) != len(expected):
            return f"it has {len(counts)} classes, not {len(expected)}"
        uneven = [f"{name} has {n}" for name, n in counts.items() if n != self.per_class]
        if self.per_class and uneven:
            return f"each class needs {self.per_class} images, but {some(uneven)}"
        if (total := sum(counts.values())) != self.images[split]:
            return f"it has {total:,} images, not {self.images[split]:,}"
        return None

    def identify(self, split: str, names: Sequence[str]) -> list[str] | None:
        """Return the ids of the classes that a file calls `names`, or None if any is unknown.

        Some files describe ImageNet's classes in words, such as "tench, Tinca tinca".
        """
        known = self.all_classes
        if all(name in known or WORDNET_ID.fullmatch(name) for name in names):
            return list(names)
        from timm.data import ImageNetInfo  # Slow to import, and seldom needed.

        words = ImageNetInfo().label_name_to_description
        ids: dict[str, str] = {}
        # The split's own classes come last and win: "crane" is both a bird and a machine.
        for group in sorted(known), self.classes[split]:
            ids |= {words(name).split(",")[0]: name for name in group}
            ids |= {words(name): name for name in group}
        found = [ids[name] for name in names if name in ids]
        return found if len(set(found)) == len(names) else None


def _benchmark(name: str, title: str, **facts: Any) -> Benchmark:
    """Describe a benchmark, with the classes and the numbers of images that the table lists."""
    table = Path(__file__).with_name("benchmark_classes.csv").read_text().splitlines()
    rows = [row for row in csv.DictReader(table) if row["benchmark"] == name]
    classes = {row["split"]: row["classes"].split() for row in rows}
    images = {row["split"]: int(row["images"]) for row in rows}
    return Benchmark(name, title, classes, images, **facts)


CIFAR_100_ARCHIVE = Published(
    "https://www.cs.toronto.edu/~kriz/cifar-100-python.tar.gz",
    size=169_001_437,
    md5="eb9058c3a382ffc7106e4002c42a8d85",
    folder="cifar-100-python",
)
CUB_ARCHIVE = Published(
    "https://data.caltech.edu/records/65de6-vp158/files/CUB_200_2011.tgz?download=1",
    size=1_150_585_339,
    md5="97eceeb196236b17998738112f37df78",
    folder="CUB_200_2011",
)
FROM_CIFAR_100 = {"per_class": 600, "archive": CIFAR_100_ARCHIVE, "image_size": 32}

MINI = _benchmark(
    "mini_imagenet",
    "mini-ImageNet",
    folder_names=("mini",),
    per_class=600,
    downloads=[f"mini-imagenet-cache-{split}.pkl" for split in ("train", "validation", "test")],
)
TIERED = _benchmark(
    "tiered_imagenet",
    "tiered-ImageNet",
    folder_names=("tiered",),
    downloads=[
        f"tiered-imagenet-{split}_{part}.pkl"
        for split in SPLITS
        for part in ("labels", "images_png")
    ],
    feat_channels="bgr",  # FEAT's copy is in BGR order, and its loader leaves it so.
)
CIFAR_FS = _benchmark(
    "cifar_fs", "CIFAR-FS", folder_names=("cifarfs", "cifar100"), **FROM_CIFAR_100
)
FC100 = _benchmark("fc100", "FC100", folder_names=("fc100", "cifar100"), **FROM_CIFAR_100)
CUB = _benchmark("cub", "CUB", folder_names=("cub",), archive=CUB_ARCHIVE)
CUB_FEAT = _benchmark(
    "cub_feat",
    "FEAT-CUB",
    folder_names=("cub",),
    how_to_get="make one as data/README.md at https://github.com/Sha-Lab/FEAT describes",
)
BENCHMARKS = {each.name: each for each in (MINI, TIERED, CIFAR_FS, FC100, CUB, CUB_FEAT)}

"""The standard benchmarks: each one's classes and sizes, and where it is published.

`benchmark_classes.csv` lists the classes of each split. The splits are the work of:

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

    name: str  # As in `data=NAME`.
    title: str
    classes: Mapping[str, Sequence[str]]  # The ids of each split's classes.
    images: Mapping[str, int]  # The number of images in each split.
    per_class: int | None  # The number in each class, or None if the classes differ.
    folder_names: tuple[str, ...]  # How the name of a copy's folder starts, in letters and digits.
    downloads: Sequence[str] = ()  # Its files in learn2learn's Zenodo record, if it is there.
    archive: Published | None = None  # Otherwise, what `data.download=true` fetches.
    how_to_get: str = "fetch one with data.download=true"
    image_size: int = Geometry.size
    feat_channels: str = "rgb"  # The order of colours that FEAT's published weights expect.

    @property
    def all_classes(self) -> set[str]:
        return {name for split in SPLITS for name in self.classes[split]}

    def is_downloaded(self, folder: Path) -> bool:
        """Whether `folder` holds all that a download would put there."""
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


def _classes(benchmark: str) -> dict[str, list[str]]:
    rows = csv.DictReader(
        Path(__file__).with_name("benchmark_classes.csv").read_text().splitlines()
    )
    return {row["split"]: row["classes"].split() for row in rows if row["benchmark"] == benchmark}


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

MINI = Benchmark(
    "mini_imagenet",
    "mini-ImageNet",
    _classes("mini_imagenet"),
    images={"train": 38_400, "val": 9_600, "test": 12_000},
    per_class=600,
    folder_names=("mini",),
    downloads=[f"mini-imagenet-cache-{split}.pkl" for split in ("train", "validation", "test")],
)
TIERED = Benchmark(
    "tiered_imagenet",
    "tiered-ImageNet",
    _classes("tiered_imagenet"),
    images={"train": 448_695, "val": 124_261, "test": 206_209},
    per_class=None,
    folder_names=("tiered",),
    downloads=[
        f"tiered-imagenet-{split}_{part}.pkl"
        for split in SPLITS
        for part in ("labels", "images_png")
    ],
    feat_channels="bgr",  # FEAT's copy is in BGR order, and its loader leaves it so.
)
CIFAR_FS = Benchmark(
    "cifar_fs",
    "CIFAR-FS",
    _classes("cifar_fs"),
    images={"train": 38_400, "val": 9_600, "test": 12_000},
    per_class=600,
    folder_names=("cifarfs", "cifar100"),
    archive=CIFAR_100_ARCHIVE,
    image_size=32,
)
FC100 = Benchmark(
    "fc100",
    "FC100",
    _classes("fc100"),
    images={"train": 36_000, "val": 12_000, "test": 12_000},
    per_class=600,
    folder_names=("fc100", "cifar100"),
    archive=CIFAR_100_ARCHIVE,
    image_size=32,
)
CUB = Benchmark(
    "cub",
    "CUB",
    _classes("cub"),
    images={"train": 5_885, "val": 2_950, "test": 2_953},
    per_class=None,
    folder_names=("cub",),
    archive=CUB_ARCHIVE,
)
CUB_FEAT = Benchmark(
    "cub_feat",
    "FEAT-CUB",
    _classes("cub_feat"),
    images={"train": 5_891, "val": 2_932, "test": 2_965},
    per_class=None,
    folder_names=("cub",),
    how_to_get="make one as data/README.md at https://github.com/Sha-Lab/FEAT describes",
)
BENCHMARKS = {each.name: each for each in (MINI, TIERED, CIFAR_FS, FC100, CUB, CUB_FEAT)}

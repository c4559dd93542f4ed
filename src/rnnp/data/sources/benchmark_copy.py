"""The data source of every benchmark. It finds the user's copy, and checks that it is whole."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rnnp.data.datasets import DataSource
from rnnp.data.listing import Listing, Source, as_folder
from rnnp.data.sources.benchmark import BENCHMARKS, UNNAMED, Benchmark
from rnnp.data.sources.flat import find_in_closer_look_list, find_in_feat_table, find_listed_images
from rnnp.data.sources.folders import find_in_imagenet, find_in_original, find_split_folders
from rnnp.data.sources.packed import find_packed
from rnnp.data.store import ImageStore
from rnnp.errors import InputError, require_choice, require_flag
from rnnp.images.decoding import subfolders
from rnnp.labels.names import SPLITS
from rnnp.nets.backbone import Geometry
from rnnp.util.arguments import StrPath
from rnnp.util.files import cache_folder
from rnnp.util.fingerprint import fingerprint

SEARCH_DEPTH = 2  # Enough for `CUB/CUB_200_2011` or `cifarfs/cifar100` within data.path.


@dataclass(frozen=True)
class BenchmarkCopy(DataSource):
    """A copy of the benchmark `name`, in any of the layouts that docs/data.md lists."""

    same_anywhere = True

    name: str
    path: StrPath | None = None
    download: bool = False
    zenodo: str = "https://zenodo.org"

    def __post_init__(self) -> None:
        require_choice("data", self.name, BENCHMARKS)
        require_flag("data.download", self.download)

    @property
    def benchmark(self) -> Benchmark:
        return BENCHMARKS[self.name]

    @property
    def root(self) -> Path:
        """The folder of the copy: `data.path`, or else the place in the cache for a download."""
        if self.path is not None:
            return as_folder(self.path)
        archive = self.benchmark.archive  # CIFAR-FS and FC100 share one download.
        return cache_folder() / "downloads" / (archive.folder if archive else self.name)

    @property
    def image_size(self) -> int:
        return self.benchmark.image_size

    @property
    def has_images(self) -> bool:
        return self.path is not None or self.download or self.benchmark.is_downloaded(self.root)

    @property
    def feat_channels(self) -> str:
        return self.benchmark.feat_channels

    def check(self) -> None:
        if self.root.is_file():
            raise InputError(
                f"data.path={self.root} is a file: give the folder that holds it, "
                "or if it is an archive, the folder that you unpack it to."
            )
        if not (self._may_download or any(map(self._find, SPLITS))):
            raise self._missing(f"copy of {self.benchmark.title}")

    def locate(self, split: str) -> Source:
        if found := self._find(split):
            return found
        self.check()
        if self._may_download:
            from rnnp.data.sources.download import download  # Slow to import, and seldom needed.

            download(self.benchmark, self.root, str(self.zenodo))
        if found := self._find(split):
            return found
        raise self._missing(f"{split} split of {self.benchmark.title}")

    def class_ids(self, split: str) -> Sequence[str]:
        return self.benchmark.classes[split]

    def open(self, split: str, geometry: Geometry) -> ImageStore:
        store = super().open(split, geometry)
        if store.classes[0].startswith(UNNAMED):
            note = "This copy doesn't name its classes, so only their sizes were checked."
            return replace(store, notes=(*store.notes, note))
        return store

    @property
    def _may_download(self) -> bool:
        return self.download and bool(self.benchmark.downloads or self.benchmark.archive)

    def _missing(self, what: str) -> InputError:
        if self.path is None:
            cause = f"This needs the images of {self.benchmark.title}"
        elif self.root.is_dir():
            cause = f"{self.root} holds no unpacked {what} in a layout that docs/data.md lists"
        else:
            cause = f"There is no folder {self.root}"
        return InputError(
            f"{cause}: give your copy as data.path=FOLDER, or {self.benchmark.how_to_get}."
        )

    def _find(self, split: str) -> Source | None:
        if not self.root.is_dir():
            return None
        for folder in self._folders(self.root, SEARCH_DEPTH):
            for found in filter(None, self._in_each_layout(folder, split)):
                return self._checked(found, split)
        return None

    def _in_each_layout(self, root: Path, split: str) -> Iterator[Source | None]:
        """Look for the split in each layout that the benchmark comes in."""
        benchmark = self.benchmark
        if self.name in ("mini_imagenet", "tiered_imagenet"):
            yield find_listed_images(root, split)
            yield find_packed(root, benchmark, split)
            yield find_in_imagenet(root, benchmark, split)
        elif self.name in ("cifar_fs", "fc100"):
            yield find_packed(root, benchmark, split)
            yield find_in_original(root, benchmark, split)
            yield find_listed_images(root, split)
        else:
            if self.name == "cub":
                yield find_in_original(root, benchmark, split)
                yield find_in_closer_look_list(root, split)
            yield find_in_feat_table(root, split)  # `cub` refuses it, and suggests `cub_feat`.
        yield find_split_folders(root, split)

    def _folders(self, folder: Path, depth: int) -> Iterator[Path]:
        """Yield `folder`, then those within it that are named after the benchmark.

        Archives and other libraries add such a folder, and one `data.path` may hold several.
        """
        yield folder
        for start in self.benchmark.folder_names if depth else ():
            for inner in subfolders(folder):
                if re.sub(r"[\W_]", "", inner.name.lower()).startswith(start):
                    yield from self._folders(inner, depth - 1)

    def _checked(self, source: Source, split: str) -> Source:
        """Wrap `source` so that loading it refuses anything but the whole split."""

        def load() -> Listing:
            listing = source.load()
            self.benchmark.require_whole(split, Counter(listing.classes), source.where)
            return listing

        # It needs its own stamp, since `data=folder` may have stored the same files unchecked.
        own = self.name, split
        return replace(source, stamp=lambda: fingerprint(*own, source.stamp()), load=load)

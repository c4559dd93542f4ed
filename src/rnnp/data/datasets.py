"""`DataSource`, the base class of every data set."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from operator import itemgetter
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from PIL import Image

from rnnp.data.listing import Listing, Source, of_files, require_disjoint
from rnnp.data.store import ImageStore, open_store
from rnnp.errors import InputError, require_choice
from rnnp.images.tones import Scales, as_rgb, common_scales, is_deep_grey, span_of
from rnnp.labels.names import SPLITS
from rnnp.nets.backbone import Geometry
from rnnp.util.arguments import StrPath, accepted, storable
from rnnp.util.fingerprint import fingerprint, fingerprint_all

Example = tuple[StrPath | Image.Image | np.ndarray, object]
"""An image, and its class. An array is uint8, [height, width] or [height, width, 3]."""


class DataSource:
    """A data set: labelled images in the splits `train`, `val` and `test`.

    A subclass defines `examples`, or `locate` if it needs control over how its files are read.
    Its constructor should read no file.
    """

    # A benchmark sets this, since all its copies hold the same data, wherever they lie.
    same_anywhere: ClassVar[bool] = False
    # The settings that decide which split a class is in. A run with `init` inherits them.
    split_settings: ClassVar[tuple[str, ...]] = ()
    # A message that `train.py` prints before it starts.
    training_notice: ClassVar[str] = ""

    def examples(self, split: str) -> Iterable[Example]:
        """Yield a split's images, always in the same order. No two splits may share a class."""
        raise InputError(f"{type(self).__name__} lists no images: define its `examples(split)`.")

    def check(self) -> None:
        """Raise `InputError` for a bad setting or path. Runs before any job, so keep it quick."""

    def ignored_settings(self) -> dict[str, str]:
        """Return the settings that have no effect on this data, each with the reason."""
        return {}

    @property
    def image_size(self) -> int:
        """The side of the images in pixels, unless `backbone.image_size` gives another."""
        return Geometry.size

    @property
    def has_images(self) -> bool:
        """Whether it can give images. If not, a test needs features, such as the bundled ones."""
        return True

    @property
    def feat_channels(self) -> str:
        """The order of colours that FEAT's published weights for this data expect."""
        return "rgb"

    @property
    def settings(self) -> dict[str, Any]:
        """The data set's settings, as its YAML file has them. A checkpoint stores these."""
        return {"name": type(self).__name__.lower()} | storable(accepted(type(self), vars(self)))

    def open(self, split: str, geometry: Geometry) -> ImageStore:
        """Return the split's images at this size. The first call decodes and caches them."""
        require_choice("split", split, SPLITS)
        return open_store(self.locate(split), geometry, lambda: self._other_splits(split))

    def files(self, split: str) -> list[str] | None:
        """Return the path of each image in the store's order, or None if they have no files."""
        entries = self.locate(split).entries
        return [str(path) for _, path in sorted(entries(), key=itemgetter(0))] if entries else None

    def class_ids(self, split: str) -> Sequence[str]:
        """Return the official ids of a benchmark's classes, even if this copy lacks them."""
        return ()

    def _other_splits(self, split: str) -> Iterator[Source]:
        """Yield the other splits that exist. Images of over 8 bits share one scale with them."""
        for other in SPLITS:
            if other != split:
                with suppress(InputError):
                    yield self.locate(other)

    def locate(self, split: str) -> Source:
        """Find a split. Its cache key comes from its files' times and sizes, or from its pixels."""
        examples = list(self.examples(split))
        if not examples:
            raise InputError(f"{type(self).__name__} has no images in its {split} split: add some.")
        classes = [str(label) for _, label in examples]
        seen = vars(self).setdefault("_classes", {})  # `vars` works on a frozen dataclass too.
        seen[split] = set(classes)
        require_disjoint(seen, type(self).__name__, "give each split its own classes and names")
        paths = [Path(image) for image, _ in examples if isinstance(image, str | PathLike)]
        if len(paths) == len(examples):
            entries = list(zip(classes, (path.absolute() for path in paths), strict=True))
            return of_files(Path(), lambda: entries, classes)
        images = (image for image, _ in examples if isinstance(image, Image.Image))
        spans = (span_of(np.asarray(image)) for image in images if is_deep_grey(image))
        scales = common_scales(spans)
        pixels = fingerprint_all(np.asarray(_as_rgb(image, scales)) for image, _ in examples)
        listing = Listing(classes, lambda row: _as_rgb(examples[row][0], scales))
        return Source(lambda: fingerprint(pixels, classes), lambda: listing)


def _as_rgb(image: object, scales: Scales) -> Image.Image:
    if isinstance(image, np.ndarray) and image.dtype == np.uint8:
        image = Image.fromarray(image)
    if not isinstance(image, Image.Image):
        raise InputError(
            f"`examples` gave a {getattr(image, 'dtype', type(image).__name__)} image: give only "
            "paths, or only Pillow images and uint8 arrays."
        )
    return as_rgb(image, scales)

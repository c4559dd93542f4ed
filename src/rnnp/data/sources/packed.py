"""The benchmarks' layouts that pack a split into one or two files."""

import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from rnnp.data.listing import Listing, Source
from rnnp.data.sources.benchmark import UNNAMED, Benchmark
from rnnp.data.sources.pickles import read_pickle, text
from rnnp.errors import InputError
from rnnp.images.decoding import read_photo
from rnnp.labels.names import SPELLINGS
from rnnp.util.fingerprint import stamp_files

CIFAR_SHAPE = (3, 32, 32)  # Each row of CIFAR-100's array is a red, a green and a blue plane.

Images = tuple[int, Callable[[int], Image.Image]]
"""The number of images, and a function that reads the image in a row."""

ClassNumbers = tuple[Sequence[int], Mapping[int, str]]
"""Each image's class number, and each number's name if the file gives names."""


def find_packed(root: Path, benchmark: Benchmark, split: str) -> Source | None:
    """Find a split in any of the benchmark's packed layouts, without opening the files."""
    for read, names in _candidates(benchmark, split):
        files = [root / name for name in names]
        if all(file.is_file() for file in files):
            # CIFAR-100's files have no suffix, and their names would say little in a message.
            where = files[0] if files[0].suffix else root
            load = partial(_load, read, files, where, benchmark, split)
            return Source(partial(stamp_files, files), load, where=where)
    return None


def _load(
    read: Callable, files: list[Path], where: Path, benchmark: Benchmark, split: str
) -> Listing:
    with _well_formed(*files):
        (count, read_image), (labels, names) = read(*files)
        numbers = sorted({int(label) for label in labels})
        if count != len(labels):
            raise ValueError(f"{count:,} images for {len(labels):,} labels")
        ids = benchmark.identify(split, [names[n] for n in numbers]) if names else None
    name_of = dict(zip(numbers, ids or [f"{UNNAMED}{n:04}" for n in numbers], strict=True))
    classes = [name_of[int(label)] for label in labels]
    return Listing(classes, read_image, lambda row: f"image {row} of {where}")


@contextmanager
def _well_formed(*files: Path) -> Iterator[None]:
    """Turn the errors of reading a damaged or foreign file into a message that names it."""
    try:
        yield
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        cause = f"no {error}" if isinstance(error, KeyError) else error
        raise InputError(
            f"Unexpected content in {' and '.join(map(str, files))} ({cause}): "
            "use the files as they were published."
        ) from error
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise InputError(f"{files[0]} is cut short or damaged: copy it again.") from error


def _mini_of_ren(file: Path) -> tuple[Images, ClassNumbers]:
    content = read_pickle(file)
    members = content["class_dict"]
    label_of = {int(row): n for n, rows in enumerate(members.values()) for row in rows}
    images = _rgb_array(content["image_data"])
    if sorted(label_of) != list(range(sum(map(len, members.values())))):
        raise ValueError("class_dict skips or repeats images")
    return images, ([label_of[row] for row in sorted(label_of)], dict(enumerate(members)))


def _mini_of_gidaris(file: Path) -> tuple[Images, ClassNumbers]:
    content = read_pickle(file)
    names = {int(number): name for name, number in content.get("catname2label", {}).items()}
    return _rgb_array(content["data"]), (content["labels"], names)


def _tiered_pngs(images: Path, labels: Path) -> tuple[Images, ClassNumbers]:
    labelled, pngs = _tiered_labels(labels), read_pickle(images)
    buffers = [png if isinstance(png, np.ndarray) else memoryview(png) for png in pngs]
    return (len(pngs), lambda row: read_photo(buffers[row].tobytes())), labelled


def _tiered_array(images: Path, labels: Path) -> tuple[Images, ClassNumbers]:
    """Read the array an image at a time, since it can be 9.5 GB. Its colours are in BGR order."""
    with zipfile.ZipFile(images) as archive:
        stream = archive.open("images.npy")  # The stream stays open after the archive is closed.
    np.lib.format.read_magic(stream)
    shape, fortran, dtype = np.lib.format.read_array_header_1_0(stream)
    _require_images(shape, dtype)
    if fortran:
        raise ValueError("the images are in Fortran order")
    count, height, width, _ = shape

    def read_next(row: int) -> Image.Image:
        with _well_formed(images):
            return Image.frombytes(
                "RGB", (width, height), stream.read(height * width * 3), "raw", "BGR"
            )

    return (count, read_next), _tiered_labels(labels)


def _tiered_labels(file: Path) -> ClassNumbers:
    """Read a pickle of labels in FEAT's format or in Ren's. Either can come with an array."""
    content = read_pickle(file)
    if "label_specific" not in content:
        return content["labels"], {}
    names = map(text, content.get("label_specific_str", []))
    return content["label_specific"], dict(enumerate(names))


def _cifar_of_metaoptnet(
    benchmark: Benchmark, split: str, file: Path
) -> tuple[Images, ClassNumbers]:
    """Read a pickle that only numbers its classes.

    CIFAR-100 numbers its classes in alphabetical order. If the file has exactly the numbers that
    this gives the split's classes, they get their names.
    """
    content = read_pickle(file)
    numbered = enumerate(sorted(benchmark.all_classes))
    names = {number: name for number, name in numbered if name in benchmark.classes[split]}
    is_cifars = names.keys() == set(content["labels"])
    return _rgb_array(content["data"]), (content["labels"], names if is_cifars else {})


def _cifar_original(wanted: Sequence[str], meta: Path, *files: Path) -> tuple[Images, ClassNumbers]:
    """Pick the `wanted` classes out of CIFAR-100's own `train` and `test` pickles."""
    names = dict(enumerate(map(text, read_pickle(meta)["fine_label_names"])))
    chosen = [
        (text(filename), label, row.reshape(CIFAR_SHAPE).transpose(1, 2, 0))
        for part in map(read_pickle, files)
        for filename, label, row in zip(
            part["filenames"], part["fine_labels"], part["data"], strict=True
        )
        if names[label] in wanted
    ]
    # Sort by name, so that a copy with a file for each image gives the same episodes.
    _, labels, images = zip(*sorted(chosen, key=itemgetter(0)), strict=True)
    return _rgb_array(np.stack(images)), (labels, names)


def _rgb_array(array: Any) -> Images:
    _require_images(array.shape, array.dtype)
    return len(array), lambda row: Image.fromarray(array[row])


def _require_images(shape: tuple[int, ...], dtype: np.dtype) -> None:
    if len(shape) != 4 or shape[3] != 3 or dtype != np.uint8:
        raise ValueError(f"images are {dtype} {shape}, not uint8 (count, height, width, 3)")


def _candidates(benchmark: Benchmark, split: str) -> Iterator[tuple[Callable, list[str]]]:
    """Yield the reader of each layout that the benchmark has, and the files that it takes."""
    if benchmark.name == "mini_imagenet":
        for spelling in SPELLINGS[split]:
            yield _mini_of_ren, [f"mini-imagenet-cache-{spelling}.pkl"]
        phase = "train_phase_train" if split == "train" else split
        yield _mini_of_gidaris, [f"miniImageNet_category_split_{phase}.pickle"]
    elif benchmark.name == "tiered_imagenet":
        for stem in split, f"tiered-imagenet-{split}":
            yield _tiered_array, [f"{stem}_images.npz", f"{stem}_labels.pkl"]
            yield _tiered_pngs, [f"{stem}_images_png.pkl", f"{stem}_labels.pkl"]
    else:
        yield partial(_cifar_original, benchmark.classes[split]), ["meta", "train", "test"]
        name = f"{benchmark.name.upper()}_{split}.pickle"
        yield partial(_cifar_of_metaoptnet, benchmark, split), [name]

"""Both errors in finding bursts and copies: distinct photos joined, and shots left apart.

    python benchmarks/bursts.py PHOTO_FOLDER ... [--bursts FOLDER] [--sheet joined.png]

Each source has a folder per class. Its photos count as distinct: to see whether those that were
joined are, look at the sheet. Some are then copied in six ways, and each cell has the share that
was joined to its original, and then the share that a fitted model knew again. `--bursts` has a
folder per real burst, each of which is filed under one of the classes. The accuracy is without and
then with groups, from each half of every class on the other. The table comes out as Markdown.
"""

import argparse
import io
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import compress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from feature_tasks import find_labelled, markdown
from rnnp.defaults import DEFAULT_BACKBONE, DEFAULT_TESTER
from rnnp.images.decoding import read_photo
from rnnp.labels.record import Record
from rnnp.labels.sources import LabelledPhoto
from rnnp.photos.bursts import find_groups
from rnnp.photos.embedding.embed import Embedded, embed_files
from rnnp.photos.embedding.encoder import Encoder
from rnnp.photos.example_set import ExampleSet


def reframed(photo: Image.Image, box: tuple[float, ...]) -> Image.Image:
    """Crop to a box whose edges are shares of the photo's sides."""
    return photo.crop(tuple(np.multiply(box, photo.size * 2)))


# Each change, and the JPEG quality that it is saved at.
CHANGES: dict[str, tuple[Callable[[Image.Image], Image.Image], int]] = {
    "half size": (lambda photo: photo.reduce(2), 85),
    "saved at quality 40": (lambda photo: photo, 40),
    "mirrored": (ImageOps.mirror, 85),
    "quarter turn": (lambda photo: photo.rotate(90, expand=True), 85),
    "trimmed, darker": (
        lambda photo: ImageEnhance.Brightness(reframed(photo, (0.04, 0.02, 0.98, 0.96))).enhance(
            0.93
        ),
        85,
    ),
    "turned 2°, reframed": (
        lambda photo: reframed(photo.rotate(2, Image.Resampling.BICUBIC), (0.09, 0.04, 0.97, 0.92)),
        85,
    ),
}


def embedded(paths: Sequence[Path], encoder: Encoder) -> list[Embedded]:
    outcomes = list(embed_files(paths, encoder, previews=True))
    for path, outcome in zip(paths, outcomes, strict=True):
        if isinstance(outcome, str):
            raise SystemExit(f"{path} is unreadable ({outcome}): remove it.")
    return [outcome for outcome in outcomes if not isinstance(outcome, str)]


def accuracy(found: list[Embedded], labels: np.ndarray, encoder: Encoder) -> dict[str, str]:
    """Classes are halved in the order of their files, which keeps most bursts on one side."""
    features, first = np.stack([photo.features for photo in found]), np.zeros(len(found), bool)
    for name in np.unique(labels):
        rows = np.flatnonzero(labels == name)
        first[rows[: len(rows) // 2]] = True
    scores = []
    for shown in first, ~first:
        groups = find_groups([*compress(found, shown)], labels[shown].tolist())
        fits = (
            encoder.classifier(DEFAULT_TESTER).fit(features[shown], labels[shown], groups=g)
            for g in (None, groups)
        )
        scores.append([fitted.score(features[~shown], labels[~shown]) for fitted in fits])
    return {"accuracy": ", ".join(f"{score:.1%}" for score in np.mean(scores, 0))}


def copies_found(
    photos: list[LabelledPhoto], found: list[Embedded], count: int, encoder: Encoder
) -> dict[str, str]:
    """Of `count` copies of each kind, the shares that are grouped, and that a model knows again."""
    rows = np.random.default_rng(0).permutation(len(photos))[: count * len(CHANGES)]
    kinds = [[*CHANGES][number % len(CHANGES)] for number in range(len(rows))]
    with TemporaryDirectory() as folder:
        paths = [Path(folder, f"{row}.jpg") for row in rows]
        for row, kind, path in zip(rows, kinds, paths, strict=True):
            change, quality = CHANGES[kind]
            change(read_photo(photos[row].path)).save(path, quality=quality)
        copies = embedded(paths, encoder)
    labels = [photo.label for photo in photos]
    groups = find_groups(found + copies, labels + [labels[row] for row in rows])
    joined = groups[rows] == groups[len(photos) :]
    model = ExampleSet.of_photos(found, [*map(Record, labels)])
    known = model.find_related(ExampleSet.of_photos(copies, [*model.records[rows]])) >= 0
    return {
        kind: ", ".join(f"{hits[np.array(kinds) == kind].mean():.0%}" for hits in (joined, known))
        for kind in CHANGES
    }


def frames_found(
    photos: list[LabelledPhoto],
    found: list[Embedded],
    frames: list[LabelledPhoto],
    encoder: Encoder,
) -> dict[str, str]:
    """How many are found, of the links that would make each burst one group."""
    labels = [photo.label for photo in photos]
    classes, bursts = sorted(set(labels)), sorted({frame.label for frame in frames})
    filed = [classes[bursts.index(frame.label) % len(classes)] for frame in frames]
    groups = find_groups(found + embedded([f.path for f in frames], encoder), labels + filed)
    parts = len(set(zip((frame.label for frame in frames), groups[len(photos) :], strict=True)))
    return {"real frames": f"{len(frames) - parts} of {len(frames) - len(bursts)}"}


def draw_sheet(groups: list[list[bytes]], path: Path, side: int = 128, width: int = 12) -> None:
    """Save a picture of the joined photos, with a blank cell after each group."""
    cells = [preview for group in groups for preview in (*group, None)]
    sheet = Image.new("RGB", (side * width, side * (len(cells) // width + 1)), "white")
    for number, preview in enumerate(cells):
        if preview:
            place = side * (number % width), side * (number // width)
            sheet.paste(Image.open(io.BytesIO(preview)).resize((side, side)), place)
    sheet.save(path)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sources", type=Path, nargs="+")
    parser.add_argument("--per-class", type=int, default=50, help="the most photos to take")
    parser.add_argument("--copies", type=int, default=20, help="of each kind")
    parser.add_argument("--bursts", type=Path)
    parser.add_argument("--sheet", type=Path, help="a picture of the photos that were joined")
    parser.add_argument("--backbone", default=DEFAULT_BACKBONE)
    options = parser.parse_args(arguments)

    encoder, rows, joined = Encoder.named(options.backbone), [], []
    for source in options.sources:
        seen: Counter[str] = Counter()
        photos = []
        for photo in find_labelled(source):
            seen[photo.label] += 1
            photos += [photo] * (seen[photo.label] <= options.per_class)
        found = embedded([photo.path for photo in photos], encoder)
        groups = find_groups(found, [photo.label for photo in photos])
        for group in np.flatnonzero(np.bincount(groups) > 1):
            joined.append([found[row].preview for row in np.flatnonzero(groups == group)])
        row = {"data": source.name, "joined": f"{len(photos) - len(set(groups))} of {len(photos)}"}
        row |= copies_found(photos, found, options.copies, encoder)
        if options.bursts:
            row |= frames_found(photos, found, find_labelled(options.bursts), encoder)
        rows.append(row | accuracy(found, np.array([photo.label for photo in photos]), encoder))
    print(markdown(rows))
    if options.sheet:
        draw_sheet(joined, options.sheet)


if __name__ == "__main__":
    main()

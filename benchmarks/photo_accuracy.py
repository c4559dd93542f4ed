"""What the whole frame, and rounding to 16 or 8 bits, do to accuracy on real photos.

    python benchmarks/photo_accuracy.py frames PHOTOS [--per-class 10]
    python benchmarks/photo_accuracy.py precision PHOTOS [--dtype bfloat16 int8]

PHOTOS is a folder per class, or a table of labels. Accuracy is the default tester's, over all the
classes, from 3 photos of each; every row has the same random splits. A change in accuracy is given
in points, with its standard error over the photos and the splits.
"""

import argparse
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
from PIL import Image, ImageOps
from scipy.stats import sem
from sklearn.metrics.pairwise import paired_cosine_distances

from feature_tasks import find_labelled
from rnnp import FewShotClassifier, embed_photos
from rnnp.images.decoding import read_photo
from rnnp.labels.table import TableLayout
from rnnp.nets.views import DINOV2
from rnnp.photos.embedding.encoder import Encoder

SHOTS = 3
FRAME = 448, 252
PLACES = {  # Each one's side, in pixels, and whether it is centred.
    "full height, centred": (252, True),
    "full height, at an edge": (252, False),
    "half height, at an edge": (126, False),
}


def scores(
    encoder: Encoder, labels: np.ndarray, splits: int, examples: np.ndarray, *asked: np.ndarray
) -> np.ndarray:
    """[1 + asked, splits, photos]: 100 if right, 0 if wrong, and NaN if the photo was an example.

    The held-out photos are asked in the features of `examples`, and then in each of `asked`.
    """
    rng = np.random.default_rng(0)
    found = np.full((1 + len(asked), splits, len(labels)), np.nan)
    for split in range(splits):
        shown = np.zeros(len(labels), bool)
        for name in np.unique(labels):
            shown[rng.choice(np.flatnonzero(labels == name), SHOTS, replace=False)] = True
        fitted = FewShotClassifier(views=encoder.views).fit(examples[shown], labels[shown])
        for row, queries in zip(found, (examples, *asked), strict=True):
            row[split, ~shown] = 100 * (fitted.predict(queries[~shown]) == labels[~shown])
    return found


def change(own: np.ndarray, exact: np.ndarray) -> str:
    """The mean difference between two of `scores`, with its standard error."""
    gains = np.ma.masked_invalid(own - exact)
    error = np.hypot(*(sem(gains.mean(axis).compressed()) for axis in (0, 1)))
    return f"{gains.mean():+.2f} ± {error:.2f}"


def in_wide_frames(paths: list[Path], side: int, centred: bool) -> list[Image.Image]:
    """Each photo as a square in a 16:9 frame, before the blurred colours of another."""
    rng, (width, height), frames = np.random.default_rng(0), FRAME, []
    for path, other in zip(paths, rng.permutation(len(paths)), strict=True):
        frames.append(read_photo(paths[other]).resize((4, 3)).resize(FRAME))
        left = (width - side) // 2 if centred else int(rng.choice([0, width - side]))
        frames[-1].paste(ImageOps.fit(read_photo(path), (side, side)), (left, (height - side) // 2))
    return frames


def compare_frames(paths: list[Path], labels: np.ndarray, encoder: Encoder, splits: int) -> None:
    cropping = replace(encoder, framing=encoder.network.backbone.geometry)
    print("| subject | central square | whole frame |\n| --- | ---: | ---: |")
    for place, (side, centred) in PLACES.items():
        frames = in_wide_frames(paths, side, centred)
        both = (embed_photos(frames, backbone=each) for each in (cropping, encoder))
        square, whole = (np.nanmean(scores(encoder, labels, splits, each)) for each in both)
        print(f"| {place} | {square:.1f} | {whole:.1f} |", flush=True)


def compare_precision(
    paths: list[Path], labels: np.ndarray, encoder: Encoder, splits: int, dtypes: list[str]
) -> None:
    def features_in(dtype: str) -> np.ndarray:
        with patch.dict(os.environ, RNNP_PRECISION=dtype):
            return embed_photos(paths, backbone=encoder)

    exact, *rounded = map(features_in, ["float32", *dtypes])
    base, *asked_rounded = scores(encoder, labels, splits, exact, *rounded)
    print(f"Accuracy in float32: {np.nanmean(base):.2f}\n")
    print("| type | cosine to float32: mean, least | change | only asked so | only fitted so |")
    print("| --- | --- | ---: | ---: | ---: |")
    for dtype, features, asked in zip(dtypes, rounded, asked_rounded, strict=True):
        cosines = 1 - paired_cosine_distances(exact.astype(float), features.astype(float))
        both, fitted = scores(encoder, labels, splits, features, exact)
        changes = " | ".join(change(each, base) for each in (both, asked, fitted))
        print(f"| {dtype} | {cosines.mean():.5f}, {cosines.min():.5f} | {changes} |")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("question", choices=["frames", "precision"])
    parser.add_argument("photos", type=Path)
    parser.add_argument("--root", type=Path, help="the folder of a table's photos")
    parser.add_argument("--per-class", type=int, default=10)
    parser.add_argument("--splits", type=int, default=50)
    parser.add_argument("--backbone", default=DINOV2)
    parser.add_argument("--dtype", nargs="+", default=["bfloat16", "int8"])
    options = parser.parse_args(arguments)

    found = find_labelled(options.photos, TableLayout(options.root))
    labels, rng = np.array([photo.label for photo in found]), np.random.default_rng(0)
    classes = (np.flatnonzero(labels == name) for name in np.unique(labels))
    rows = np.concatenate([rng.permutation(each)[: options.per_class] for each in classes])
    chosen = [found[row].path for row in rows], labels[rows], Encoder.named(options.backbone)
    if options.question == "frames":
        compare_frames(*chosen, options.splits)
    else:
        compare_precision(*chosen, options.splits, options.dtype)


if __name__ == "__main__":
    main()

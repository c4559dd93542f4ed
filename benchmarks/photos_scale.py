"""Time and peak memory of the three commands at a large size.

    python benchmarks/photos_scale.py [--classes 100 --per-class 40 --predict 10000]

The photos are generated JPEGs, a fifth of them in a wrong folder. Each command runs in a process
of its own. Those marked "again" find their photos in the cache. Times include start-up.
"""

import argparse
import io
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from pathlib import Path
from unittest.mock import patch

import numpy as np
from PIL import Image

from rnnp.defaults import DEFAULT_BACKBONE
from rnnp.util.console import progress
from rnnp.util.process import collect_garbage_rarely


def make_photos(root: Path, classes: int, per_class: int, new: int, width: int) -> None:
    """Draw each class as a coarse pattern, too varied for a burst. Grain makes the files large."""
    rng = np.random.default_rng(0)
    size = width, width * 3 // 4
    patterns = rng.uniform(0, 255, (classes, 6, 8, 3))
    grain = Image.effect_noise(size, 80).convert("RGB")
    for number in progress("Making photos", range(classes * per_class + new), unit="photo"):
        label = number % classes
        truth = rng.integers(classes) if rng.random() < 0.2 else label
        folder = root / (f"photos/class {label}" if number < classes * per_class else "new")
        folder.mkdir(parents=True, exist_ok=True)
        coarse = rng.normal(patterns[truth], 90).clip(0, 255).astype(np.uint8)
        photo = Image.fromarray(coarse).resize(size, Image.Resampling.BILINEAR)
        Image.blend(photo, grain, 0.15).save(folder / f"{number}.jpg", quality=85)


def measure(arguments: list[str]) -> tuple[float, float]:
    """Run a command in this process. Return its seconds and its peak gigabytes."""
    start = time.perf_counter()
    collect_garbage_rarely()  # As the command `rnnp` does.
    from rnnp.cli.app import app

    with redirect_stdout(io.StringIO()):
        app(arguments, standalone_mode=False)
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9
    return time.perf_counter() - start, peak


def load_seconds(model: Path) -> float:
    from rnnp import PhotoModel

    start = time.perf_counter()
    PhotoModel.load(model)
    return time.perf_counter() - start


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--classes", type=int, default=100)
    parser.add_argument("--per-class", type=int, default=40)
    parser.add_argument("--predict", type=int, default=10_000)
    parser.add_argument("--width", type=int, default=1024, help="of each photo, in pixels")
    parser.add_argument("--backbone", default=DEFAULT_BACKBONE)
    parser.add_argument(
        "--one-process", action="store_true", help="quicker, but the peaks are then not apart"
    )
    options = parser.parse_args(arguments)

    with tempfile.TemporaryDirectory() as scratch, patch.dict(os.environ, RNNP_CACHE=scratch):
        root = Path(scratch)
        make_photos(root, options.classes, options.per_class, options.predict, options.width)
        labelled = [root / "photos", "--backbone", options.backbone, "--overwrite", "-o"]
        model = root / "model.safetensors"
        commands = {
            "audit": ["audit", *labelled, root / "review"],
            "audit again": ["audit", *labelled, root / "review"],
            "fit again": ["fit", *labelled, model],
            "predict": ["predict", model, root / "new", "-o", root / "predictions.csv"],
        }
        rows = [f"{'':12} {'seconds':>8} {'peak GB':>8}"]
        for name, command in commands.items():
            words = [*map(str, command)]
            if options.one_process:
                seconds, peak = measure(words)
            else:
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                    seconds, peak = process.submit(measure, words).result()
            rows.append(f"{name:12} {seconds:8.1f} {peak:8.2f}")
        print(vars(options), *rows, sep="\n")
        print(f"review.html: {(root / 'review/review.html').stat().st_size / 1e6:.1f} MB")
        print(f"model: {model.stat().st_size / 1e6:.1f} MB, loaded in {load_seconds(model):.2f} s")


if __name__ == "__main__":
    main()

"""How often a promised error rate is broken, and how much a model with one still answers.

    python benchmarks/promise.py FILE.npz ...
    python benchmarks/promise.py --time 100000

A model learns ten true labels of each class of a feature file. The other rows, with any of its
`strangers`, are the population. Samples are drawn from it with replacement, so that each promise
can be checked against its exact error. A sample that is refused answers nothing. With `--time`,
what follows a fit is timed on so many generated rows. That needs the extra `export`, and pandas.
"""

import argparse
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

import rnnp
from measuring import print_table
from rnnp.errors import InputError
from rnnp.estimator.promise import choose_promise, errors_by_threshold, sureness

SHOTS, SAMPLES, SIZES = 10, 300, (300, 1000)
CLASSES, DIM = 100, 384  # Of the generated rows.


def population(file: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return the confidence of each answer, and whether it is wrong."""
    with np.load(file) as arrays:
        features = arrays["features"].astype(np.float32)
        labels = np.unique(arrays["labels"], return_inverse=True)[1]
        strangers = arrays.get("strangers", features[:0]).astype(np.float32)
    shuffled, known = np.random.default_rng(0).permutation(len(labels)), np.zeros(len(labels), bool)
    for label in np.unique(labels):
        known[shuffled[labels[shuffled] == label][:SHOTS]] = True
    model = rnnp.FewShotClassifier().fit(features[known], labels[known])
    chances, familiarity = model.answer(torch.from_numpy(np.r_[features[~known], strangers]))
    truth = np.r_[labels[~known], np.full(len(strangers), -1)]
    confidence = sureness(familiarity[:, None] * chances, familiarity)
    return confidence.numpy(), chances.argmax(1).numpy() != truth


def measure(confidence: np.ndarray, is_wrong: np.ndarray, bound: float) -> list[float]:
    """Return the share answered for each size and in hindsight, and the most broken promises."""
    rng, shares, broken = np.random.default_rng(0), [], []
    for size in SIZES:
        sure = np.zeros((SAMPLES, len(confidence)), bool)
        for sample, rows in enumerate(rng.integers(len(confidence), size=(SAMPLES, size))):
            with suppress(InputError):
                promise = choose_promise(confidence[rows], is_wrong[rows], bound)
                sure[sample] = confidence >= promise.threshold
        shares.append(sure.mean())
        broken.append(np.mean((sure & is_wrong).sum(1) > bound * sure.sum(1)))
    _, answered, wrong = errors_by_threshold(confidence, is_wrong)
    best = answered[wrong <= bound * answered].max(initial=0) / len(confidence)
    return [*shares, best, max(broken)]


def timings(count: int, folder: Path) -> list[list[str]]:
    import onnxruntime

    rng, labels = np.random.default_rng(0), np.arange(2 * count) % CLASSES
    features = 0.25 * rng.normal(size=(CLASSES, DIM)).astype(np.float32)[labels]
    features += rng.standard_normal(features.shape, np.float32)
    (known, new), (given, truth) = np.split(features, 2), np.split(labels, 2)
    np.savez(folder / "known.npz", features=known, labels=given)
    saved, exported, rows = folder / "m.safetensors", folder / "m.onnx", []

    def timed(name: str, function: Callable[..., Any], *arguments: object) -> Any:
        start = time.process_time()
        result = function(*arguments)
        rows.append([name, f"{time.process_time() - start:.1f}"])
        return result

    audit = timed("audit_photos", rnnp.audit_photos, folder / "known.npz")
    timed("repr", repr, audit)
    timed("to_frame, with its neighbours", audit.to_frame)
    model = timed("calibrate", audit.classifier.calibrate, new, truth.astype(str), 0.05)
    timed("is_sure", model.is_sure, new)
    timed("neighbours, of 1,000 queries", model.neighbours, new[:1000])
    timed("save", rnnp.save, model, saved)
    timed("load", rnnp.load, saved)
    timed("export_model", rnnp.export_model, model, exported)
    run = onnxruntime.InferenceSession(exported).run
    timed("the ONNX file, on 1,000 queries", run, None, {"features": new[:1000]})
    return rows


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--max-error", type=float, default=0.05)
    parser.add_argument("--time", type=int, metavar="ROWS")
    options = parser.parse_args(arguments)
    if options.time:
        with TemporaryDirectory() as folder:
            print_table(["step", "CPU seconds"], timings(options.time, Path(folder)))
        return
    found = {file.stem: measure(*population(file), options.max_error) for file in options.files}
    found["mean"] = [*np.mean([*found.values()], 0)]
    header = ["set", *(f"answered, from {size:,}" for size in SIZES), "in hindsight", "broken"]
    print_table(header, ([name, *(f"{x:.1%}" for x in row)] for name, row in found.items()))


if __name__ == "__main__":
    main()

"""Turn a finished run into the files that ship in `rnnp/pretrained`.

Run this as `python -m rnnp.jobs.bundle RUN`.
"""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rnnp import pretrained
from rnnp.data.features import write_features
from rnnp.data.sources.benchmark_copy import BenchmarkCopy
from rnnp.engine.embedding import Embedder
from rnnp.jobs.checkpoints import local_metadata
from rnnp.nets.checkpoint import METADATA, RANGES, Checkpoint, read_checkpoint
from rnnp.nets.rounding import from_bytes, row_ranges, to_bytes
from rnnp.util.files import atomic_write
from rnnp.util.paths import without_paths

STORED_IN_BYTES = ("resnet12",)  # Even in half precision, its two models would take over 100 MB.


def bundle(run: Path) -> None:
    checkpoint = read_checkpoint(run)
    metadata = without_paths(checkpoint.metadata)
    metadata["data"] = {"name": metadata["data"]["name"]}
    content = {METADATA: metadata, "state_dict": checkpoint.weights}
    path = pretrained.checkpoint_path(checkpoint.model)
    if checkpoint.model in pretrained.MODELS:
        family = metadata["backbone"]["family"]
        path = pretrained.checkpoint_path(checkpoint.model, family)
        if family in STORED_IN_BYTES:
            ranges = {name: row_ranges(w) for name, w in checkpoint.weights.items() if w.ndim > 1}
            codes = {name: to_bytes(checkpoint.weights[name], *ranges[name]) for name in ranges}
            content |= {"state_dict": checkpoint.weights | codes, RANGES: ranges}
            # The features must come from the weights as users will get them.
            rounded = {name: from_bytes(codes[name], *ranges[name]) for name in ranges}
            checkpoint = replace(checkpoint, weights=checkpoint.weights | rounded)
        metadata |= _bundle_features(checkpoint, family)
    with atomic_write(path) as file:
        torch.save(content, file)


def _bundle_features(checkpoint: Checkpoint, family: str) -> dict[str, Any]:
    """Write each split's features, and return what the checkpoint must say about them."""
    backbone = checkpoint.network().backbone
    source = BenchmarkCopy(**local_metadata(checkpoint.path)["data"])
    about: dict[str, Any] = {"images": {}, "feature_ranges": {}}
    for split in pretrained.SPLITS:
        images = source.open(split, backbone.geometry)
        features = Embedder()(images, backbone)
        about["images"][split] = images.fingerprint
        path = pretrained.features_path(checkpoint.model, split, family)
        if family in STORED_IN_BYTES:
            low, high = features.values.aminmax()
            about["feature_ranges"][split] = [float(low), float(high)]
            codes = to_bytes(features.values, low, high)
            write_features(path, replace(features, values=codes), np.uint8)
        else:
            write_features(path, features, np.float16)
    return about


if __name__ == "__main__":
    bundle(Path(sys.argv[1]))

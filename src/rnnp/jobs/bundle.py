"""Turn a finished run into the files that ship in `rnnp/pretrained`.

python -m rnnp.jobs.bundle RUN
"""

import sys
from pathlib import Path

import numpy as np
import torch

from rnnp import pretrained
from rnnp.data.datasets import open_images
from rnnp.data.features import write_features
from rnnp.engine.embedding import embed_store
from rnnp.files import atomic_write
from rnnp.nets.checkpoint import METADATA, Checkpoint, read_checkpoint

EMBEDDING = {"trainer": {"precision": "32-true", "devices": 1}, "embedding_batch": 32, "workers": 0}


def bundle(run: Path) -> None:
    checkpoint = read_checkpoint(run)
    metadata = checkpoint.metadata | {"data": {"name": checkpoint.metadata["data"]["name"]}}
    if checkpoint.model in pretrained.MODELS:
        metadata["images"] = {
            split: _bundle_features(checkpoint, split) for split in pretrained.SPLITS
        }
    with atomic_write(pretrained.checkpoint_path(checkpoint.model)) as file:
        torch.save({METADATA: metadata, "state_dict": checkpoint.weights}, file)


def _bundle_features(checkpoint: Checkpoint, split: str) -> str:
    """Write the split's features in half precision, and return its images' fingerprint."""
    backbone = checkpoint.network().backbone
    images = open_images(checkpoint.metadata["data"], split, backbone.preprocessing.geometry)
    path = pretrained.features_path(checkpoint.model, split)
    write_features(path, embed_store(images, backbone, EMBEDDING), np.float16)
    return images.fingerprint


if __name__ == "__main__":
    bundle(Path(sys.argv[1]))

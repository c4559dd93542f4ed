"""Working out what a training run of format 1 did not record, from its weights and its plan."""

from pathlib import Path

import torch

from rnnp.data.trained_classes import TRAINED_CLASSES
from rnnp.jobs.plan import planned_config, weights_path
from rnnp.labels.feature_file import LARGEST_VALUE
from rnnp.nets.checkpoint import read_checkpoint


def has_diverged(folder: Path) -> bool:
    """Tell whether a run's weights are useless. Since format 2, such a run saves nothing."""
    if (checkpoint := read_checkpoint(folder)).training:
        return False
    if not all(weights.isfinite().all() for weights in checkpoint.weights.values()):
        return True
    backbone = checkpoint.network().backbone
    white = torch.full((1, 3, *[backbone.geometry.size] * 2), 255, dtype=torch.uint8)
    return not (backbone(white).abs() < LARGEST_VALUE).all()


def unlisted_start(path: Path) -> Path | None:
    """Return the checkpoint that this one started from, if this one lists no training classes."""
    checkpoint = read_checkpoint(path)
    if TRAINED_CLASSES in checkpoint.metadata:
        return None
    init = weights_path(planned_config(checkpoint.path.parent))
    return init and read_checkpoint(init).path.resolve()

"""Working out what a training run of format 1 did not record, from its weights and its plan."""

from pathlib import Path

import torch

from rnnp.data.trained_classes import TRAINED_CLASSES
from rnnp.jobs.plan import planned_config, weights_path
from rnnp.labels.feature_file import LARGEST_VALUE
from rnnp.nets.checkpoint import Checkpoint


def has_diverged(checkpoint: Checkpoint) -> bool:
    """Whether the weights are useless. Since format 2, such a training fails and saves nothing."""
    if checkpoint.training:
        return False
    if not all(weights.isfinite().all() for weights in checkpoint.weights.values()):
        return True
    backbone = checkpoint.network().backbone
    white = torch.full((1, 3, *[backbone.geometry.size] * 2), 255, dtype=torch.uint8)
    return not (backbone(white).abs() < LARGEST_VALUE).all()


def unlisted_start(checkpoint: Checkpoint) -> Path | None:
    """Return the run's `init`, unless the checkpoint already lists the classes of its ancestors."""
    is_listed = TRAINED_CLASSES in checkpoint.metadata
    return None if is_listed else weights_path(planned_config(checkpoint.path.resolve().parent))

"""Finding the weights of a tester that was trained."""

from rnnp import pretrained
from rnnp.errors import InputError
from rnnp.nets.checkpoint import Checkpoint, read_checkpoint

PREFIX = "network."


def read_weights(weights: str, model: str) -> Checkpoint:
    """`weights` is `bundled`, a checkpoint file, or the folder of a run of `model`."""
    checkpoint = read_checkpoint(pretrained.locate(str(weights), model))
    if checkpoint.model != model:
        raise InputError(
            f"{checkpoint.path} holds {checkpoint.model}: "
            f"set tester.weights to a run of `train.py model={model}`."
        )
    return checkpoint

"""Upgrading Sieve's weights of format 1 as their file is read, so that they answer as they did.

Format 1 had no inputs from ridges and no `voice` layers. The weights that it lacks become zeros.
"""

import re
from typing import Any

import torch
from torch import Tensor

from rnnp.nets.backbone import Weights

SIEVE_FORMAT = 2
# The channels that format 2 added to each layer: along which axis, at which place, and how many.
# With no place, they come last.
ADDED_CHANNELS = {
    r"start\.weight": (1, None, 8),
    r"rounds\.\d+\.cell\.weight": (1, None, 13),
    r"rounds\.\d+\.gains\.\w+": (0, 13, 13),
    r"answer\.weights\.\w+": (0, None, 2),
    r"answer\.summary\.0\.weight": (1, None, 6),
    r"answer\.gains\.\w+": (0, 6, 4),
    r"answer\.from_query\.weight": (1, 8, 4),
}
SIMILARITY_INPUTS = slice(1, 3)  # Format 1 found a support's likeliest classes by these alone.


def upgrade_sieve_run(content: dict[str, Any], metadata: dict[str, Any]) -> None:
    """Upgrade a Sieve's checkpoint in place. It keeps its rate, and its optimiser restarts."""
    if "format" in metadata["network"]:
        return
    metadata["network"] = {"format": SIEVE_FORMAT} | metadata["network"]
    weights = content["state_dict"] = upgraded_sieve(content["state_dict"], "network.")
    for optimizer in content.get("optimizer_states", ()):
        optimizer["state"] = {}
        optimizer["param_groups"][0]["params"] = list(range(len(weights)))


def upgraded_sieve(stored: Weights, prefix: str) -> Weights:
    """Return the `stored` tensors, with Sieve's weights under `prefix` widened to format 2."""
    weights = dict(stored)
    for name, value in stored.items():
        for layer, added in ADDED_CHANNELS.items():
            if re.fullmatch(re.escape(prefix) + layer, name):
                weights[name] = _widened(value, *added)
        if name.startswith(prefix) and name.endswith(".cell.weight"):
            step, (width, inputs) = name.removesuffix("cell.weight"), weights[name].shape
            weights[f"{step}voice.weight"] = torch.zeros(1, width)
            weights[f"{step}voice.bias"] = torch.zeros(1)
            weights[f"{step}likely"] = torch.zeros(inputs)
            weights[f"{step}likely"][SIMILARITY_INPUTS] = 1
    return weights


def _widened(old: Tensor, axis: int, place: int | None, count: int) -> Tensor:
    first, last = old.tensor_split([place or old.shape[axis]], axis)
    zeros = old.new_zeros(*old.shape[:axis], count, *old.shape[axis + 1 :])
    return torch.cat([first, zeros, last], axis)

"""Upgrading Sieve's weights of earlier formats as their file is read.

Each format gave the network more inputs. Their weights start at zero, so it answers as it did.
"""

import re
from typing import Any

import torch
from torch import Tensor

from rnnp.nets.backbone import Weights

SIEVE_FORMAT = 3
# For each format, the channels that it added to each layer: along which axis, at which place, and
# how many. With no place, they come last.
ADDED_CHANNELS = {
    2: {
        r"start\.weight": (1, None, 8),
        r"rounds\.\d+\.cell\.weight": (1, None, 13),
        r"rounds\.\d+\.gains\.\w+": (0, 13, 13),
        r"answer\.weights\.\w+": (0, None, 2),
        r"answer\.summary\.0\.weight": (1, None, 6),
        r"answer\.gains\.\w+": (0, 6, 4),
        r"answer\.from_query\.weight": (1, 8, 4),
    },
    3: {
        r"start\.weight": (1, None, 4),
        r"rounds\.\d+\.cell\.weight": (1, None, 8),
        r"rounds\.\d+\.likely": (0, None, 8),
        r"rounds\.\d+\.gains\.\w+": (0, 26, 8),
        r"answer\.summary\.0\.weight": (1, None, 1),
    },
}
ADDED_LAYERS = {2: "voice", 3: "rest"}  # Each round gained these, which have one output.
SIMILARITY_INPUTS = slice(1, 3)  # Format 1 found a support's likeliest classes by these alone.


def upgrade_sieve_run(content: dict[str, Any], metadata: dict[str, Any]) -> None:
    """Upgrade a Sieve's checkpoint in place. It keeps its rate, and its optimiser restarts."""
    if metadata["network"].get("format", 1) >= SIEVE_FORMAT:
        return
    metadata["network"] = metadata["network"] | {"format": SIEVE_FORMAT}
    weights = content["state_dict"] = upgraded_sieve(content["state_dict"], "network.")
    for optimizer in content.get("optimizer_states", ()):
        optimizer["state"] = {}
        optimizer["param_groups"][0]["params"] = list(range(len(weights)))


def is_earlier_sieve(weights: Weights, prefix: str) -> bool:
    return f"{prefix}rounds.0.{ADDED_LAYERS[SIEVE_FORMAT]}.weight" not in weights


def upgraded_sieve(weights: Weights, prefix: str) -> Weights:
    """Return the tensors, with Sieve's weights under `prefix` widened to today's format."""
    for version, layer in ADDED_LAYERS.items():
        if f"{prefix}rounds.0.{layer}.weight" not in weights:
            weights = _in_next_format(weights, prefix, version)
    return weights


def _in_next_format(stored: Weights, prefix: str, version: int) -> Weights:
    weights = dict(stored)
    for name, value in stored.items():
        for layer, added in ADDED_CHANNELS[version].items():
            if re.fullmatch(re.escape(prefix) + layer, name):
                weights[name] = _widened(value, *added)
        if name.startswith(prefix) and name.endswith(".cell.weight"):
            step, (width, inputs) = name.removesuffix("cell.weight"), weights[name].shape
            weights[f"{step}{ADDED_LAYERS[version]}.weight"] = value.new_zeros(1, width)
            weights[f"{step}{ADDED_LAYERS[version]}.bias"] = value.new_zeros(1)
            if version == 3:
                weights[f"{prefix}answer.relative_gains.weight"] = value.new_zeros(3, width)
                weights[f"{prefix}answer.relative_gains.bias"] = value.new_zeros(3)
            if version == 2:
                weights[f"{step}likely"] = value.new_zeros(inputs)
                weights[f"{step}likely"][SIMILARITY_INPUTS] = 1
    return weights


def _widened(old: Tensor, axis: int, place: int | None, count: int) -> Tensor:
    first, last = old.tensor_split([place or old.shape[axis]], axis)
    zeros = old.new_zeros(*old.shape[:axis], count, *old.shape[axis + 1 :])
    return torch.cat([first, zeros, last], axis)

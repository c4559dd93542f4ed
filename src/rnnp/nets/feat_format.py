"""Reading the weights that FEAT (Ye et al., CVPR 2020) publishes, whose files hold no settings."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from rnnp.errors import InputError

IMAGE_SIZE = 84
BODY, ADAPTER, HEAD = "network.backbone.body", "network.adapter", "head"
NORM = "(?:weight|bias|running_mean|running_var|num_batches_tracked)"
RESIDUAL = rf"(?:conv[123]|downsample\.0)\.weight|(?:bn[123]|downsample\.1)\.{NORM}"
# Each row has the part that a key belongs to, FEAT's name for the key, and ours.
RENAMINGS = [
    ("conv4", rf"(?:encoder\.){{1,2}}([0-3]\.(?:0\.(?:weight|bias)|1\.{NORM}))", rf"{BODY}.\1"),
    *(
        ("resnet12", rf"encoder\.layer{n + 1}\.0\.({RESIDUAL})", rf"{BODY}.{n}.\1")
        for n in range(4)
    ),
    ("adapter", r"slf_attn\.w_qs\.weight", f"{ADAPTER}.query.weight"),
    ("adapter", r"slf_attn\.w_ks\.weight", f"{ADAPTER}.key.weight"),
    ("adapter", r"slf_attn\.w_vs\.weight", f"{ADAPTER}.value.weight"),
    ("adapter", r"slf_attn\.fc\.(weight|bias)", rf"{ADAPTER}.output.\1"),
    ("adapter", r"slf_attn\.layer_norm\.(weight|bias)", rf"{ADAPTER}.norm.\1"),
    ("head", r"(?:fc|FC)\.(weight|bias)", rf"{HEAD}.\1"),
]


def import_feat(path: Path, params: object) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Return the metadata that the names of the weights imply, and the weights under our names."""
    weights: dict[str, Tensor] = {}
    parts, unmatched = set(), []
    for key, value in params.items() if isinstance(params, Mapping) else ():
        part, ours = _rename(str(key))
        if part is None or ours in weights or not isinstance(value, Tensor):
            unmatched.append(str(key))
        parts.add(part)
        weights[ours] = value
    remedy = "use FEAT's ProtoNet, FEAT or pre-trained weights, for Conv-4 or ResNet-12"
    if unmatched:
        raise InputError(
            f"{path} has {len(unmatched)} unmatched keys, such as {unmatched[0]}: {remedy}."
        )
    if len(families := parts & {"conv4", "resnet12"}) != 1:
        raise InputError(f"{path} holds {len(families)} backbones, not one: {remedy}.")
    for key in [key for key in weights if key.endswith(".running_mean")]:
        weights.setdefault(key.replace("running_mean", "num_batches_tracked"), torch.tensor(0))
    model = "feat" if "adapter" in parts else "pretrain" if "head" in parts else "protonet"
    # The file doesn't name its data, which decides the channels: FEAT reads tiered-ImageNet as BGR.
    backbone = {"family": families.pop(), "image_size": IMAGE_SIZE, "channels": None}
    metadata = {"model": {"name": model}, "backbone": backbone, "data": None, "val_accuracy": None}
    return metadata, weights


def _rename(key: str) -> tuple[str | None, str]:
    # `DataParallel` adds `module.`, around the model or around its encoder.
    key = re.sub(r"^(encoder\.)?module\.", r"\1", key)
    for part, theirs, ours in RENAMINGS:
        if match := re.fullmatch(theirs, key):
            return part, match.expand(ours)
    return None, key

"""The weights that FEAT (Ye et al., CVPR 2020) publishes: `{"params": state_dict}`, no settings."""

import math
import pickle
import re
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rnnp.errors import InputError

IMAGE_SIZE = 84
BODY, ADAPTER, HEAD = "network.backbone.body", "network.adapter", "head"
NORM = "(?:weight|bias|running_mean|running_var|num_batches_tracked)"
RESIDUAL = rf"(?:conv[123]|downsample\.0)\.weight|(?:bn[123]|downsample\.1)\.{NORM}"
# (the part that a key shows, FEAT's key, ours)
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
    """What the keys show of the metadata, and the weights under our names."""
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
    # No key shows the data, nor so the order of the channels: FEAT reads tiered-ImageNet as BGR.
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


def load_tensors(path: Path) -> Any:
    """`torch.load` of weights only, extended to the format before PyTorch 1.6, which FEAT used.

    Recent PyTorch reads that format only by running the file's code. It is five pickles (a magic
    number, a version, the platform, the content, the storages' keys), then each storage's bytes.
    """
    with path.open("rb") as file:
        if not file.peek().startswith(pickle.PROTO):
            return torch.load(path, map_location="cpu", weights_only=True)
        dtypes: dict[str, np.dtype] = {}
        magic, _, _, content, keys = (_Unpickler(file, dtypes).load() for _ in range(5))
        if magic != torch.serialization.MAGIC_NUMBER:
            raise ValueError("not saved by PyTorch")
        storages = {key: _read_storage(file, dtypes[key]) for key in keys}
    return _with_tensors(content, storages)


class _View(NamedTuple):
    storage: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _Unpickler(pickle.Unpickler):
    """Gives dictionaries and plain values, with a `_View` for each tensor."""

    def __init__(self, file: IO[bytes], dtypes: dict[str, np.dtype]) -> None:
        super().__init__(file)
        self.dtypes = dtypes

    def find_class(self, module: str, name: str) -> Any:
        return {
            "collections.OrderedDict": OrderedDict,
            "torch._utils._rebuild_tensor_v2": lambda *arguments: _View(*arguments[:4]),
            "torch.HalfStorage": "<f2",
            "torch.FloatStorage": "<f4",
            "torch.DoubleStorage": "<f8",
            "torch.LongStorage": "<i8",
        }[f"{module}.{name}"]

    def persistent_load(self, storage: tuple) -> str:
        _, dtype, key, _, _, view_of_another = storage
        if view_of_another:
            raise ValueError("a storage inside another")
        self.dtypes[key] = np.dtype(dtype)
        return key


def _read_storage(file: IO[bytes], dtype: np.dtype) -> Tensor:
    count = int.from_bytes(file.read(8), "little")
    return torch.tensor(np.frombuffer(file.read(count * dtype.itemsize), dtype, count))


def _with_tensors(value: Any, storages: Mapping[str, Tensor]) -> Any:
    if isinstance(value, _View):
        storage = storages[value.storage]
        if math.prod(value.shape) > len(storage):
            raise ValueError("a tensor larger than its storage")
        return storage.as_strided(value.shape, value.strides, value.offset)
    if isinstance(value, dict):
        return {key: _with_tensors(item, storages) for key, item in value.items()}
    return value

"""Reading tensors without running code, and loading them strictly."""

import zipfile
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from rnnp.errors import InputError
from rnnp.nets.backbone import Backbone, Weights
from rnnp.util.arguments import StrPath

NEGLIGIBLE = 1e-20


def read_tensors(path: Path) -> Any:
    """Read a safetensors or `torch.save` file, which may hold only tensors and plain values."""
    try:
        if path.suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        _verify_archive(path)
        return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # A damaged archive or pickle can raise nearly anything.
        raise InputError(
            f"{path} is damaged, or holds more than weights and plain values: "
            "copy it again, or use another checkpoint."
        ) from error


def _verify_archive(path: Path) -> None:
    """Check the CRC-32 that `torch.save` wrote for each tensor, which `torch.load` ignores."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            for member in archive.infolist():
                if member.CRC:  # It is 0 where the writer turned checksums off.
                    archive.read(member)


def load_weights(module: nn.Module, weights: Weights, origin: Path) -> None:
    """Load the weights, which must be finite, and exactly those that `module` has."""
    ours = module.state_dict()
    faults = {
        "missing": ours.keys() - weights.keys(),
        "unexpected": weights.keys() - ours.keys(),
        "misshapen": {k for k in ours.keys() & weights.keys() if ours[k].shape != weights[k].shape},
        "NaN or infinite": {k for k, v in weights.items() if not v.isfinite().all()},
    }
    for fault, keys in faults.items():
        if keys:
            raise InputError(
                f"{origin} has {len(keys)} {fault} weights, such as {min(keys)}: "
                "use a whole checkpoint of this network."
            )
    # Weight decay leaves dead channels with subnormal weights, which slow a CPU fortyfold.
    module.load_state_dict(
        {k: v * (v.abs() > NEGLIGIBLE) if v.is_floating_point() else v for k, v in weights.items()}
    )


def load_state_dict_file(backbone: Backbone, path: StrPath) -> None:
    """Load what `torch.save(module.state_dict(), path)` or safetensors wrote."""
    if not (path := Path(path)).is_file():
        raise InputError(f"There is no file at {path}: set backbone.weights to a state dict.")
    weights = read_tensors(path)
    if not isinstance(weights, dict) or not all(isinstance(v, Tensor) for v in weights.values()):
        raise InputError(
            f"{path} is not a plain state dict: save it with torch.save(module.state_dict(), "
            "FILE). A run's checkpoint goes in checkpoint or init."
        )
    if backbone.convert_weights:
        weights = backbone.convert_weights(backbone.body, weights)
    # Older files lack batch norm's counters, which change no feature.
    counters = {
        key: value
        for key, value in backbone.body.state_dict().items()
        if key.endswith("num_batches_tracked")
    }
    load_weights(backbone.body, counters | weights, path)

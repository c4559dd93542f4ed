"""Reading checkpoints: a Lightning file with metadata that says how to rebuild the network."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from rnnp.errors import InputError
from rnnp.files import require_format
from rnnp.nets.feat_format import import_feat, load_tensors
from rnnp.nets.network import Network, build_backbone

FORMAT = 1
NEGLIGIBLE = 1e-20
METADATA = "rnnp"
BEST, LAST = "best.ckpt", "last.ckpt"
FINISHED = "run.json"  # The best checkpoint's metadata, written when a run ends.


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    # `format`; the `model`, `backbone` and `data` configs of the run; `val_accuracy`.
    metadata: dict[str, Any]
    weights: dict[str, Tensor]

    @property
    def model(self) -> str:
        return self.metadata["model"]["name"]

    def network(self, backbone: dict[str, Any] | None = None) -> Network:
        """In evaluation mode. `backbone` replaces the stored config, say for another image size."""
        config = (backbone or self.metadata["backbone"]) | {"pretrained": False}
        network = Network(build_backbone(config), adapts=self.model == "feat")
        self.load_into(network, "network.")
        return network.eval()

    def load_into(self, module: nn.Module, prefix: str) -> None:
        """Load the weights under `prefix`. They must be exactly those that `module` has."""
        ours = module.state_dict()
        theirs = {
            k.removeprefix(prefix): v for k, v in self.weights.items() if k.startswith(prefix)
        }
        faults = {
            "missing": ours.keys() - theirs.keys(),
            "unexpected": theirs.keys() - ours.keys(),
            "misshapen": {
                k for k in ours.keys() & theirs.keys() if ours[k].shape != theirs[k].shape
            },
            "NaN or infinite": {k for k, v in theirs.items() if not v.isfinite().all()},
        }
        for fault, keys in faults.items():
            if keys:
                raise InputError(
                    f"{self.path} has {len(keys)} {fault} weights, such as {min(keys)}: "
                    "use a whole checkpoint of this network."
                )
        # Weight decay leaves dead channels with subnormal weights, which slow a CPU fortyfold.
        module.load_state_dict(
            {key: value * (value.abs() > NEGLIGIBLE) for key, value in theirs.items()}
        )


def read_checkpoint(path: Path) -> Checkpoint:
    """Read a file, or the best checkpoint of a run's folder. Nothing in the file is executed."""
    if path.is_dir():
        path = path / BEST
    if not path.is_file():
        raise InputError(
            f"There is no checkpoint at {path}: give a checkpoint file or a training run's folder."
        )
    try:
        content = load_tensors(path)
    except Exception as error:  # A damaged archive or pickle can raise nearly anything.
        raise InputError(
            f"{path} is damaged, or holds more than weights and plain values: "
            "copy it again, or use another checkpoint."
        ) from error
    if isinstance(content, dict) and "params" in content:
        metadata, weights = import_feat(path, content["params"])
        return Checkpoint(path, {"format": FORMAT, **metadata}, weights)
    if not isinstance(content, dict) or METADATA not in content:
        raise InputError(
            f"{path} is not a checkpoint of rnnp or of FEAT: use a training run's {BEST}, "
            "or one of FEAT's .pth files."
        )
    require_format(path, content[METADATA]["format"], FORMAT)
    return Checkpoint(path, content[METADATA], content["state_dict"])

"""The network that turns photos into features, from whatever `--backbone` names."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from rnnp import pretrained
from rnnp.defaults import DINOV2_IMAGE_SIZE
from rnnp.episode import Tester
from rnnp.estimator import FewShotClassifier
from rnnp.nets.checkpoint import read_checkpoint
from rnnp.nets.network import Network, backbone_fingerprint, build_backbone


@dataclass(frozen=True)
class Encoder:
    name: str
    # As in `conf/backbone`. If it says `pretrained`, timm can fetch the weights again.
    config: dict[str, Any]
    network: Network

    @classmethod
    def named(cls, backbone: str | Path, image_size: int | None = None) -> Self:
        """From a timm name, a checkpoint's file or folder, or `bundled`."""
        name, path = str(backbone), pretrained.locate(str(backbone))
        in_a_folder = len(path.parts) > 1 and ":" not in name  # Unlike timm's hf-hub:owner/model.
        if path.exists() or in_a_folder or path.suffix in (".ckpt", ".pt", ".pth"):
            checkpoint = read_checkpoint(path)
            config = checkpoint.backbone_settings
            config["channels"] = config.get("channels") or "rgb"  # FEAT's own files don't say.
            if image_size is not None:
                config["image_size"] = image_size
            return cls(
                Path(name).absolute().name, config, checkpoint.network(build_backbone(config))
            )
        if image_size is None and "dinov2" in name:
            image_size = DINOV2_IMAGE_SIZE
        config = {"family": "timm", "name": name, "image_size": image_size, "pretrained": True}
        return cls(name, config, Network(build_backbone(config)).eval())

    @cached_property
    def fingerprint(self) -> str:
        return backbone_fingerprint(self.network.backbone)

    @torch.inference_mode()
    def __call__(self, crops: np.ndarray) -> np.ndarray:
        """[photos, size, size, 3] uint8 to [photos, dim] float32."""
        backbone = self.network.backbone
        images = torch.from_numpy(crops).to(backbone.shift.device).permute(0, 3, 1, 2)
        return backbone(images).cpu().numpy()

    def classifier(self, tester: str | Callable[..., Tester]) -> FewShotClassifier:
        """One for this network's features, not yet fitted."""
        return FewShotClassifier(
            tester,
            adapter=self.network.adapter,
            backbone_fingerprint=self.fingerprint,
        )

    def use_gpu_if_any(self) -> None:
        if torch.cuda.is_available():
            self.network.backbone.cuda()

"""A backbone with its adapter, built from names and plain values."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from torch import nn

from rnnp.episode import Adapter, identity
from rnnp.errors import require_choice, require_count
from rnnp.fingerprint import fingerprint
from rnnp.nets.adapter import SetAttention
from rnnp.nets.backbone import Backbone
from rnnp.nets.conv4 import conv4
from rnnp.nets.resnet12 import resnet12
from rnnp.nets.timm_backbone import timm_backbone

OWN_BACKBONES = {"conv4": conv4, "resnet12": resnet12}
SMALLEST_IMAGE = 16  # Four poolings leave one pixel.


class Network(nn.Module):
    """All of a model that testing needs."""

    def __init__(self, backbone: Backbone, *, adapts: bool = False) -> None:
        super().__init__()
        self.backbone = backbone
        self.adapter = SetAttention(backbone.dim) if adapts else None

    @property
    def adapt(self) -> Adapter:
        return self.adapter or identity


def build_backbone(config: Mapping[str, Any]) -> Backbone:
    """Build what a `conf/backbone` file describes."""
    if config["image_size"] is not None:
        require_count("backbone.image_size", config["image_size"], SMALLEST_IMAGE)
    if config["family"] == "timm":
        return timm_backbone(config["name"], config["image_size"], config["pretrained"])
    require_choice("backbone", config["family"], OWN_BACKBONES)
    require_choice("backbone.channels", config["channels"], ("rgb", "bgr"))
    return OWN_BACKBONES[config["family"]](config["image_size"], config["channels"])


def weights_fingerprint(module: nn.Module) -> str:
    weights = sorted(module.state_dict().items())
    return fingerprint(*(tensor.detach().cpu().numpy() for _, tensor in weights))


def backbone_fingerprint(backbone: Backbone) -> str:
    """Changes with anything that changes the features of a given photo."""
    layers = [type(layer).__name__ for layer in backbone.modules()]
    return fingerprint(weights_fingerprint(backbone), layers, asdict(backbone.preprocessing))

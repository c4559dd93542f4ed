"""A backbone with its adapter, built from names and plain values."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any

from torch import nn

from rnnp.episode import Adapter, identity
from rnnp.errors import InputError
from rnnp.nets.adapter import SetAttention
from rnnp.nets.backbone import Backbone
from rnnp.nets.conv4 import conv4
from rnnp.nets.resnet12 import resnet12
from rnnp.nets.siglip import siglip2
from rnnp.nets.timm_backbone import timm_backbone
from rnnp.nets.views import best, small
from rnnp.util.arguments import accepted
from rnnp.util.fingerprint import fingerprint

BACKBONES: dict[str, Callable[..., Backbone]] = {
    "conv4": conv4,
    "resnet12": resnet12,
    "timm": timm_backbone,
    "siglip2": siglip2,
    "small": small,
    "best": best,
}
"""The built-in backbones by name. The last two are the photo commands', and have no YAML file."""


class Network(nn.Module):
    """The parts of a model that testing needs: its backbone, and FEAT's adapter if it has one."""

    def __init__(self, backbone: Backbone, *, adapts: bool = False) -> None:
        super().__init__()
        self.backbone = backbone
        self.adapter = SetAttention(backbone.dim) if adapts else None

    @property
    def adapt(self) -> Adapter:
        return self.adapter or identity


def build_backbone(settings: Mapping[str, Any]) -> Backbone:
    """Build a built-in backbone from the `settings` that a file stored."""
    if (build := BACKBONES.get(settings["family"])) is None:
        raise InputError(
            f"backbone={settings['family']} is not built in: use it with train.py or test.py and "
            "its --config-dir, or in Python, build it and pass it as `backbone`."
        )
    return build(**accepted(build, {k: v for k, v in settings.items() if v is not None}))


def weights_fingerprint(module: nn.Module) -> str:
    weights = sorted(module.state_dict().items())
    return fingerprint(*(tensor.detach().cpu().numpy() for _, tensor in weights))


def backbone_fingerprint(backbone: Backbone, *, layers: bool = True) -> str:
    """Return a hash that changes with anything that changes the features of a given photo.

    With `layers=False`, the names of the layers' classes are left out. A file that stores the
    architecture's name uses that, so that it still opens after timm renames a class.
    """
    kinds = [[type(layer).__name__ for layer in backbone.modules()]] if layers else []
    return fingerprint(weights_fingerprint(backbone), *kinds, asdict(backbone.preprocessing))

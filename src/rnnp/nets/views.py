"""Backbones that give several views of a photo side by side: `small` and `best`."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from rnnp.defaults import DINOV2_IMAGE_SIZE
from rnnp.nets import hub, siglip
from rnnp.nets.backbone import Backbone
from rnnp.nets.timm_backbone import timm_backbone

DINOV2 = "vit_small_patch14_dinov2.lvd142m"
DINOV2_DOWNLOAD_BYTES = 88_000_000
INNER_BLOCKS = (9, 6)  # These tell scenes and textures apart better than its 12th and last block.
NETWORKS = {"small": ["dinov2"], "siglip2": ["siglip2"], "best": ["dinov2", "siglip2"]}
"""The backbones that `--backbone` knows by a short name, and the networks that each one runs."""


def small(image_size: int | None = None, pretrained: bool = True) -> Backbone:
    """Build DINOv2-small. Its views are its class token, and a mean for each of `INNER_BLOCKS`."""
    plain = timm_backbone(DINOV2, image_size or DINOV2_IMAGE_SIZE, pretrained, any_aspect=True)
    views = (plain.dim,) * (1 + len(INNER_BLOCKS))
    settings = {"family": "small", "image_size": image_size, "pretrained": pretrained}
    backbone = Backbone(InnerLayers(plain.body), sum(views), plain.preprocessing, settings)
    backbone.views, backbone.cell, backbone.provenance = views, plain.cell, plain.provenance
    backbone.is_resampled, backbone.has_known_files = plain.is_resampled, True
    return backbone


def best(image_size: int | None = None, pretrained: bool = True) -> Backbone:
    """Build the backbone that gives the views of `small`, and then SigLIP 2's features.

    Both networks take the pixels that `small` would, so a photo is framed once, and an exported
    model has one input. SigLIP 2 squashes them to its square itself, which moves its features a
    little but costs no accuracy.
    """
    first, second = small(image_size, pretrained), siglip.siglip2(image_size, pretrained)
    second.body = nn.Sequential(Squash(second.geometry.size), second.body)
    settings = {"family": "best", "image_size": image_size, "pretrained": pretrained}
    return SideBySide([first, second], settings)


def bytes_to_download(name: str) -> int:
    """Count the bytes that still have to be downloaded for one of the backbones in `NETWORKS`."""
    downloads = {
        "dinov2": (f"timm/{DINOV2}", DINOV2_DOWNLOAD_BYTES),
        "siglip2": (siglip.MODEL, siglip.DOWNLOAD_BYTES),
    }
    needed = [downloads[network] for network in NETWORKS[name]]
    return sum(size for model, size in needed if not hub.cached(model, hub.WEIGHTS))


class InnerLayers(nn.Module):
    """Gives a ViT's own features, and then the mean normalised patch token of each inner block."""

    def __init__(self, vit: Any) -> None:
        super().__init__()
        self.vit = vit

    def forward(self, images: Tensor) -> Tensor:
        last, inner = self.vit.forward_intermediates(
            images, [block - 1 for block in INNER_BLOCKS], norm=True, output_fmt="NLC"
        )
        means = [patches.mean(1) for patches in reversed(inner)]  # timm gives the earliest first.
        return torch.cat([self.vit.forward_head(last), *means], 1)


class Squash(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def forward(self, images: Tensor) -> Tensor:
        return functional.interpolate(images, (self.size, self.size), mode="bilinear")


class SideBySide(Backbone):
    """Joins the features of several backbones, which all get the photo in the first's geometry."""

    body: nn.ModuleList

    def __init__(self, parts: Sequence[Backbone], settings: dict[str, Any]) -> None:
        first, last = parts[0], parts[-1]
        dim = sum(part.dim for part in parts)
        super().__init__(nn.ModuleList(parts), dim, first.preprocessing, settings)
        self.views = tuple(width for part in parts for width in part.views)
        self.cell, self.provenance, self.reads_names = first.cell, last.provenance, last.reads_names
        self.is_resampled = any(part.is_resampled for part in parts)
        self.has_known_files = all(part.has_known_files for part in parts)

    @property
    def parts(self) -> Sequence[Backbone]:
        return [part for part in self.body if isinstance(part, Backbone)]

    def forward(self, images: Tensor) -> Tensor:
        return torch.cat([part(images) for part in self.body], 1)

    def describe(self, names: Sequence[str]) -> Tensor | None:
        return self.parts[-1].describe(names)

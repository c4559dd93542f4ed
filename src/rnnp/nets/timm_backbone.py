"""Any timm model as a backbone, with the preprocessing that it was trained with."""

import math
import sys
from typing import Any

from rnnp.errors import InputError, require_count
from rnnp.nets.backbone import SMALLEST_IMAGE, Backbone, Geometry, Preprocessing, Weights

SAW_IMAGENET = (
    "This backbone was pre-trained on ImageNet or on web images that overlap it, test classes "
    "included: these results are not comparable with the paper's."
)


def timm_backbone(name: str, image_size: int | None = None, pretrained: bool = True) -> Backbone:
    if not name:
        raise InputError("backbone=timm needs a model: add backbone.name=resnet18.a1_in1k, say.")
    if image_size is not None:
        require_count("backbone.image_size", image_size, SMALLEST_IMAGE)
    import timm  # Takes seconds, and most runs don't need it.

    options: dict[str, Any] = {"pretrained": pretrained, "num_classes": 0}
    try:
        config = timm.get_pretrained_cfg(name)
        if image_size and config is not None and config.fixed_input_size:
            options["img_size"] = image_size
        body: Any = timm.create_model(name, **options)
    except (RuntimeError, OSError, ValueError) as error:
        cause = str(error).splitlines()[0].rstrip(".")
        raise InputError(
            f"timm could not load '{name}' ({cause}). Check the name against "
            "timm.list_pretrained(); the first use needs a connection to huggingface.co."
        ) from error
    data = timm.data.resolve_model_data_config(body)
    size = image_size or data["input_size"][-1]
    geometry = Geometry(size, math.floor(size / data["crop_pct"]), data["interpolation"])
    dim = getattr(body, "head_hidden_size", body.num_features)
    preprocessing = Preprocessing(geometry, tuple(data["mean"]), tuple(data["std"]))
    settings = {"family": "timm", "name": name, "image_size": image_size, "pretrained": pretrained}
    backbone = Backbone(body, dim, preprocessing, settings)
    backbone.provenance, backbone.convert_weights = SAW_IMAGENET, _as_timm_loads
    return backbone


def _as_timm_loads(body: Any, weights: Weights) -> Weights:
    """With the position table resized to the images, and without the classifier."""
    if convert := getattr(sys.modules[type(body).__module__], "checkpoint_filter_fn", None):
        weights = convert(weights, body)
    heads = body.pretrained_cfg.get("classifier") or ()
    heads = (heads,) if isinstance(heads, str) else heads
    return {key: value for key, value in weights.items() if key.rpartition(".")[0] not in heads}

"""Any timm model as a backbone, with the preprocessing that it was trained with."""

import math
from typing import Any

from rnnp.errors import InputError
from rnnp.nets.backbone import Backbone, Geometry, Preprocessing


def timm_backbone(name: str, image_size: int | None = None, pretrained: bool = True) -> Backbone:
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
    return Backbone(body, dim, Preprocessing(geometry, tuple(data["mean"]), tuple(data["std"])))

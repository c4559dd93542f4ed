"""Any timm model as a backbone, with the preprocessing that it was trained with."""

import json
import math
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from torch import Tensor, nn

from rnnp.defaults import require_image_size
from rnnp.errors import InputError, require_choice
from rnnp.nets import hub
from rnnp.nets.backbone import Backbone, Geometry, Preprocessing, Squared, Weights
from rnnp.util.paths import LOCAL_DIR

SAW_IMAGENET = (
    "This backbone was pre-trained on ImageNet or on web images that overlap it, test classes "
    "included: these results are not comparable with the paper's."
)
CROP_MODES = ("center", "squash", "border")
# timm's families that can resample their position table for each image's shape.
FLEXIBLE_VITS = ("vision_transformer", "deit", "eva")
STRIDE = 32  # Nearly every convolutional network shrinks its images by this factor.
HUB = ("hf-hub:", "hf_hub:")
CONFIG, WEIGHTS = "config.json", ("model.safetensors", "pytorch_model.bin")


def timm_backbone(
    name: str,
    image_size: int | None = None,
    pretrained: bool = True,
    crop_mode: str | None = None,
    config: dict[str, Any] | None = None,
    any_aspect: bool = False,
) -> Backbone:
    """Build a timm model. `name` is timm's, or `hf-hub:OWNER/MODEL`, or `local-dir:FOLDER`.

    A folder's `config.json` is kept in the settings as `config`, and then stands in for the folder.
    With `any_aspect`, it takes images that are not square, if its architecture can.
    """
    if not name:
        raise InputError("backbone=timm needs a model: add backbone.name=resnet18.a1_in1k, say.")
    if image_size is not None:
        require_image_size("backbone.image_size", image_size)
    if crop_mode is not None:
        require_choice("backbone.crop_mode", crop_mode, CROP_MODES)
    import timm  # Takes seconds, and most runs don't need it.

    try:
        with TemporaryDirectory() as folder:
            if config:
                Path(folder, CONFIG).write_text(json.dumps(config))
            source = LOCAL_DIR + folder if config else str(name)
            body, is_resampled = _create(source, image_size, pretrained, any_aspect)
    except InputError:
        raise
    except Exception as error:  # timm downloads a few models itself, with any library's errors.
        cause = str(error).partition("\n")[0].rstrip(".")
        raise InputError(
            f"timm could not load '{name}' ({cause}). Check the name against "
            "timm.list_pretrained(); the first use needs a connection to huggingface.co."
        ) from error
    data = timm.data.resolve_model_data_config(body)
    size, crop_mode = image_size or data["input_size"][-1], crop_mode or data["crop_mode"]
    geometry = Geometry(size, math.floor(size / data["crop_pct"]), data["interpolation"])
    if crop_mode != "center":
        border = tuple(round(255 * mean) for mean in data["mean"])
        geometry = Squared(**vars(geometry), border=border if crop_mode == "border" else None)
    dim = getattr(body, "head_hidden_size", body.num_features)
    preprocessing = Preprocessing(geometry, tuple(data["mean"]), tuple(data["std"]))
    settings: dict[str, Any] = {"family": "timm", "name": name, "image_size": image_size}
    settings |= {"crop_mode": crop_mode, "pretrained": pretrained}
    if any_aspect:
        settings["any_aspect"] = True
    if config:
        settings["config"] = config
    elif source.startswith(LOCAL_DIR):
        file, settings["config"] = _read_config(source)
        settings["name"] = file.parent.resolve().name
    backbone = Backbone(body, dim, preprocessing, settings)
    backbone.provenance, backbone.convert_weights = SAW_IMAGENET, _as_timm_loads
    backbone.is_resampled = is_resampled
    backbone.cell = _cell(body, size) if any_aspect else None
    backbone.has_known_files = bool(":" in source or body.pretrained_cfg.get("hf_hub_id"))
    return backbone


def possible_files(name: str) -> Iterator[Path]:
    """List every file that this model may be loaded from, without the slow import of timm."""
    from huggingface_hub import constants

    if name.startswith(LOCAL_DIR):
        yield from Path(name.removeprefix(LOCAL_DIR)).glob("*")
    else:
        for pattern in "refs/**/*", "snapshots/*/**/*":
            yield from Path(constants.HF_HUB_CACHE).glob(f"models--*/{pattern}")


def self_contained(settings: dict[str, Any]) -> dict[str, Any]:
    """Return settings that build the same backbone offline, without its weights."""
    if settings.get("name", "").startswith(HUB) and "config" not in settings:
        settings = settings | {"config": _read_config(settings["name"])[1]}
    return settings | {"pretrained": False}


def skip_unread_tokens(body: Any) -> None:
    """If a ViT's features are its class token, skip its last MLP for all the other tokens.

    Their values come out wrong, but nothing reads them.
    """
    body = getattr(body, "vit", body)  # `InnerLayers` keeps its ViT there.

    def class_token(_: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        return inputs[0][:, :1]

    def is_plain(module: nn.Module, name: str) -> bool:
        return type(module).__name__ == name and type(module).__module__.startswith("timm.")

    if is_plain(body, "VisionTransformer") and body.global_pool == "token" and not body.attn_pool:
        last = body.blocks[-1]
        if is_plain(last, "Block") and is_plain(last.attn, "Attention"):
            for layer in last.attn.proj, last.norm2:
                layer.register_forward_pre_hook(class_token)


def _cell(body: Any, size: int) -> int | None:
    """Return the number that its images' sides must be multiples of, or None if they are fixed."""
    if getattr(body, "dynamic_img_size", False):
        return max(body.patch_embed.patch_size)
    return None if body.pretrained_cfg.get("fixed_input_size") or size % STRIDE else STRIDE


def _create(
    name: str, image_size: int | None, pretrained: bool, any_aspect: bool
) -> tuple[Any, bool]:
    """Create the network, and tell whether its position table was resized for `image_size`.

    timm would contact the Hub at every use, so the files are fetched here and it gets their paths.
    """
    import timm

    options: dict[str, Any] = {"pretrained": pretrained, "num_classes": 0}
    if name.startswith((*HUB, LOCAL_DIR)):
        file, content = _read_config(name)
        architecture, own = content["architecture"], content.get("pretrained_cfg", content)
        if pretrained and name.startswith(HUB) and not own.get("hf_hub_filename"):
            hub.fetch(name.partition(":")[2], *WEIGHTS)
        if not pretrained or any(file.with_name(each).exists() for each in WEIGHTS):
            name = f"{LOCAL_DIR}{file.parent}"
    else:
        architecture = name
        own = vars(config) if (config := timm.get_pretrained_cfg(name)) else {}
        if pretrained and own.get("hf_hub_id") and own["custom_load"] != "hf":
            names = WEIGHTS
            if (listed := own["hf_hub_filename"]) is not None:  # Prefer safetensors, as timm does.
                twin = Path(listed.replace("pytorch_model", "model")).with_suffix(".safetensors")
                names = twin.as_posix(), listed
            weights = hub.fetch(own["hf_hub_id"], *names)
            options["pretrained_cfg_overlay"] = {"file": str(weights), "custom_load": False}
    is_resampled = False
    if image_size and own.get("fixed_input_size"):
        options["img_size"] = image_size
        is_resampled = pretrained and list(own["input_size"][1:]) != [image_size] * 2
    if any_aspect and timm.models.is_model_in_modules(architecture, FLEXIBLE_VITS):
        options["dynamic_img_size"] = True
    return timm.create_model(name, **options), is_resampled


def _read_config(name: str) -> tuple[Path, dict[str, Any]]:
    """Return the path and the content of the `config.json` of a `hf-hub:` or `local-dir:` model."""
    place = name.partition(":")[2]
    with suppress(hub.MissingFileError):
        file = Path(place, CONFIG) if name.startswith(LOCAL_DIR) else hub.fetch(place, CONFIG)
        if "architecture" in (content := json.loads(file.read_bytes())):
            return file, content
    raise InputError(
        f"{name} is not a timm model, but one for another library, such as transformers: choose "
        "one from https://huggingface.co/models?library=timm."
    )


def _as_timm_loads(body: Any, weights: Weights) -> Weights:
    """Resize the weights' position table to the images, and leave out their classifier."""
    if convert := getattr(sys.modules[type(body).__module__], "checkpoint_filter_fn", None):
        weights = convert(weights, body)
    heads = body.pretrained_cfg.get("classifier") or ()
    heads = (heads,) if isinstance(heads, str) else heads
    return {key: value for key, value in weights.items() if key.rpartition(".")[0] not in heads}

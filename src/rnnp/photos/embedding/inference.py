"""A copy of a backbone that is tuned for speed on one device, in 8 or 16 bits if it can be."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property, partial
from threading import RLock

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor, nn

from rnnp.errors import InputError, describe
from rnnp.nets.backbone import Backbone
from rnnp.nets.timm_backbone import skip_unread_tokens
from rnnp.photos.embedding.framing import Framing
from rnnp.photos.embedding.linear import quick_linear
from rnnp.util.devices import has_onednn, true_float32

# How far rounding may move the features of `drawn_pictures`, as the mean of 1 - cosine. The worst
# real photos move a few times as far, and must keep a cosine of 0.999 in 16 bits, or 0.99 in 8.
MOST_DRIFT, MOST_DRIFT_IN_8_BITS = 2.5e-4, 2.5e-3
HALVES = torch.bfloat16, torch.float16

_gpu_turn = RLock()


class Inference:
    """Embeds batches of framed photos, on one device and in one type. Any thread may call it."""

    def __init__(self, backbone: Backbone, device: torch.device, dtype: torch.dtype) -> None:
        self._backbone, self._dtype = backbone, dtype
        self._device = torch.empty(0, device=device).device  # Each thread has its own current GPU.
        self._quick = _quick_copy(backbone, device, dtype)

    def __call__(self, crops: np.ndarray) -> np.ndarray:
        """Turn [photos, height, width, 3] uint8 into features, [photos, dim] float32."""
        is_halved = self._dtype in HALVES
        rounding = torch.autocast(self._device.type, self._dtype) if is_halved else nullcontext()
        with nullcontext() if self._device.type == "cpu" else _using_the_gpu():
            with rounding:
                features = embed(self._quick, crops, self._device)
            if is_halved and (overflowed := ~np.isfinite(features).all(1)).any():
                features[overflowed] = self._exact(crops[overflowed])
        return features

    def is_faithful(self, framing: Framing) -> bool:
        """Tell whether every view of the features stays close to what 32 bits give."""
        alone = [np.stack([framing.crop(picture)]) for picture in drawn_pictures()]
        plain = partial(embed, self._backbone, device=torch.device("cpu"))
        try:
            own, exact = (torch.tensor(np.vstack([*map(f, alone)])) for f in (self, plain))
        except InputError as error:
            if isinstance(error.__cause__, torch.OutOfMemoryError):
                raise
            return False  # A layer may have no kernel for this type.
        views = zip(
            *(each.split(list(self._backbone.views), 1) for each in (own, exact)), strict=True
        )
        most = MOST_DRIFT_IN_8_BITS if self._dtype == torch.int8 else MOST_DRIFT
        return all(1 - torch.cosine_similarity(*view).mean() <= most for view in views)

    @cached_property
    def _exact(self) -> "Inference":
        return Inference(self._backbone, self._device, torch.float32)


def embed(backbone: Backbone, crops: np.ndarray, device: torch.device) -> np.ndarray:
    """Move `backbone` to the device, and embed [photos, height, width, 3] uint8 with it."""
    try:
        if backbone.shift.device.type != device.type:
            backbone.to(device)
        with torch.inference_mode():
            images = torch.from_numpy(crops).to(device).permute(0, 3, 1, 2)
            return backbone(images).float().cpu().numpy()
    except (RuntimeError, AssertionError) as error:  # Out of memory, or a size it can't take.
        raise InputError(
            f"{backbone.name} failed on {device} with images of {backbone.geometry.size} pixels "
            f"({describe(error)}): try another --image-size or --device."
        ) from error


def drawn_pictures(size: tuple[int, int] = (256, 256)) -> list[Image.Image]:
    """Draw pictures of ever smaller discs, whose edges and areas resemble those of real scenes."""
    rng, pictures = np.random.RandomState(0), []
    for discs in 3, 30, 300, 3000:
        pictures.append(Image.new("RGB", size, "grey"))
        pen = ImageDraw.Draw(pictures[-1])
        for number in range(1, discs + 1):
            centre, colour = rng.uniform(0, size).tolist(), rng.randint(256, size=3).tolist()
            pen.circle(centre, min(size) / 2 / number**0.5, tuple(colour))
    return pictures


@contextmanager
def _using_the_gpu() -> Iterator[None]:
    """Let one thread at a time use the GPU, since a second batch would only take more memory."""
    with _gpu_turn, true_float32():
        yield


def _quick_copy(backbone: Backbone, device: torch.device, dtype: torch.dtype) -> Backbone:
    """Copy the backbone, and convert its layers to `dtype`. Unchanged weights are shared."""
    shared = {id(w): nn.Parameter(w.detach(), False) for w in backbone.parameters()}
    quick = copy.deepcopy(backbone, shared)
    skip_unread_tokens(quick.body)
    layers = [each for each in quick.modules() if type(each) in (nn.Conv2d, nn.Linear)]
    if dtype in HALVES:
        # Rounding the pixels causes up to half of the drift, and the first layer is cheap.
        for layer in layers[:1]:
            layer.forward = partial(_in_32_bits, layer.forward)  # type: ignore[method-assign]
        for layer in layers[1:]:
            layer.to(dtype)  # Autocast would round its weights at every call.
    elif has_onednn(device):
        for layer in layers:
            if type(layer) is nn.Linear:
                layer.forward = quick_linear(layer, dtype)  # type: ignore[assignment, method-assign]
    return quick


def _in_32_bits(forward: Callable[[Tensor], Tensor], inputs: Tensor) -> Tensor:
    with torch.autocast(inputs.device.type, enabled=False):
        return forward(inputs.float())

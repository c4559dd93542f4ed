"""`Backbone`, which turns raw pixels into features, and the ways of preparing photos for it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from rnnp.defaults import require_image_size
from rnnp.errors import InputError, describe, require_choice
from rnnp.util.arguments import accepted, storable
from rnnp.util.fingerprint import fingerprint, source_of

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_DEVIATION = (0.229, 0.224, 0.225)
# The channels-last memory layout trains 1.5 times as fast on a CPU, but breaks batch norm on MPS.
CHANNELS_LAST_DEVICES = ("cpu", "cuda")

PRETRAINED = "This backbone came pre-trained: its training data may overlap the test classes."

Weights = dict[str, Tensor]


@dataclass(frozen=True)
class Geometry:
    """Resize a photo's shorter side to `resize`, then crop the central `size` x `size`."""

    size: int = 84
    resize: int = 92
    interpolation: str = "bilinear"

    @classmethod
    def of_feat(cls, size: int) -> "Geometry":
        """Return FEAT's geometry at this `size`, in its ratio of resizing to 92 and cropping 84."""
        require_image_size("backbone.image_size", size)
        return cls(size, round(size * 92 / 84))

    def crop(self, photo: Image.Image) -> np.ndarray:
        """Return the photo as [size, size, 3] uint8. One that has that size is left unchanged."""
        if photo.size != (self.size, self.size):
            photo = self._resized(photo, Image.Resampling[self.interpolation.upper()])
            left, top = (round((side - self.size) / 2) for side in photo.size)
            photo = photo.crop((left, top, left + self.size, top + self.size))
        return np.asarray(photo)

    def _resized(self, photo: Image.Image, method: Image.Resampling) -> Image.Image:
        width, height = (self.resize * side // min(photo.size) for side in photo.size)
        return photo.resize((width, height), method)


@dataclass(frozen=True)
class Squared(Geometry):
    """Bring both sides to `resize`: by squashing the photo, or within a `border` of that colour."""

    border: tuple[int, ...] | None = None

    def _resized(self, photo: Image.Image, method: Image.Resampling) -> Image.Image:
        if self.border is None:
            return photo.resize((self.resize, self.resize), method)
        width, height = (max(round(self.resize * side / max(photo.size)), 1) for side in photo.size)
        frame = Image.new("RGB", (max(width, self.size), max(height, self.size)), self.border)
        corner = (frame.width - width) // 2, (frame.height - height) // 2
        frame.paste(photo.resize((width, height), method), corner)
        return frame


@dataclass(frozen=True)
class Preprocessing:
    """How a backbone wants its photos: their geometry, and the standardising of their colours."""

    geometry: Geometry
    mean: tuple[float, ...]
    deviation: tuple[float, ...]
    channels: str = "rgb"  # The order in which the network reads them. Stores are always RGB.

    def __post_init__(self) -> None:
        require_choice("backbone.channels", self.channels, ("rgb", "bgr"))


class Backbone(nn.Module):
    """Turns RGB images from 0 to 255, [batch, 3, size, size], into features, [batch, dim]."""

    shift: Tensor
    scale: Tensor
    provenance = PRETRAINED  # The note on a result, if the backbone came with trained weights.
    # This function fits a plain state dict to `body`, such as by leaving out a classifier.
    convert_weights: Callable[[Any, Weights], Weights] | None = None
    code_fingerprint: str | None = None  # A hash of a user's own network's code, for the cache.
    is_resampled = False  # Whether its position table was resized, so its last bits vary by CPU.
    has_known_files = False  # Whether `possible_files` lists the files of its weights.
    cell: int | None = None  # If it takes images of any aspect, their sides are multiples of this.
    reads_names = False  # Whether it can embed text, which `describe` needs.

    def __init__(
        self,
        body: nn.Module,
        dim: int,
        preprocessing: Preprocessing,
        settings: dict[str, Any],
        channels_last: bool = True,
    ) -> None:
        """Wrap `body`. A checkpoint stores `settings`, the keys of its YAML file, to rebuild it."""
        super().__init__()
        self.body, self.dim, self.preprocessing, self.settings = body, dim, preprocessing, settings
        self.channels_last = channels_last
        self.views: tuple[int, ...] = (dim,)  # The widths of its features' blocks, in order.
        for name, values in ("shift", preprocessing.mean), ("scale", preprocessing.deviation):
            self.register_buffer(name, 255 * torch.tensor(values).view(3, 1, 1), persistent=False)
        self._lay_out()

    @classmethod
    def of(
        cls,
        body: nn.Module,
        image_size: int = Geometry.size,
        channels: str = "rgb",
        mean: Sequence[float] = IMAGENET_MEAN,
        deviation: Sequence[float] = IMAGENET_DEVIATION,
    ) -> "Backbone":
        """Wrap any module that takes standardised images to [batch, dim]."""
        if not all(isinstance(v, Sequence) and len(v) == 3 for v in (mean, deviation)):
            raise InputError("backbone.mean and backbone.deviation each take a list of 3 numbers.")
        geometry = Geometry.of_feat(image_size)
        preprocessing = Preprocessing(geometry, tuple(mean), tuple(deviation), channels)
        settings = storable(accepted(type(body), vars(body)))
        settings |= {"family": type(body).__name__.lower(), "image_size": image_size}
        settings |= {"channels": channels, "mean": list(mean), "deviation": list(deviation)}
        # `Tensor.view`, which many networks call, fails on channels-last maps.
        backbone = cls(body, _width(body, image_size), preprocessing, settings, channels_last=False)
        backbone.code_fingerprint = _code_fingerprint(body)
        return backbone

    @property
    def name(self) -> str:
        return self.settings.get("name") or self.settings["family"]

    @property
    def geometry(self) -> Geometry:
        return self.preprocessing.geometry

    @property
    def parts(self) -> Sequence["Backbone"]:
        """The networks whose features it gives side by side. Most backbones are just one."""
        return [self]

    def describe(self, names: Sequence[str]) -> Tensor | None:
        """Embed class names, as [names, width of the last view]. Return None if it can't."""
        return None

    def forward(self, images: Tensor) -> Tensor:
        if self.preprocessing.channels == "bgr":
            images = images.flip(1)
        images = (images - self.shift) / self.scale
        return self.body(images.contiguous(memory_format=self._layout))

    @property
    def _layout(self) -> torch.memory_format:
        is_safe = self.channels_last and self.shift.device.type in CHANNELS_LAST_DEVICES
        return torch.channels_last if is_safe else torch.contiguous_format

    def _lay_out(self) -> None:
        if self.channels_last:
            self.body.to(memory_format=self._layout)  # type: ignore[call-overload]

    def _apply(self, *args: Any, **kwargs: Any) -> Self:
        """Lay the weights out anew on another device. PyTorch calls this for every move."""
        layout = self._layout
        super()._apply(*args, **kwargs)
        if self._layout != layout:
            self._lay_out()
        return self


def _code_fingerprint(body: nn.Module) -> str:
    """Hash the layers' code and settings, which can change the features but not the weights."""
    kinds = dict.fromkeys(map(type, body.modules()))
    own = [source_of(kind) for kind in kinds if not kind.__module__.startswith("torch.")]
    settings = [storable(vars(layer)) | {"training": None} for layer in body.modules()]
    return fingerprint(own, repr(settings))


@torch.no_grad()
def _width(body: nn.Module, size: int) -> int:
    """Count a user's network's features by running it on two blank images."""
    modes = {layer: layer.training for layer in body.modules()}
    wanted = f"a backbone takes [batch, 3, {size}, {size}] to [batch, dim]"
    try:
        features = body.eval()(torch.zeros(2, 3, size, size))
    except Exception as error:
        raise InputError(
            f"{type(body).__name__} failed on images ({describe(error)}): {wanted}."
        ) from error
    finally:
        for layer, mode in modes.items():
            layer.training = mode
    if not isinstance(features, Tensor) or features.ndim != 2 or len(features) != 2:
        gave = list(features.shape) if isinstance(features, Tensor) else type(features).__name__
        raise InputError(f"{type(body).__name__} gave {gave} for 2 images: {wanted}.")
    return features.shape[1]

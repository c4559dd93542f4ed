"""The network that turns photos into features, from whatever `--backbone` names."""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from PIL import Image
from rich.filesize import decimal

from rnnp import pretrained
from rnnp.defaults import DINOV2_IMAGE_SIZE, require_image_size
from rnnp.episode import Tester
from rnnp.errors import InputError
from rnnp.estimator import FewShotClassifier
from rnnp.images.decoding import is_deep, read_span
from rnnp.images.tones import Scales, Span, common_scales
from rnnp.nets import siglip
from rnnp.nets.checkpoint import BEST, read_checkpoint
from rnnp.nets.network import Network, backbone_fingerprint, build_backbone
from rnnp.nets.timm_backbone import possible_files, timm_backbone
from rnnp.nets.views import NETWORKS, bytes_to_download
from rnnp.photos.embedding.cache import Cache, open_cache
from rnnp.photos.embedding.framing import Framing, WholeFrame, whole_frame
from rnnp.photos.embedding.inference import Inference, embed
from rnnp.photos.embedding.inputs import Photo
from rnnp.util.console import progress, say_once
from rnnp.util.fingerprint import fingerprint, stamp_files

CPU = torch.device("cpu")
HUB_NAME = r"[\w-]+/[\w.-]+(?<!\.ckpt)(?<!\.pth)(?<!\.pt)"  # OWNER/MODEL
FACTS_FORMAT = 2  # Raise it when the fields of `Encoder` change, since the cache holds them.


def checkpoint_named(backbone: str | Path) -> Path | None:
    """Return the file that `--backbone` means, or None for a built-in backbone or a timm model."""
    if backbone in NETWORKS:  # A folder with such a name must be given as `./best`.
        return None
    name, path = str(backbone), pretrained.locate(str(backbone))
    in_a_folder = len(path.parts) > 1 and ":" not in name  # A timm name may be hf-hub:owner/model.
    if path.exists() or in_a_folder or path.suffix in (".ckpt", ".pt", ".pth"):
        return path / BEST if path.is_dir() else path
    return None


def download_note(backbone: str | Path) -> str | None:
    """Return a note on the download that a built-in backbone needs, or None if it needs none."""
    if not (isinstance(backbone, str) and backbone in NETWORKS):
        return None
    if not (size := bytes_to_download(backbone)):
        return None
    note = f"The backbone {backbone} needs a download of {decimal(size)}, once."
    if backbone == "small":
        return note
    smaller = decimal(size) if (size := bytes_to_download("small")) else "none"
    return f"{note} --backbone small needs {smaller} and is quicker, but less accurate."


@dataclass(frozen=True)
class Encoder:
    """A backbone, and how it sees a photo. The network is loaded only when a photo needs it."""

    name: str
    framing: Framing
    # The fingerprint of each of the backbone's `parts`. The cache keeps their features apart, so
    # that `small` and `best` share theirs.
    parts: Sequence[str] = field(hash=False)
    views: Sequence[int] = field(hash=False)  # The features are blocks of these widths.
    reads_names: bool
    adapts: bool
    # The settings that build the backbone. If `pretrained`, its weights can be downloaded.
    config: dict[str, Any] = field(hash=False)
    probe: list[float] = field(repr=False, compare=False)  # The features of `_probe_picture`.
    load: Callable[[], Network] = field(repr=False, compare=False)
    # For photos of more than 8 bits: see `scaled_to`. With None, as in a model of format 1 or 2,
    # each photo has a scale of its own.
    scales: Scales | None = field(default_factory=dict, hash=False)

    @classmethod
    def of(cls, name: str, network: Network, framing: Framing) -> Self:
        backbone, settings = network.backbone, network.backbone.settings
        is_fetched = bool(settings.get("pretrained") and "config" not in settings)
        return cls(
            name,
            framing,
            _fingerprints(network),
            list(backbone.views),
            backbone.reads_names,
            adapts=network.adapter is not None,
            config=settings | {"pretrained": is_fetched},
            probe=embed(backbone, np.stack([framing.crop(_probe_picture())]), CPU)[0].tolist(),
            load=partial(_itself, network),
        )

    @classmethod
    def named(cls, backbone: str | Path, image_size: int | None = None) -> Self:
        """Make the encoder for a `--backbone`. If the cache knows it, its network loads later."""
        if image_size is not None:
            require_image_size("--image-size", image_size)
        path = checkpoint_named(backbone)
        if path and not path.exists() and re.fullmatch(HUB_NAME, str(backbone)):
            raise InputError(
                f"There is no checkpoint at {path}: give a checkpoint file or a training run's "
                f"folder, or for a timm model on huggingface.co, write hf-hub:{backbone}."
            )
        source = path.absolute() if path else str(backbone)
        key = _key(source, image_size)
        with open_cache() as known:
            if stored := known.get(key):
                facts = json.loads(stored)
                load = partial(_load_as_known, source, image_size, key, facts["parts"])
                return cls(**facts | {"framing": WholeFrame(**facts["framing"])}, load=load)
            if note := download_note(backbone):
                say_once(note)
            network = _load(source, image_size)
            name = Path(backbone).absolute().name if path else network.backbone.name
            encoder = cls.of(name, network, whole_frame(network.backbone))
            if path or network.backbone.has_known_files:
                facts = {key: value for key, value in vars(encoder).items() if key != "load"}
                # A download changes the key. A checkpoint keeps the key from before it was read,
                # because a running job may have replaced it since.
                key = key if path else _key(source, image_size)
                known.put(key, json.dumps(facts, default=asdict).encode())
            return encoder

    @classmethod
    def without_backbone(cls, views: Sequence[int]) -> Self:
        """Make a stand-in for whatever made a feature file's rows. It can embed no photo."""
        return cls(
            "features",
            WholeFrame(size=1, cell=1, interpolation="nearest", max_aspect=1),
            parts=[fingerprint([*views])],
            views=[*views],
            reads_names=False,
            adapts=False,
            config={},
            probe=[],
            load=_no_network,
        )

    @property
    def has_backbone(self) -> bool:
        return bool(self.config)

    @property
    def noun(self) -> str:
        """The word that messages use for one example."""
        return "photo" if self.has_backbone else "row"

    @cached_property
    def network(self) -> Network:
        """The backbone and its adapter, on the CPU, in 32 bits."""
        return self.load()

    @property
    def fingerprint(self) -> str:
        """A hash of the backbone's layers, weights and preprocessing."""
        return self.parts[0] if len(self.parts) == 1 else fingerprint(*self.parts)

    def descriptions(
        self, names: Iterable[str], words: Mapping[str, str] | None = None
    ) -> dict[str, np.ndarray] | None:
        """Return the features of each class's name, or None if the backbone can't read names.

        `words` stand in for the names that say little, as in `{"akiec": "actinic keratosis"}`.
        They compare with the last view. The text encoder loads only if the cache lacks a text.
        """
        if not self.reads_names:
            return None
        texts = {name: siglip.prompt(str(name), (words or {}).get(name)) for name in names}
        keys = {text: f"text/{fingerprint(self.parts[-1], text)}" for text in texts.values()}
        with open_cache() as cache:
            if new := [text for text, key in keys.items() if not cache.get(key)]:
                for text, features in zip(new, siglip.text_features(new).numpy(), strict=True):
                    cache.put(keys[text], features.tobytes())
            stored = {name: cache.get(keys[text]) or b"" for name, text in texts.items()}
        return {name: np.frombuffer(content, "f4").copy() for name, content in stored.items()}

    def scaled_to(self, photos: Iterable[Photo]) -> Self:
        """Return this encoder with one scale of tones for those photos that have over 8 bits.

        A scale that it has already is kept, since a model's examples were read with it.
        """
        if self.scales is None:
            return self
        with open_cache() as cache:
            bar = progress("Looking at the photos' depth", photos, unit="photo")
            found = common_scales(_remembered_span(photo, cache) for photo in bar)
        return self.with_scales(found | dict(self.scales))

    def with_scales(self, scales: Scales | None) -> Self:
        """Return a copy with these scales, which shares this encoder's network."""
        if scales == self.scales:
            return self
        copy = replace(self, scales=scales, load=partial(getattr, self, "network"))
        vars(copy)["_inferences"] = vars(self).setdefault("_inferences", {})
        return copy

    def shared_with(self, other: Self) -> Self | None:
        """Return an encoder that gives the features of both, or None if those don't compare."""
        ours, theirs = dict(self.scales or {}), dict(other.scales or {})
        is_same = self.fingerprint == other.fingerprint and self.framing == other.framing
        if not is_same or ours | theirs != theirs | ours:
            return None
        return self.with_scales(ours | theirs) if theirs else self

    def on(self, device: torch.device, dtype: torch.dtype, part: int = 0) -> Inference:
        """Return one of the backbone's `parts`, made ready for that device."""
        made = vars(self).setdefault("_inferences", {})
        if (key := (device, dtype, part)) not in made:
            made[key] = Inference(self.network.backbone.parts[part], device, dtype)
        return made[key]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_inferences"}

    def classifier(
        self,
        tester: str | Callable[..., Tester],
        descriptions: Mapping[str, np.ndarray] | None = None,
    ) -> FewShotClassifier:
        """Return an unfitted classifier for this network's features."""
        return FewShotClassifier(
            tester,
            adapter=self.network.adapter if self.adapts else None,
            backbone_fingerprint=self.fingerprint,
            views=self.views,
            descriptions=descriptions,
        )


def _remembered_span(photo: Photo, cache: Cache) -> Span | None:
    """Return the range of a deep photo's values. The cache keeps a file's until it changes."""
    if not isinstance(photo, Path):
        return None if isinstance(photo, np.ndarray) else read_span(photo)
    if not is_deep(photo):
        return None
    key = f"span/{stamp_files([photo.absolute()])}"
    values = json.loads(cache.remember(key, lambda: json.dumps(read_span(photo)).encode()))
    return Span(*values) if values else None


def _load(source: Path | str, image_size: int | None) -> Network:
    if source in NETWORKS:
        return Network(build_backbone({"family": source, "image_size": image_size})).eval()
    if isinstance(source, str):
        if image_size is None and "dinov2" in source:
            image_size = DINOV2_IMAGE_SIZE
        return Network(timm_backbone(source, image_size, any_aspect=True)).eval()
    checkpoint = read_checkpoint(source)
    config = checkpoint.backbone_settings | {"any_aspect": True}
    config["channels"] = config.get("channels") or "rgb"  # FEAT's own files don't say.
    if image_size is not None:
        config["image_size"] = image_size
    return checkpoint.network(build_backbone(config))


def _load_as_known(
    source: Path | str, image_size: int | None, key: str, expected: list[str]
) -> Network:
    """Load a network whose encoder came from the cache, and refuse one that has changed since."""
    network = _load(source, image_size)
    if _fingerprints(network) != expected:
        with open_cache() as known:
            known.put(key, b"")
        raise InputError(f"{source} has changed since this work began: start it again.")
    return network


def _fingerprints(network: Network) -> list[str]:
    return [backbone_fingerprint(part) for part in network.backbone.parts]


def _key(source: Path | str, image_size: int | None) -> str:
    """Return the cache's key for an encoder. It changes with all that `_load` depends on."""
    files = possible_files(source) if isinstance(source, str) else [source]
    code = [*map(version, ("rnnp", "timm", "torch")), torch.backends.cpu.get_cpu_capability()]
    stamp = stamp_files(sorted(file.absolute() for file in files if file.is_file()))
    return f"encoder/{fingerprint(str(source), image_size, stamp, code, FACTS_FORMAT)}"


def _no_network() -> Network:
    raise InputError(
        "The model was fitted on a feature file, so it has no backbone to read photos with: "
        "give it an .npz file of features that were made in the same way."
    )


def _itself(network: Network) -> Network:
    return network


def _probe_picture() -> Image.Image:
    """Draw the picture by whose features a model recognises its backbone. Never change it."""
    y, x = np.indices((96, 128))
    return Image.fromarray(np.stack([x * y // 8, 3 * x + 5 * y, 4 * (x ^ y)], -1).astype(np.uint8))

"""Turning photos into features and previews, which the cache keeps."""

import hashlib
import io
import json
import math
import time
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, dataclass
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image

from rnnp.errors import InputError
from rnnp.images.decoding import TAKEN, UnreadablePhotoError, is_deep
from rnnp.images.tones import strips
from rnnp.nets.views import DINOV2
from rnnp.photos.embedding import inputs
from rnnp.photos.embedding.cache import Cache, open_cache
from rnnp.photos.embedding.encoder import Encoder
from rnnp.photos.embedding.framing import LEAST_SIDE, least_side
from rnnp.photos.embedding.inference import Inference
from rnnp.photos.embedding.inputs import Photo, Photos, Settled
from rnnp.photos.embedding.workers import MAX_WORKERS, workers
from rnnp.photos.thumbnails import Thumbnail, squashed
from rnnp.util.console import progress, say_once
from rnnp.util.devices import announce, choose_device, quickest_dtype
from rnnp.util.fingerprint import fingerprint, stamp_files

LARGEST_BATCH = 16
CPU_BATCH, GPU_BATCH = 4, 16  # In photos of 224 x 224 pixels. A larger batch is no quicker.
# The share of each backbone's time that `small` takes, on a CPU.
SMALLS_SHARE = {"best": "a third", "siglip2": "two fifths"}
PREVIEW_SIZE = 256
PATIENCE = 60  # If half of the photos take more seconds than this, `small` is suggested.


@dataclass(frozen=True)
class Embedded:
    """A photo's features. The other fields may be empty unless previews were asked for."""

    features: np.ndarray  # [dim]
    preview: bytes  # A small WebP, without the photo's metadata.
    pixels: bytes  # A hash of the pixels, which copies with other metadata share.
    taken: float | None = None  # The capture time in seconds, if the EXIF data has one.
    squashed: bytes = b""  # The pixels of its `thumbnail`, if the cache has them.

    @cached_property
    def thumbnail(self) -> Thumbnail:
        return Thumbnail(self.preview, self.squashed)


Outcome = Embedded | str
"""A photo's features, or the reason why it is unreadable."""


def embed_photos(
    photos: Photos,
    *,
    backbone: str | Path | Encoder = DINOV2,
    image_size: int | None = None,
    device: str = "auto",
) -> np.ndarray:
    """Return the photos' features, [photos, dim] float32. An unreadable photo is an error.

    The photos of one call that have more than 8 bits share one scale of tones. A model's encoder
    brings its own.

    Args:
        photos: One or many paths, files' bytes, PIL images or arrays. An array is uint8:
            [height, width, 3] in RGB order, [height, width, 4] or [height, width].
        backbone: As for `audit_photos`, or a fitted model's `encoder`. The default is
            DINOv2-small's class token. `small` and `best` give several views side by side.
        image_size: As for `audit_photos`.
        device: As for `audit_photos`.
    """
    given = inputs.as_photos(photos)
    if not isinstance(backbone, Encoder):
        backbone = _kept_loaded(Encoder.named(backbone, image_size)).scaled_to(given)
    elif image_size is not None:
        raise InputError("A model's encoder has its own image size: leave out image_size.")
    features = np.empty((len(given), len(backbone.probe)), np.float32)
    for row, outcome in enumerate(embed_files(given, backbone, device=device)):
        if isinstance(outcome, str):
            name = path if isinstance(path := given[row], Path) else f"The photo at index {row}"
            raise InputError(f"{name} is unreadable ({outcome}): replace it, or leave it out.")
        features[row] = outcome.features
    return features


@lru_cache(maxsize=1)
def _kept_loaded(encoder: Encoder) -> Encoder:
    """Return the last call's encoder if it is equal, so that a loop loads its network once."""
    return encoder


def embed_files(
    photos: Sequence[Photo], encoder: Encoder, *, previews: bool = False, device: str = "auto"
) -> Iterator[Outcome]:
    """Yield each photo's features, or the reason why it is unreadable, in order."""
    chosen = choose_device(device)
    announce(chosen)
    batch = _batch_size(len(photos), encoder.framing.size, chosen)
    starts = range(0, len(photos), batch)
    with (
        open_cache() as cache,
        workers(len(starts)) as pool,
        progress("Reading photos", total=len(photos), unit="photo") as bar,
    ):
        embedder = _Embedder(encoder, chosen, quickest_dtype(chosen), previews, cache)
        begun: deque[_Batch] = deque()
        deadline = time.monotonic() + PATIENCE
        for start in starts:
            begun.append(embedder.begin(photos[start : start + batch], pool))
            while len(begun) > (0 if start == starts[-1] else 2 * MAX_WORKERS):
                outcomes = embedder.finish(begun.popleft())
                bar.update(len(outcomes))
                yield from outcomes
            if 2 * start < len(photos) and time.monotonic() > deadline:
                _suggest_small(encoder.name)


def _batch_size(photos: int, image_size: int, device: torch.device) -> int:
    """Choose a batch size: smaller for larger images, and so that every worker gets photos."""
    fitting = (CPU_BATCH if device.type == "cpu" else GPU_BATCH) * 224**2 // image_size**2
    share = math.ceil(photos / min(torch.get_num_threads(), MAX_WORKERS))
    return max(min(fitting, share, LARGEST_BATCH), 1)


def _suggest_small(backbone: str) -> None:
    if share := SMALLS_SHARE.get(backbone):
        say_once(
            f"A model with --backbone small takes about {share} as long, but is less accurate."
        )


class _Job(NamedTuple):
    """What the cache lacks of a photo."""

    photo: Settled
    networks: dict[str, Inference]  # The parts that have yet to embed it, by their `_kinds`.
    preview: bool


_Done = tuple[dict[str, bytes], dict[str, str]]
"""New entries for the cache, and what is wrong with each unreadable photo, by its digest."""


class _Batch(NamedTuple):
    digests: list[str | Exception]
    work: Future[_Done] | None


@dataclass(frozen=True)
class _Embedder:
    """The two steps of a batch: `begin` gives a worker what the cache lacks, and `finish` waits.

    Only `_work` runs in the worker, and it never uses the cache.
    """

    encoder: Encoder
    device: torch.device
    dtype: torch.dtype
    previews: bool
    cache: Cache

    def begin(self, photos: Sequence[Photo], pool: ThreadPoolExecutor) -> _Batch:
        digests: list[str | Exception] = []
        jobs = {}
        for given in photos:
            try:
                photo = inputs.settled(given, self.encoder.scales)
                digests.append(digest := self._digest(photo))
            except (OSError, UnreadablePhotoError) as error:
                digests.append(error)
                continue
            lacking = [kind for kind in self._kinds if not self.cache.get(f"{kind}/{digest}")]
            lacks_preview = self.previews and not self.cache.get(f"thumbnail/{digest}")
            if lacking or lacks_preview:
                jobs[digest] = _Job(photo, {k: self._inference(k) for k in lacking}, lacks_preview)
        return _Batch(digests, pool.submit(self._work, jobs) if jobs else None)

    def finish(self, batch: _Batch) -> list[Outcome]:
        entries, problems = batch.work.result() if batch.work else ({}, {})
        for key, value in entries.items():
            # Keep the features already cached: a copy in another batch may round differently.
            self.cache.put(key, self.cache.get(key) or value)
        self.cache.save()
        return [
            problems.get(digest) or self._recall(digest)
            if isinstance(digest, str)
            else getattr(digest, "strerror", None) or str(digest)
            for digest in batch.digests
        ]

    @cached_property
    def _kinds(self) -> list[str]:
        """For each part of the backbone, how the keys of its features begin in the cache."""
        framing = asdict(self.encoder.framing)
        return [f"{fingerprint(part, framing)}/{self.dtype}" for part in self.encoder.parts]

    def _inference(self, kind: str) -> Inference:
        """Return that part in `dtype`, or in 32 bits if rounding would change its features."""
        part = self._kinds.index(kind)
        quick = self.encoder.on(self.device, self.dtype, part)
        if self.dtype == torch.float32:
            return quick
        key = f"{kind}/faithful on {self.device.type}"
        check = partial(quick.is_faithful, self.encoder.framing)
        if json.loads(self.cache.remember(key, lambda: json.dumps(check()).encode())):
            return quick
        name = self.encoder.network.backbone.parts[part].name
        say_once(f"{name} runs in 32 bits, since fewer would change its features.")
        return self.encoder.on(self.device, torch.float32, part)

    def _digest(self, photo: Settled) -> str:
        """Return the photo's key in the cache: a hash of it, and of its tones' scale if deep."""
        if isinstance(photo, Path):  # A file is read again only if it has changed.
            key = f"digest/{stamp_files([photo.absolute()])}"
            digest = self.cache.remember(key, lambda: inputs.digest_of(photo).encode()).decode()
        else:
            digest = inputs.digest_of(photo)
        scales = self.encoder.scales
        is_scaled = scales and not isinstance(photo, np.ndarray) and is_deep(photo)
        return f"{digest}/{fingerprint(scales)}" if is_scaled else digest

    def _recall(self, digest: str) -> Embedded:
        *parts, preview, pixels, taken, thumbnail = (
            self.cache.get(f"{kind}/{digest}") or b""
            for kind in (*self._kinds, "preview", "pixels", "taken", "thumbnail")
        )
        features = np.frombuffer(b"".join(parts), "f4")
        return Embedded(features, preview, pixels, json.loads(taken or "null"), thumbnail)

    def _work(self, jobs: dict[str, _Job]) -> _Done:
        entries, problems = {}, {}
        # Each shape is a batch, because padding would make a photo's features depend on others.
        batches: dict[tuple[Inference, tuple], dict[str, np.ndarray]] = defaultdict(dict)
        for digest, job in jobs.items():
            try:
                with inputs.room_to_decode(job.photo, least_side(self.encoder.framing)):
                    crop, notes = self._read(job)
            except MemoryError as error:
                name = job.photo if isinstance(job.photo, Path) else "a photo"
                raise InputError(
                    f"There is too little memory to read {name}: save it at a smaller size."
                ) from error
            except UnreadablePhotoError as error:
                problems[digest] = str(error)
                continue
            entries.update({f"{kind}/{digest}": value for kind, value in notes.items()})
            for kind, network in job.networks.items():
                batches[network, crop.shape][f"{kind}/{digest}"] = crop
        for (network, _), crops in batches.items():
            rows = network(np.stack([*crops.values()]))
            entries.update({key: row.tobytes() for key, row in zip(crops, rows, strict=True)})
        return entries, problems

    def _read(self, job: _Job) -> tuple[np.ndarray, dict[str, bytes]]:
        """Decode a photo. Return the network's input, and what else the cache should keep."""
        at_least, scales = least_side(self.encoder.framing), self.encoder.scales
        photo = inputs.decode(job.photo, at_least, scales)
        crop = self.encoder.framing.crop(photo)
        if not job.preview:
            return crop, {}
        # A JPEG's pixels depend on `at_least`. Decode again, so that all backbones give one hash.
        if at_least != LEAST_SIDE and photo.format not in ("HEIF", "PNG", "TIFF"):
            del photo
            photo = inputs.decode(job.photo, LEAST_SIDE, scales)
        notes = {"pixels": _pixels_hash(photo), "taken": json.dumps(photo.info.get(TAKEN)).encode()}
        preview = _preview(photo)
        return crop, notes | {"preview": preview, "thumbnail": squashed(preview)}


def _pixels_hash(photo: Image.Image) -> bytes:
    running = hashlib.sha256()
    for strip in strips(photo):
        running.update(strip.tobytes())
    return running.digest()[:16]


def _preview(photo: Image.Image) -> bytes:
    photo.thumbnail((PREVIEW_SIZE, PREVIEW_SIZE))
    file = io.BytesIO()
    photo.save(file, "WEBP", quality=70, method=2, exif=b"", xmp=b"", icc_profile=b"")
    return file.getvalue()

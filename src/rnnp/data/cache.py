"""Features cached under the fingerprints of everything that they depend on."""

import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from rnnp.data.features import Features
from rnnp.data.store import ImageStore
from rnnp.errors import InputError
from rnnp.labels.feature_file import LARGEST_VALUE
from rnnp.nets.backbone import Backbone
from rnnp.nets.network import backbone_fingerprint
from rnnp.util.files import atomic_write, build_once, cache_folder, write_bytes
from rnnp.util.fingerprint import fingerprint

VERSION = 1  # Part of the cache key: raise it when a backbone's computation changes.
CHECKSUM = ".crc32"


def cached_features(
    store: ImageStore,
    rows: np.ndarray,
    backbone: Backbone,
    precision: str,
    embed: Callable[[Path], None],
) -> Features:
    """Return these rows' features. On a cache miss, `embed(path)` must call `save_values`."""
    key = fingerprint(VERSION, backbone_fingerprint(backbone), store.fingerprint, rows, precision)
    if backbone.code_fingerprint:
        key = fingerprint(key, backbone.code_fingerprint)
    path = cache_folder() / "features" / f"{key}.npy"
    build_once(path, lambda: embed(path), lambda: _is_whole(path, (len(rows), backbone.dim)))
    values = torch.from_numpy(np.load(path, allow_pickle=False))
    return Features(values, store.labels[rows], store.classes, store.fingerprint)


def save_values(path: Path, values: np.ndarray) -> None:
    if not (np.abs(values) < LARGEST_VALUE).all():
        raise InputError(
            "The backbone gave NaN, infinite or huge features: "
            "use trainer.precision=32-true, or another checkpoint."
        )
    write_bytes(path.with_suffix(CHECKSUM), _checksum(values))
    with atomic_write(path) as file:
        np.save(file, values)


def _is_whole(path: Path, shape: tuple[int, int]) -> bool:
    try:
        values = np.load(path, mmap_mode="r", allow_pickle=False)
    except Exception:  # A damaged header can raise nearly anything.
        return False
    if (checksum := path.with_suffix(CHECKSUM)).exists():
        return values.shape == shape and checksum.read_bytes() == _checksum(values)
    # Early releases wrote no checksum. In their files, a lost block shows as rows of zeros.
    return values.shape == shape and bool(values.any(1).all())


def _checksum(values: np.ndarray) -> bytes:
    return b"%08x\n" % zlib.crc32(np.ascontiguousarray(values).data)

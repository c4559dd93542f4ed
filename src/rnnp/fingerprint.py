"""Short hashes that identify weights, data and settings."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np


class Fingerprint:
    """A running hash of arrays and plain values."""

    def __init__(self) -> None:
        self._hash = hashlib.sha256()

    def add(self, value: Any) -> None:
        if isinstance(value, np.ndarray):
            self._hash.update(f"{value.dtype}{value.shape}".encode())
            self._hash.update(np.ascontiguousarray(value).data)
        else:
            self._hash.update(json.dumps(value, sort_keys=True).encode())

    def __str__(self) -> str:
        return self._hash.hexdigest()[:16]


def fingerprint(*values: Any) -> str:
    running = Fingerprint()
    for value in values:
        running.add(value)
    return str(running)


def stamp_files(paths: Iterable[Path]) -> str:
    """A hash that changes when any of the files does, without reading them.

    It includes the change time, which tools that preserve the modification time cannot set.
    """
    running = hashlib.sha256()
    for path in paths:
        stat = path.stat()
        running.update(
            ascii((str(path), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)).encode()
        )
    return running.hexdigest()[:16]

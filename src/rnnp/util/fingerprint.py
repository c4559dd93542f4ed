"""Short hashes that identify weights, data and settings."""

import hashlib
import inspect
import json
import marshal
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np


def fingerprint(*values: Any) -> str:
    """Hash arrays and plain values."""
    return fingerprint_all(values)


def fingerprint_all(values: Iterable[Any]) -> str:
    """Hash values as `fingerprint` does, but one by one, so they need not all fit in memory."""
    running = hashlib.sha256()
    for value in values:
        if isinstance(value, np.ndarray):
            running.update(f"{value.dtype}{value.shape}".encode())
            running.update(np.ascontiguousarray(value).data)
        else:
            running.update(json.dumps(value, sort_keys=True).encode())
    return running.hexdigest()[:16]


def source_of(code: Any) -> str:
    """Hash the file that defines a class or function. In a notebook, hash its bytecode."""
    try:
        return fingerprint(Path(inspect.getfile(code)).read_text(errors="replace"))
    except (OSError, TypeError):
        functions = vars(code).values() if inspect.isclass(code) else [code]
        compiled = [each.__code__ for each in functions if inspect.isfunction(each)]
        return fingerprint(marshal.dumps(compiled, 2).hex())


def stamp_files(paths: Iterable[Path]) -> str:
    """Return a hash that changes when any of the files does, without reading them.

    It includes the change time, which tools that preserve the modification time cannot set.
    """
    running = hashlib.sha256()
    for path in paths:
        stat = path.stat()
        running.update(
            ascii((str(path), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)).encode()
        )
    return running.hexdigest()[:16]

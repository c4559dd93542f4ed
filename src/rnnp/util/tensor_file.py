"""Writing a safetensors file straight from memory. The library's `save` copies it all twice."""

import json
from collections.abc import Mapping
from typing import IO, Any

import numpy as np


def write_tensors(
    file: IO[bytes], arrays: Mapping[str, np.ndarray], metadata: Mapping[str, str]
) -> None:
    """Write the header's length, the header, and then each array's bytes."""
    # With the widest types first, every array starts at a multiple of its type's size.
    names = sorted(arrays, key=lambda name: (-arrays[name].itemsize, name))
    header: dict[str, Any] = {"__metadata__": dict(metadata)}
    start = 0
    for name in names:
        array = arrays[name]
        kind = array.dtype.kind.upper()
        header[name] = {
            "dtype": "BOOL" if kind == "B" else f"{kind}{8 * array.itemsize}",
            "shape": array.shape,
            "data_offsets": [start, start := start + array.nbytes],
        }
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    file.write(len(text).to_bytes(8, "little") + text)
    for name in names:
        file.write(np.ascontiguousarray(arrays[name]).data)

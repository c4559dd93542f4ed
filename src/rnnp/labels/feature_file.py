"""Reading a feature file: an `.npz` file with a row of `features` for each example.

Both halves of the package read it here. Nothing in the file is ever executed.
"""

import zipfile
import zlib
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np

from rnnp.errors import InputError
from rnnp.util.files import require_format

FORMAT = 1
FEWEST_EMBEDDED = 8  # Rows narrower than this are plain measurements, and may all be zero.
LARGEST_VALUE = 1e15  # The square of a sum of such values still fits in float32.

Arrays = Mapping[str, np.ndarray]


def is_feature_file(path: Path) -> bool:
    """Whether the file is an .npz. An .npy counts too, so that `read_arrays` can explain it."""
    return path.suffix.lower() in (".npz", ".npy") and path.is_file()


def read_arrays(path: Path, needed: Collection[str], optional: Collection[str] = ()) -> Arrays:
    """Read the arrays with these names. Any other is left alone, whatever it holds."""
    remedy = "save it with numpy.savez(path, features=..., labels=...)"
    try:
        with np.load(path, allow_pickle=False) as archive:
            names, wanted = [*archive], {"format", *needed, *optional}
            if "features" not in names and "data" in names and {"shape", "indptr"} & {*names}:
                raise InputError(
                    f"{path} holds a sparse matrix: save it with numpy.savez(path, features="
                    "matrix.toarray(), labels=...). If it is too wide, use TruncatedSVD first."
                )
            arrays = {name: _plain(archive, name, path) for name in names if name in wanted}
        version = int(arrays.get("format", FORMAT))
    except InputError:
        raise
    except (EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is damaged or cut short: copy it or save it again.") from error
    except (ValueError, TypeError, OSError) as error:
        raise InputError(f"{path} is not an .npz file of plain arrays: {remedy}.") from error
    require_format(path, version, FORMAT)
    if not arrays.keys() >= {*needed}:
        raise InputError(f"{path} holds {', '.join(names) or 'nothing'}: {remedy}.")
    return arrays


def _plain(archive: Arrays, name: str, path: Path) -> np.ndarray:
    try:
        return np.asarray(archive[name])
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
        remedy = (
            "save numpy.stack(features) in its place, or features.toarray() if it is sparse"
            if name == "features"
            else f'put "" for each missing value, and save numpy.array({name}, dtype=str)'
        )
        raise InputError(
            f"`{name}` in {path} must hold numbers or strings, not Python objects, since loading "
            f"those can run code: {remedy}."
        ) from error


def checked_values(origin: str, values: np.ndarray) -> np.ndarray:
    """Check `features`, and return it as float32, [rows, dim]. Messages call its file `origin`."""
    if values.ndim != 2 or not values.size or values.dtype.kind not in "fiub":
        raise InputError(
            f"`features` in {origin} is {values.dtype} of shape {values.shape}: "
            "save numbers of shape (examples, dimensions)."
        )
    with np.errstate(over="ignore"):
        values = np.ascontiguousarray(values, np.float32)
    bad_rows = np.flatnonzero(~(np.maximum(values.max(1), -values.min(1)) < LARGEST_VALUE))
    if len(bad_rows):
        raise InputError(
            f"`features` in {origin} has NaN, infinite or huge values in {len(bad_rows)} rows, "
            f"first in row {bad_rows[0]}: remove those rows or compute them again."
        )
    return values


def are_blank(features: np.ndarray) -> np.ndarray:
    """Mark the rows that are all zeros, which embedding tools write for an input that failed."""
    return ~features.any(-1) & (features.shape[-1] >= FEWEST_EMBEDDED)


def without_blanks(name: str, rows: np.ndarray) -> np.ndarray:
    """Refuse rows of zeros, which say nothing, but would get a verdict like any other."""
    if len(blanks := np.flatnonzero(are_blank(rows))):
        raise InputError(
            f"{name} has only zeros in {len(blanks)} of its rows, the first being row {blanks[0]}. "
            "Embedding tools write that for an input that failed: leave those out, or embed again."
        )
    return rows


def checked_column(origin: str, arrays: Arrays, name: str, each: str = "class") -> np.ndarray:
    """Return the array `name` as [rows], if it has one value, called `each`, for every row."""
    column, rows = arrays[name], len(arrays["features"])
    if column.shape not in ((rows,), (rows, 1)):
        raise InputError(
            f"`{name}` in {origin} has shape {column.shape}: "
            f"give one {each} for each of the {rows} rows of `features`."
        )
    return column.ravel()

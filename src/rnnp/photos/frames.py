"""Taking DataFrames and data sets as sources, and giving results as DataFrames.

What is given in memory is written to the cache as a table and photos. From there on it is read as
any other table is, and each photo has a path by which pages and tables can name it.
"""

import io
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from rnnp.errors import InputError
from rnnp.images.decoding import FORMATS, unread_file
from rnnp.labels.feature_file import is_feature_file
from rnnp.labels.table import TableLayout, write_table
from rnnp.photos.embedding.inputs import as_photo, digest_of, photo_column, rows_of
from rnnp.util.arguments import StrPath, as_paths
from rnnp.util.files import cache_folder, write_bytes
from rnnp.util.fingerprint import fingerprint

Sources = StrPath | Iterable[Any]
"""A path, a DataFrame, a data set of rows or of (photo, label) pairs, or a list of any of those."""

Row = dict[Any, Any]


def as_sources(given: Sources, layout: TableLayout) -> list[Path]:
    """Return the path of each source. Rows in memory are written as a table first."""
    parts = [*_parts(given, layout)]
    # A row's path is made absolute, unless it starts from --root or is a feature file's id.
    stay = layout.root or any(isinstance(part, Path) and is_feature_file(part) for part in parts)
    return as_paths(p if isinstance(p, Path) else _as_table(p, bool(stay)) for p in parts)


def as_frame(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Any:
    """Return a table as a pandas DataFrame. An empty cell among numbers becomes NaN."""
    try:
        import pandas
    except ImportError as error:
        raise InputError("to_frame needs pandas: run pip install pandas.") from error
    frame = pandas.DataFrame(rows, columns=[*header])
    for name in frame.filter(regex="^(confidence|familiarity|label_quality|group)"):
        frame[name] = pandas.to_numeric(frame[name])
    return frame


def _parts(given: Any, layout: TableLayout) -> Iterator[Path | list[Row]]:
    """Yield the paths, and each run of rows as a list."""
    if isinstance(given, str | os.PathLike):
        yield Path(given)
        return
    if not isinstance(items := rows_of(given), Iterable) or isinstance(given, bytes | Mapping):
        raise InputError(
            f"A {type(given).__name__} is not a source of labels: give a path, a DataFrame with "
            "the columns path and label, or pairs of a photo and its label."
        )
    # A Hugging Face data set holds a label's number, and keeps the names apart.
    kinds = features if isinstance(features := getattr(given, "features", None), Mapping) else {}
    names = {key: dict(enumerate(k.names)) for key, k in kinds.items() if hasattr(k, "names")}
    for are_rows, run in groupby(items, _is_row):
        if are_rows:
            yield [_plain_row(number, row, names, layout) for number, row in enumerate(run)]
        else:
            yield from chain.from_iterable(_parts(item, layout) for item in run)


def _is_row(item: object) -> bool:
    """Tell whether the item is a mapping or a (photo, label) pair, and not a pair of rows."""
    is_pair = isinstance(item, tuple | list) and len(item) == 2 and not _is_row(item[0])
    return is_pair or isinstance(item, Mapping)


def _plain_row(number: int, given: Any, names: Mapping[Any, Row], layout: TableLayout) -> Row:
    """Return a row as its photo's path, and then its cells of text and numbers."""
    row = given if isinstance(given, Mapping) else dict(zip(("path", "label"), given, strict=True))
    cells = {
        key: cell.item() if getattr(cell, "ndim", 1) == 0 else cell for key, cell in row.items()
    }
    photo = cells.pop(key := photo_column(row, layout.path_column))
    plain = {
        name: names.get(name, {}).get(cell, cell)
        for name, cell in cells.items()
        if isinstance(cell, str | int | float) and cell == cell  # NaN is an empty cell.
    }
    is_name = isinstance(photo, str | int | float | os.PathLike)
    path = str(photo) if is_name else str(_as_file(number, photo))
    return {"path" if key == "img" and not layout.path_column else key: path} | plain


def _as_file(number: int, given: object) -> Path:
    """Keep a photo in the cache without loss, under a name that starts with its row's number."""
    photo = as_photo(given)
    if isinstance(photo, Path):
        return photo
    if not isinstance(photo, bytes):
        image = Image.fromarray(photo) if isinstance(photo, np.ndarray) else photo
        photo = unread_file(image) or _encoded(image)
    suffix = "jpg"  # A damaged photo is kept too, and is listed as unreadable later.
    with (
        suppress(OSError, Image.DecompressionBombError),
        Image.open(io.BytesIO(photo), formats=FORMATS) as image,
    ):
        suffix = str(image.format).lower().replace("mpo", "jpg")
    path = cache_folder() / "given" / f"{number}-{digest_of(photo)}.{suffix}"
    if not path.exists():
        write_bytes(path, photo)
    return path


def _encoded(image: Image.Image) -> bytes:
    kind = "PNG" if image.mode in ("RGB", "RGBA", "L", "LA", "P", "1") else "TIFF"
    image.save(file := io.BytesIO(), kind, exif=image.getexif(), compress_level=1)
    return file.getvalue()


def _as_table(rows: list[Row], paths_stay: bool) -> Path:
    """Write the rows to the cache as a CSV file, and return its path."""
    header = [*dict.fromkeys(chain.from_iterable(rows))]
    lines = [[row.get(name, "") for name in header] for row in rows]
    for line in () if paths_stay else lines:
        line[0] = str(Path(line[0]).expanduser().absolute())
    path = cache_folder() / "given" / f"rows-{fingerprint([*map(str, header)], lines)}.csv"
    write_table(path, header, lines)
    return path

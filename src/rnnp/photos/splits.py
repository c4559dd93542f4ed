"""Telling a folder of splits from a folder of classes, whatever their names.

`first/owl`, `second/owl`, `first/wren` and `second/wren` are laid out just as `owl/2023`,
`owl/2024`, `wren/2023` and `wren/2024` are. Only the photos show which level names the classes.
"""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from sklearn.preprocessing import normalize

from rnnp.errors import InputError, some
from rnnp.labels.names import is_split_name
from rnnp.labels.sources import Records, with_classes
from rnnp.photos.embedding.embed import embed_files
from rnnp.photos.embedding.encoder import Encoder

SAMPLE = 120  # How many photos are embedded to decide.
MARGIN = 0.02  # By how much, in mean cosine, the photos must favour the outer folders as classes.


def refuse_splits(folder: Path, records: Records, encoder: Encoder, device: str) -> None:
    """Refuse folders that hold the same subfolders, unless their photos follow the outer ones."""
    root, photos = folder.resolve(), with_classes(records)
    levels = {photo.path: photo.path.relative_to(root).parts[:-1] for photo in photos}
    places = {path: (parts[0], parts[-1]) for path, parts in levels.items() if len(parts) > 1}
    _refuse_a_lone_split(folder, {*places.values()}, {photo.label for photo in photos})
    uses = Counter(inner for _, inner in set(places.values()))
    repeated = {inner for inner, count in uses.items() if count > 1}
    places = {path: place for path, place in places.items() if place[1] in repeated}
    if len(repeated) < 2 or 2 * len(places) <= len(photos) or all(map(is_split_name, repeated)):
        return

    sample = [*places][:: len(places) // SAMPLE + 1]
    outcomes = zip(sample, embed_files(sample, encoder, previews=True, device=device), strict=True)
    readable = {path: found.features for path, found in outcomes if not isinstance(found, str)}
    if not (readable and _follow_the_outer([*readable.values()], [*map(places.get, readable)])):
        outer = {outer for outer, _ in places.values()}
        raise InputError(
            f"{folder} holds splits ({some(outer)}), not classes: each has the folders "
            f"{some(repeated)}. Give one of them, or several to pool them. If they are classes "
            "after all, list their photos in a CSV file."
        )


def _refuse_a_lone_split(folder: Path, places: set[tuple[str, str]], classes: set[str]) -> None:
    """Refuse a layout such as `train/owl` and `train/wren` beside a folder to predict."""
    outers = {outer for outer, _ in places}
    if len(outers) == 1 < len(places) and len(classes) <= 3 and is_split_name(name := min(outers)):
        raise InputError(
            f"{folder} holds splits ({some(classes)}), not classes: give {folder / name}. "
            "If they are classes after all, list their photos in a CSV file."
        )


def _follow_the_outer(features: Sequence[np.ndarray], places: Sequence[object]) -> bool:
    """Tell whether the outer folders hold photos that are more alike than the inner ones do."""
    points = normalize(features)
    points = normalize(points - points.mean(0))
    cosines = points @ points.T
    outer, inner = (names[:, None] == names for names in np.array(places).T)
    by_outer, by_inner = cosines[outer & ~inner], cosines[inner & ~outer]
    return bool(by_outer.size and by_inner.size and by_outer.mean() > by_inner.mean() + MARGIN)

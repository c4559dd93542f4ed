"""The image data sets, by the names that `conf/data` gives them."""

import csv
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rnnp.data.source import files_source
from rnnp.data.store import ImageStore, open_store
from rnnp.nets.backbone import Geometry


def open_images(config: Mapping[str, Any], split: str, geometry: Geometry) -> ImageStore:
    root = Path(config["path"])
    rows = sorted(
        csv.DictReader((root / "split" / f"{split}.csv").open()), key=lambda r: r["filename"]
    )
    source = files_source(
        [root / "images" / r["filename"] for r in rows], [r["label"] for r in rows]
    )
    return open_store(source, geometry)

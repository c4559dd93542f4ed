"""The image data sets, by the names that `conf/data` gives them."""

import csv
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rnnp.data import glyphs
from rnnp.data.source import files_source
from rnnp.data.store import ImageStore, open_store
from rnnp.errors import InputError
from rnnp.nets.backbone import Geometry

Config = Mapping[str, Any]


def open_images(config: Config, split: str, geometry: Geometry) -> ImageStore:
    check_images(config)
    if config["name"] == "glyphs":
        return open_store(glyphs.glyphs_source(split), geometry)
    root = Path(config["path"])
    rows = sorted(
        csv.DictReader((root / "split" / f"{split}.csv").open()), key=lambda r: r["filename"]
    )
    source = files_source(
        [root / "images" / r["filename"] for r in rows], [r["label"] for r in rows]
    )
    return open_store(source, geometry)


def has_images(config: Config) -> bool:
    return config["name"] == "glyphs" or bool(config["path"] or config.get("download"))


def check_images(config: Config) -> None:
    if not has_images(config):
        raise InputError("Give data.path=FOLDER, or data.download=true.")


def default_image_size(config: Config) -> int:
    return glyphs.SIZE if config["name"] == "glyphs" else 84


def data_notes(config: Config, store: ImageStore, split: str) -> list[str]:
    if config["name"] == "glyphs":
        return [
            "glyphs is a demonstration. For real images, add data=mini_imagenet data.path=FOLDER."
        ]
    return []

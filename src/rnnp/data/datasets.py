"""The image data sets, by the names that `conf/data` gives them."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from rnnp.data.sources import glyphs
from rnnp.data.sources.benchmark import BENCHMARKS
from rnnp.data.sources.benchmark_copy import BenchmarkCopy
from rnnp.data.sources.own_folder import OwnFolder
from rnnp.data.sources.packed import UNNAMED
from rnnp.data.sources.source import SPLITS, Found
from rnnp.data.store import ImageStore, open_store
from rnnp.errors import InputError, require_choice
from rnnp.nets.backbone import Geometry

Config = Mapping[str, Any]


def open_images(config: Config, split: str, geometry: Geometry) -> ImageStore:
    """The split's store, which the first call downloads if asked to, and builds."""
    require_choice("split", split, SPLITS)
    return open_store(_data_set(config).locate(split).source(), geometry)


def has_images(config: Config) -> bool:
    """False for a benchmark with no path, no download and no earlier download."""
    data = _data_set(config)
    return not isinstance(data, BenchmarkCopy) or data.is_supplied()


def check_images(config: Config) -> None:
    """Refuse a bad config or path, without decoding or downloading anything."""
    _data_set(config).check()


def default_image_size(config: Config) -> int:
    return glyphs.SIZE if config["name"] == "glyphs" else Geometry().size


def data_notes(config: Config, store: ImageStore, split: str) -> list[str]:
    """What a result on `store` should say about its data."""
    notes = list(_data_set(config).locate(split).notes)
    if config["name"] in BENCHMARKS and store.classes[0].startswith(UNNAMED):
        notes.append("This copy gives no class ids, so only its counts were checked.")
    return notes


@dataclass(frozen=True)
class Glyphs:
    name: str

    def check(self) -> None:
        pass

    def locate(self, split: str) -> Found:
        note = (
            "glyphs is a generated demonstration. To train on mini-ImageNet, add "
            "data=mini_imagenet, with data.path=FOLDER or data.download=true."
        )
        return Found(lambda: glyphs.glyphs_source(split), [note])


def _data_set(config: Config) -> Glyphs | BenchmarkCopy | OwnFolder:
    kinds: dict[str, Any] = dict.fromkeys(BENCHMARKS, BenchmarkCopy)
    kinds |= {"folder": OwnFolder, "glyphs": Glyphs}
    require_choice("data", config["name"], kinds)
    kind = kinds[config["name"]]
    for key in config.keys() - {field.name for field in fields(kind)}:
        if config[key] is not None:
            raise InputError(f"data={config['name']} has no setting data.{key}: leave it out.")
    return kind(**{key: value for key, value in config.items() if value is not None})

"""What `rnnp label` was given: its sources read, and its backbone and tester loaded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from rnnp.labels.record import Record
from rnnp.labels.sources import Records, find_unlabelled, require_few_enough
from rnnp.labels.table import TableLayout
from rnnp.labels.table_paths import absolute
from rnnp.photos.collection import Collection, Method
from rnnp.util.devices import choose_device


@dataclass(frozen=True)
class Options:
    """Those that `rnnp fit` also takes."""

    backbone: str | Path | None = None
    tester: str | None = None
    image_size: int | None = None
    device: str = "auto"
    describe: Mapping[str, str] = field(default_factory=dict)
    layout: TableLayout = field(default_factory=TableLayout)


def gather(collection: Collection, unlabelled: Sequence[Path]) -> Records:
    """The records of the sources, and of the photos at any depth in `unlabelled`."""
    pile = map(absolute, find_unlabelled([*unlabelled])) if unlabelled else ()
    records = collection.records | {p: collection.records.get(p, Record()) for p in pile}
    require_few_enough(len(records), "label")
    return records


def choose_method(collection: Collection, options: Options) -> Method:
    """The method that `rnnp fit` would use on the collection, so that Save and the page agree."""
    choose_device(options.device)
    method = collection.method(
        options.backbone, options.tester, options.image_size, options.describe, may_grow=True
    )
    if collection.features:
        return method
    return replace(method, encoder=method.encoder.scaled_to([*collection.records]))

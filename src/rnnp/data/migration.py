"""Working out the training classes of a checkpoint of format 1, which did not list them.

`read_checkpoint` does the other upgrades, but this one has to open the run's data.
"""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from rnnp.data.sources.benchmark import BENCHMARKS
from rnnp.data.sources.own_folder import OwnFolder
from rnnp.data.trained_classes import TRAINED_CLASSES, TrainedClasses
from rnnp.defaults import SMALLEST_IMAGE
from rnnp.errors import InputError
from rnnp.nets.backbone import Geometry


def recorded_classes(
    metadata: Mapping[str, Any], in_use: Mapping[str, Any] | None = None
) -> TrainedClasses:
    """Return the classes that a checkpoint lists, or else those that its data's settings give.

    If its folder is gone, the folder in the job's data settings, `in_use`, stands in for it.
    """
    if stored := metadata.get(TRAINED_CLASSES):
        return TrainedClasses.from_stored(stored)
    data = metadata.get("data") or {}
    if benchmark := BENCHMARKS.get(data.get("name", "")):
        return TrainedClasses(frozenset(benchmark.classes["train"]))
    if data.get("name") != OwnFolder.name:
        return TrainedClasses()
    assumption = ""
    # `Path.exists` would raise for a folder that this user may not enter.
    is_gone = not os.path.exists(str(data.get("path")))  # noqa: PTH110
    if is_gone and in_use and in_use["name"] == OwnFolder.name:
        assumption = (
            f"The checkpoint's data, {data['path']}, is gone, so this data was assumed to be the "
            "same. If it is other data, put that folder back, or move these classes into a folder "
            "`test` within data.path."
        )
        data = data | {"path": in_use["path"]}
    with suppress(InputError, TypeError):
        split = OwnFolder(**data).open("train", Geometry.of_feat(SMALLEST_IMAGE))
        return replace(TrainedClasses.of(split), may_lack_some=True, assumption=assumption)
    return TrainedClasses(may_lack_some=True)

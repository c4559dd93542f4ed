"""Making a classifier of photos."""

from collections.abc import Mapping
from pathlib import Path

from rnnp.labels.table import TableLayout
from rnnp.photos.collection import Collection
from rnnp.photos.frames import Sources
from rnnp.photos.model import PhotoModel
from rnnp.photos.outputs import reserved
from rnnp.testers.own import TesterChoice
from rnnp.util.arguments import StrPath


def fit_photos(
    photos: Sources,
    output: StrPath | None = None,
    *,
    backbone: str | Path | None = None,
    tester: TesterChoice | None = None,
    describe: Mapping[str, str] | None = None,
    image_size: int | None = None,
    device: str = "auto",
    root: StrPath | None = None,
    path_column: str | None = None,
    label_column: str | None = None,
    pack_backbone: bool = False,
    overwrite: bool = False,
) -> PhotoModel:
    """Make a classifier, and save it as `output` if given.

    With `pack_backbone`, the file holds the backbone's weights too, for a machine with no network.
    The other arguments are `audit_photos`'s.
    """
    collection = Collection.of(photos, TableLayout(root, path_column, label_column))
    path = None if output is None else Path(output)
    with reserved([path] if path else [], collection.inputs(backbone), overwrite):
        audit = collection.embed(backbone, tester, image_size, device, describe).audit()
        model = PhotoModel.of(audit, path)
        if path:
            model.write(path, pack_backbone=pack_backbone)
    return model

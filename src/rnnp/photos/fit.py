"""Making a classifier of photos."""

from collections.abc import Mapping
from pathlib import Path

from rnnp.labels.table import TableLayout
from rnnp.photos.collection import Collection, Options
from rnnp.photos.frames import Sources
from rnnp.photos.model import PhotoModel
from rnnp.photos.model_file import write_model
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
    layout = TableLayout(root, path_column, label_column)
    options = Options(backbone, tester, image_size, device, describe or {}, layout)
    collection, path = Collection.of(photos, options), None if output is None else Path(output)
    with reserved([path], collection.inputs, overwrite):
        model = PhotoModel.of(collection.audit(), path)
        if path:
            write_model(path, model, pack_backbone)
    return model

"""A fitted model as one ONNX file, checked against the model before it is written."""

from importlib.util import find_spec
from pathlib import Path

from rnnp.errors import InputError
from rnnp.photos.model import PhotoModel, as_model
from rnnp.photos.outputs import reserved
from rnnp.util.arguments import StrPath
from rnnp.util.files import write_bytes

EXTRA = ("onnx", "onnxruntime", "onnxscript")


def export_model(model: PhotoModel | StrPath, output: StrPath, *, overwrite: bool = False) -> None:
    """Write the backbone and the classifier as one ONNX file. docs/export.md describes it.

    Args:
        model: A model, or the file that holds it.
        output: The ONNX file.
        overwrite: Whether to replace it if it exists.
    """
    if missing := [name for name in EXTRA if find_spec(name) is None]:
        raise InputError(
            f"Exporting needs rnnp's extra `export`: run pip install {' '.join(missing)}."
        )
    source = model.path if isinstance(model, PhotoModel) else Path(model)
    with reserved([Path(output)], {source: "is the model"} if source else {}, overwrite):
        from rnnp.photos.export.onnx_check import require_same_answers
        from rnnp.photos.export.onnx_graph import as_onnx

        loaded = as_model(model)
        if not loaded.encoder.has_backbone:
            raise InputError(
                "The model was fitted on a feature file, and an ONNX file takes photos: "
                "use `rnnp predict`, or in Python the model's `classifier`."
            )
        exported = as_onnx(loaded)
        require_same_answers(exported, loaded)
        write_bytes(Path(output), exported.SerializeToString())

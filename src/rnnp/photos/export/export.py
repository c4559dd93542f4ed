"""`export_model`, which checks the ONNX file against its model before it writes it."""

from importlib.util import find_spec
from os import PathLike
from pathlib import Path

from rnnp.errors import InputError
from rnnp.estimator import FewShotClassifier
from rnnp.photos.model import PhotoModel
from rnnp.photos.outputs import reserved
from rnnp.photos.saving import load
from rnnp.util.arguments import StrPath
from rnnp.util.files import write_bytes

EXTRA = ("onnx", "onnxruntime", "onnxscript")


def export_model(
    model: PhotoModel | FewShotClassifier | StrPath, output: StrPath, *, overwrite: bool = False
) -> None:
    """Write the classifier, after any backbone, as one ONNX file. docs/export.md describes it.

    Args:
        model: A fitted model of either kind, or the file that holds it.
        output: The ONNX file.
        overwrite: Whether to replace it if it exists.
    """
    if missing := [name for name in EXTRA if find_spec(name) is None]:
        raise InputError(
            f"Exporting needs rnnp's extra `export`: run pip install {' '.join(missing)}."
        )
    if not isinstance(model, PhotoModel | FewShotClassifier | str | PathLike):
        raise InputError(f"A {type(model).__name__} is not a model of rnnp: give one, or its file.")
    source = Path(model) if isinstance(model, str | PathLike) else getattr(model, "path", None)
    with reserved([Path(output)], {source: "is the model"} if source else {}, overwrite):
        from rnnp.photos.export.onnx_check import require_same_answers
        from rnnp.photos.export.onnx_graph import as_onnx

        loaded = load(model) if isinstance(model, str | PathLike) else model
        if isinstance(loaded, FewShotClassifier):
            loaded = PhotoModel.of_classifier(loaded)
        exported = as_onnx(loaded)
        require_same_answers(exported, loaded)
        write_bytes(Path(output), exported.SerializeToString())

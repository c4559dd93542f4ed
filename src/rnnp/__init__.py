"""Few-shot image classification that keeps working when some labels are wrong."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rnnp.estimator import FewShotClassifier as FewShotClassifier
    from rnnp.evaluation.arrays import evaluate as evaluate
    from rnnp.photos.audit import audit_photos as audit_photos
    from rnnp.photos.embedding.embed import embed_photos as embed_photos
    from rnnp.photos.export.export import export_model as export_model
    from rnnp.photos.fit import fit_photos as fit_photos
    from rnnp.photos.model import PhotoModel as PhotoModel
    from rnnp.photos.predict import predict_photos as predict_photos
    from rnnp.photos.saving import load as load
    from rnnp.photos.saving import save as save
    from rnnp.photos.score import calibrate_photos as calibrate_photos
    from rnnp.photos.score import score_photos as score_photos
    from rnnp.photos.sort import sort_photos as sort_photos

_HOMES = {
    "FewShotClassifier": "estimator",
    "PhotoModel": "photos.model",
    "audit_photos": "photos.audit",
    "calibrate_photos": "photos.score",
    "embed_photos": "photos.embedding.embed",
    "evaluate": "evaluation.arrays",
    "export_model": "photos.export.export",
    "fit_photos": "photos.fit",
    "load": "photos.saving",
    "predict_photos": "photos.predict",
    "save": "photos.saving",
    "score_photos": "photos.score",
    "sort_photos": "photos.sort",
}
__all__ = [*_HOMES]


def __getattr__(name: str) -> object:
    """Import on first use: PyTorch takes seconds to load, and `rnnp --help` doesn't need it."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"rnnp.{_HOMES[name]}"), name)

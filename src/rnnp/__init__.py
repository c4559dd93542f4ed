"""Few-shot image classification that keeps working when some labels are wrong."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rnnp.classifier.audit import audit_photos
    from rnnp.classifier.estimator import FewShotClassifier
    from rnnp.classifier.model import PhotoModel, fit_photos
    from rnnp.classifier.predict import predict_photos

__all__ = ["FewShotClassifier", "PhotoModel", "audit_photos", "fit_photos", "predict_photos"]

_HOMES = {
    "FewShotClassifier": "estimator",
    "PhotoModel": "model",
    "audit_photos": "audit",
    "fit_photos": "model",
    "predict_photos": "predict",
}


def __getattr__(name: str) -> object:
    """Import on first use: PyTorch takes seconds to load, and `rnnp --help` doesn't need it."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"rnnp.classifier.{_HOMES[name]}"), name)

"""Few-shot image classification that keeps working when some labels are wrong."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rnnp.classifier.estimator import FewShotClassifier

__all__ = ["FewShotClassifier"]


def __getattr__(name: str) -> object:
    """Import on first use: PyTorch takes seconds to load, and `rnnp --help` doesn't need it."""
    if name in __all__:
        from rnnp.classifier import estimator

        return getattr(estimator, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

"""Keeping a job's imports quick."""

from functools import cache

from rnnp.util.process import import_unscanned


@cache
def import_torch() -> None:
    """Import PyTorch, and keep Lightning from importing transformers, which takes a second.

    Lightning imports torchmetrics, which imports transformers for its text metrics if it finds it.
    So we make that search fail. A backbone that needs transformers can still import it.
    """
    import_unscanned("torch")
    from lightning_utilities.core.imports import RequirementCache

    def is_met(self: RequirementCache) -> bool:
        return not str(self.requirement).startswith("transformers") and is_installed(self)

    is_installed = RequirementCache.__bool__
    RequirementCache.__bool__ = is_met  # type: ignore[method-assign]

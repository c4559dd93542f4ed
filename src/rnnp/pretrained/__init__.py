"""The small weights and features that ship with the package. README.md here has their recipe."""

from pathlib import Path

FOLDER = Path(__file__).parent
BUNDLED = "bundled"
MODELS = ("feat", "protonet")  # In order of preference.
SPLITS = ("val", "test")


def checkpoint_path(model: str) -> Path:
    return FOLDER / f"{model}.ckpt"


def features_path(model: str, split: str) -> Path:
    return FOLDER / f"{model}-{split}.npz"


def locate(checkpoint: str, model: str = "protonet") -> Path:
    """The path that a `checkpoint` or `init` setting stands for."""
    return checkpoint_path(model) if checkpoint == BUNDLED else Path(checkpoint)

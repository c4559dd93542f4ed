"""Defaults and limits. The command line reads them, so nothing here imports PyTorch."""

import re

from rnnp.errors import InputError, require_count

DEFAULT_TESTER = "sieve"
DEFAULT_BACKBONE = "best"
DINOV2_IMAGE_SIZE = 224  # DINOv2's own size, 518, makes over five times as many patches.
FAMILIAR = 0.5  # Below this familiarity, a photo fits no class.
SURE = 0.8  # Below this confidence, a prediction is doubtful.

MAX_EXAMPLES = 200_000
MAX_CLASSES = 2_000
MAX_COMPARED = 10_000  # This limits a tester that compares every example with every other.
MAX_PREDICTIONS = 1_000_000
MAX_ITERATIONS = 1_000  # This limits a tester that refines its prototypes.
MAX_STEPS = 100_000  # This limits a tester that takes gradient steps in each episode.
SMALLEST_IMAGE = 16  # Conv-4's four poolings leave one pixel of this.
LARGEST_IMAGE = 2048  # Conv-4 needs gigabytes for a single image of this size.


def require_image_size(name: str, size: int) -> None:
    require_count(name, size, SMALLEST_IMAGE, LARGEST_IMAGE)


def require_device_name(name: str) -> None:
    if not re.fullmatch(r"auto|cpu|mps|cuda(:(0|[1-9]\d?))?", name):
        raise InputError(f"--device {name} is unknown: choose from auto, cpu, cuda, cuda:N, mps.")


def require_size(examples: int, classes: int) -> None:
    """Refuse a set too large for any tester. `Tester.check_size` has each one's own limit."""
    if classes > MAX_CLASSES:
        raise InputError(
            f"There are {classes:,} classes, over the limit of {MAX_CLASSES:,}: "
            "split them into groups."
        )
    if examples > MAX_EXAMPLES:
        raise InputError(
            f"There are more than {MAX_EXAMPLES:,} labelled examples, which is the limit: "
            "use fewer per class, or split the classes into groups."
        )

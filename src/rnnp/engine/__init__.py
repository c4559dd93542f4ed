"""The DataModule, the Trainer, checkpoints, embedding and W&B."""

from collections.abc import Mapping
from typing import Any

Config = Mapping[str, Any]
"""A job's resolved config, as plain values."""

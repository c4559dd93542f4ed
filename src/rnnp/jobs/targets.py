"""Checking that a stored plan names only code that the user's own configs name."""

import os
import re
from collections.abc import Iterable, Iterator
from importlib import resources
from pathlib import Path
from typing import Any

from rnnp.errors import InputError
from rnnp.results import PLAN

DECLARATION = re.compile(r"""_target_["']?\s*[:=]\s*["']?([\w.:]+)""")


def require_declared(configs: Iterable[Any], folders: Iterable[Path], typed: list[str]) -> None:
    """Refuse any `_target_` that neither a YAML file in `folders` nor the command line names."""
    built_in = Path(str(resources.files("rnnp.conf")))
    files = (path for folder in (built_in, *folders) for path in _config_files(folder))
    texts = [*typed, *(path.read_text("utf-8", "replace") for path in files)]
    declared = {name for text in texts for name in DECLARATION.findall(text)}

    for target in _targets([*configs]):
        if str(target) not in declared:
            raise InputError(
                f"The plan has _target_={target!r}, which no config names: give the "
                "--config-dir and the _target_ settings that the run started with."
            )


def _targets(node: Any) -> Iterator[Any]:
    """Yield every `_target_`, however deep in mappings and lists."""
    if isinstance(node, dict):
        if "_target_" in node:
            yield node["_target_"]
        node = [*node.values()]
    if isinstance(node, list):
        for child in node:
            yield from _targets(child)


def _config_files(folder: Path) -> Iterator[Path]:
    """Yield the YAML files, except a run's own, which are no more trustworthy than its plan."""
    for parent, folders, files in os.walk(folder):
        folders[:] = [] if PLAN in files else [name for name in folders if name[0] != "."]
        if PLAN not in files:
            yield from (Path(parent, name) for name in files if name.endswith(".yaml"))

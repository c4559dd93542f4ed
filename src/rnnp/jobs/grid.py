"""Listing a command's jobs: the typed sweeps, crossed with a named experiment's."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

from rnnp.errors import InputError
from rnnp.pretrained import BUNDLED

MOST_JOBS = 10_000

Axes = dict[str, list[str]]
"""Each key's values, as they are typed. More than one value is a sweep."""

Overrides = dict[str, str]
"""A value for each key, as it is typed. A key may start with `++` or `~`."""


class Groups(Protocol):
    """The folders of YAML files, built-in or the user's."""

    def options(self, group: str) -> list[str]: ...

    def file(self, group: str, choice: str) -> dict[str, Any]: ...


def bare(key: str) -> str:
    return key.lstrip("+~")


def spelled(overrides: Overrides) -> list[str]:
    return [f"{key}={value}" if value else key for key, value in overrides.items()]


def split_paths(value: str) -> list[str]:
    """Split at commas, except those inside a path that exists."""
    parts, paths = value.split(","), []
    while parts:
        lengths = range(len(parts), 0, -1)
        length = next((n for n in lengths if path_exists(",".join(parts[:n]))), 1)
        paths.append(",".join(parts[:length]))
        del parts[:length]
    return paths


def path_exists(path: str) -> bool:
    try:
        return Path(path).expanduser().exists()
    except (OSError, RuntimeError):  # Too long to be one path, or no such user.
        return False


def require_multirun(typed: Axes, multirun: bool) -> None:
    for key, values in typed.items():
        if len(values) > 1 and bare(key) in ("experiment", "resume"):
            raise InputError(f"{key} can't be swept: give it one value per command.")
        if len(values) > 1 and not multirun:
            raise InputError(
                f"{key} has several values ({', '.join(values[:9])}): add -m to sweep them. "
                "A path with a comma counts as one value only if it exists."
            )


def list_jobs(typed: Axes, grids: Sequence[Axes], groups: Groups) -> list[Overrides]:
    # What was brought decides the model.
    if any("model" in grid for grid in grids) and brings_own_network(typed, groups):
        grids = [{key: values for key, values in grid.items() if key != "model"} for grid in grids]
    jobs: dict[frozenset[tuple[str, str]], Overrides] = {}
    for grid in grids:
        for job in _combinations(_with_typed(grid, typed, grids)):
            jobs[frozenset(job.items())] = job
            if len(jobs) > MOST_JOBS:
                raise InputError(f"The sweep has over {MOST_JOBS:,} jobs: split it.")
    if not jobs:
        raise InputError(
            "These settings leave no job to run: widen the sweep, or check its values."
        )
    return list(jobs.values())


def brings_own_network(typed: Axes, groups: Groups) -> bool:
    """Whether the command names the features to test on, rather than leave them to the model."""
    from rnnp.jobs.instantiate import has_own_weights, is_feature_file  # Imports torch.

    def values(key: str) -> set[str]:
        return {value.strip("'\"") for value in typed.get(key, [])}

    def files(group: str) -> list[dict[str, Any]]:
        return [groups.file(group, name) for name in values(group) & {*groups.options(group)}]

    return (
        bool(values("checkpoint") - {"auto", BUNDLED} or values("backbone.weights"))
        or any(map(has_own_weights, files("backbone")))
        or any(map(is_feature_file, files("data")))
    )


def _with_typed(grid: Axes, typed: Axes, grids: Sequence[Axes]) -> Axes:
    """A typed value that some grids list selects those grids; any other applies to them all."""
    spelling = {bare(key): key for key in typed}
    merged = {spelling.get(key, key): values for key, values in grid.items()}
    for key, values in typed.items():
        listed = {value for other in grids for value in other.get(bare(key), [])}
        merged[key] = [v for v in values if v not in listed or v in grid.get(bare(key), [v])]
    return merged


def _combinations(axes: Axes) -> Iterator[Overrides]:
    for values in itertools.product(*axes.values()):
        yield dict(zip(axes, values, strict=True))

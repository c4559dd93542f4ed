"""Listing a command's jobs, from the sweeps on its command line and in its experiment."""

import itertools
from collections.abc import Sequence
from typing import Any, Protocol

from rnnp.errors import InputError
from rnnp.pretrained import BUNDLED
from rnnp.util.paths import path_exists

ABSENT = object()
MOST_JOBS = 10_000
PATHS = ("data.path", "data.val_path", "backbone.weights", "tester.weights", "model.crowd")

Axes = dict[str, list[str]]
"""Axes list each key's values, as they are typed. A key with several values is swept."""

Overrides = dict[str, str]
"""Overrides give each key one value, as it is typed. A key may start with `++` or `~`."""


class Groups(Protocol):
    """Reads the folders of YAML files, such as `tester/`, whether built-in or the user's."""

    def options(self, group: str) -> list[str]: ...

    def file(self, group: str, choice: str) -> dict[str, Any]: ...


def name_key(group: str) -> str:
    """Return the key that names a part. A backbone uses `family`, as its `name` is timm's."""
    return "family" if group == "backbone" else "name"


def bare(key: str) -> str:
    """Return the key without Hydra's prefixes."""
    return key.lstrip("+~")


def lookup(config: Any, key: str) -> Any:
    """Return the value at a dotted key, or `ABSENT`."""
    for part in key.split("."):
        config = config.get(part, ABSENT) if isinstance(config, dict) else ABSENT
    return config


def spelled(overrides: Overrides) -> list[str]:
    """Return the overrides as words of a command line."""
    return [f"{key}={value}" if value else key for key, value in overrides.items()]


def split_paths(value: str) -> list[str]:
    """Split the value at its commas, except those inside a path that exists."""
    parts, paths = value.split(","), []
    while parts:
        lengths = range(len(parts), 0, -1)
        length = next((n for n in lengths if path_exists(",".join(parts[:n]))), 1)
        paths.append(",".join(parts[:length]))
        del parts[:length]
    return paths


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
    """List each job's settings. A network that the user brings replaces the grids' models."""
    if any("model" in grid for grid in grids) and _brings_own_network(typed, groups):
        grids = [{key: values for key, values in grid.items() if key != "model"} for grid in grids]
    jobs: list[Overrides] = []
    for grid in grids:
        axes = _with_typed(grid, typed, grids)
        for values in itertools.product(*axes.values()):
            jobs.append(dict(zip(axes, values, strict=True)))
            if len(jobs) > MOST_JOBS:
                raise InputError(f"The sweep has over {MOST_JOBS:,} jobs: split it.")
    if not jobs:
        raise InputError("These settings leave no job to run: check the values of the sweep.")
    return _for_their_testers(jobs, groups)


def _for_their_testers(jobs: list[Overrides], groups: Groups) -> list[Overrides]:
    """Give a `tester.*` setting only to the testers whose files have it.

    If no file has it, every job keeps it, so that a mistyped key is refused later.
    """

    def has(job: Overrides, key: str) -> bool:
        file = groups.file("tester", job["tester"].strip("'\""))
        return lookup({"tester": file}, key) is not ABSENT

    given = [(job, k) for job in jobs if "tester" in job for k in job if k.startswith("tester.")]
    known = {key for job, key in given if has(job, key)}
    for job, key in given:
        if key in known and not has(job, key):
            del job[key]
    return list({frozenset(job.items()): job for job in jobs}.values())


def _brings_own_network(typed: Axes, groups: Groups) -> bool:
    """Tell whether the command line names the weights or the features to test."""
    from rnnp.jobs import parts  # Import this late, since it imports PyTorch.

    def values(key: str) -> set[str]:
        return {value.strip("'\"") for value in typed.get(key, [])}

    def files(group: str) -> list[dict[str, Any]]:
        return [groups.file(group, name) for name in values(group) & {*groups.options(group)}]

    return (
        bool(values("checkpoint") - {"auto", BUNDLED} or values("backbone.weights"))
        or any(map(parts.has_own_weights, files("backbone")))
        or any(map(parts.is_feature_file, files("data")))
    )


def _with_typed(grid: Axes, typed: Axes, grids: Sequence[Axes]) -> Axes:
    """Lay the typed values over a grid. A value that some grids list goes only to those."""
    spelling = {bare(key): key for key in typed}
    merged = {spelling.get(key, key): values for key, values in grid.items()}
    for key, values in typed.items():
        listed = {value for other in grids for value in other.get(bare(key), [])}
        if key == "tester" and any(_is_special_case(grid, other) for other in grids):
            listed |= {*values}  # Keep other testers out of a grid that was tuned for its own.
        merged[key] = [v for v in values if v not in listed or v in grid.get(bare(key), [v])]
    return merged


def _is_special_case(grid: Axes, general: Axes) -> bool:
    """Tell whether `grid` repeats `general`, but for other testers and with more settings."""
    repeats = all(grid.get(key) == values for key, values in general.items() if key != "tester")
    return repeats and grid.keys() > general.keys() and grid.get("tester") != general.get("tester")

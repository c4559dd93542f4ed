"""Listing a command's jobs: the typed sweeps, crossed with a named experiment's."""

import itertools
from collections.abc import Iterator
from typing import Any, Protocol

from rnnp.cli.arguments import Axes, is_hydra_key, parse_axes
from rnnp.cli.composer import Composer, Settings, parse_value
from rnnp.errors import InputError
from rnnp.pretrained import BUNDLED

MOST_JOBS = 10_000


class Groups(Protocol):
    """The folders of YAML files, built-in or the user's."""

    def options(self, group: str) -> list[str]: ...

    def file(self, group: str, choice: str) -> dict[str, Any]: ...


def list_jobs(typed: Axes, composer: Composer) -> list[Settings]:
    for key, values in typed.items():
        if len(values) > 1 and (key in ("experiment", "resume") or is_hydra_key(key)):
            raise InputError(f"{key} can't be swept: give it one value per command.")
    grids = _experiment_grids(typed, composer)
    jobs: dict[frozenset[tuple[str, str]], Settings] = {}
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


def _experiment_grids(typed: Axes, composer: Composer) -> list[Axes]:
    """Its `grids`, each a mapping from keys to sweeps, or else Hydra's `sweeper.params`."""
    chosen = {k: values[0] for k, values in typed.items() if k == "experiment" or is_hydra_key(k)}
    config = composer.hydra_config(chosen)
    grids = [
        parse_axes([f"{key}={value}" for key, value in grid.items()], composer.loader)
        for grid in config.grids or [config.hydra.sweeper.params or {}]
    ]
    if composer.command == "test" and _brings_own_network(typed):
        # What was brought decides the model, and no tester trained for ours fits it.
        grids = [
            grid for grid in grids if grid.get("tester") != ["tranfs"] or "tester.weights" in typed
        ]
        grids = [{key: values for key, values in grid.items() if key != "model"} for grid in grids]
    return grids


def _brings_own_network(typed: Axes) -> bool:
    def values(key: str) -> set[str]:
        return {parse_value(value) for value in typed.get(key, [])}

    has_checkpoint = bool(values("checkpoint") - {"auto", BUNDLED})
    return has_checkpoint or "features" in values("data") or "timm" in values("backbone")


def _with_typed(grid: Axes, typed: Axes, grids: list[Axes]) -> Axes:
    """A typed value that some grids list selects those grids; any other applies to them all."""
    merged = dict(grid)
    for key, values in typed.items():
        listed = {value for other in grids for value in other.get(key, [])}
        merged[key] = [v for v in values if v not in listed or v in grid.get(key, [v])]
    return merged


def _combinations(axes: Axes) -> Iterator[Settings]:
    for values in itertools.product(*axes.values()):
        yield dict(zip(axes, values, strict=True))

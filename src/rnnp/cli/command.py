"""`rnnp train` and `rnnp test`: plan the jobs, launch them, and say how they went."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import yaml

from rnnp.cli.arguments import Axes, is_hydra_key, parse_arguments, parse_axes
from rnnp.cli.composer import GROUPS, Composer
from rnnp.cli.launch import add_import_paths, launch
from rnnp.errors import InputError
from rnnp.jobs.grid import list_jobs
from rnnp.jobs.plan import Plan, complete_configs, new_plan, resumed_plan
from rnnp.process import is_follower


def run(command: str, command_line: Sequence[str]) -> None:
    arguments = parse_arguments(command, command_line, _choices(command))
    import_paths = [str(path.absolute()) for path in (arguments.config_dir, Path()) if path]
    add_import_paths(import_paths)
    composer = Composer(command, arguments.config_dir)
    typed = parse_axes(arguments.overrides, composer.loader)
    if typed.get("resume", ["null"]) != ["null"]:
        plan = resumed_plan(command, typed)
        if arguments.cfg:
            _print_configs(plan.jobs.values())
            return
    else:
        _require_multirun(typed, arguments.multirun)
        settings = list_jobs(typed, composer)
        if arguments.cfg:
            _print_configs(complete_configs(settings, composer))
            return
        plan = new_plan(typed, settings, composer, arguments.multirun or len(settings) > 1)
    _carry_out(plan, typed, composer, import_paths)


def _carry_out(plan: Plan, typed: Axes, composer: Composer, import_paths: Sequence[str]) -> None:
    from rnnp.cli import outcome  # Imports torch.

    pending = outcome.pending_jobs(plan, extended="trainer.max_epochs" in typed)
    if not is_follower():
        plan.save()
        outcome.announce(plan, pending)
    hydra_settings = {key: values[0] for key, values in typed.items() if is_hydra_key(key)}
    if pending:
        launch(plan, pending, composer, hydra_settings | _experiment(plan, composer), import_paths)
    if not is_follower():
        outcome.conclude(plan)


def _print_configs(configs: Iterable[dict[str, Any]]) -> None:
    yaml.safe_dump_all(configs, sys.stdout, sort_keys=False, allow_unicode=True)


def _require_multirun(typed: Axes, multirun: bool) -> None:
    for key, values in typed.items():
        if len(values) > 1 and not multirun:
            raise InputError(
                f"{key} has several values ({', '.join(values)}): add -m to sweep them. "
                "A path with a comma counts as one value only if it exists."
            )


def _experiment(plan: Plan, composer: Composer) -> dict[str, str]:
    """A named experiment may choose the launcher."""
    name = next(iter(plan.jobs.values()))["experiment"]
    return {"experiment": name} if name in composer.options("experiment") else {}


def _choices(command: str) -> str:
    composer = Composer(command)
    return "\n".join(
        f"  {group}: {', '.join(composer.options(group))}" for group in GROUPS[command]
    )

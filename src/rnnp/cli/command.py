"""`rnnp train` and `rnnp test`: plan the jobs or read a stored plan, and carry it out."""

import sys
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import yaml

from rnnp.cli.command_line import Arguments, as_overrides, parse_arguments
from rnnp.cli.composer import Composer, one_line, plain
from rnnp.errors import InputError, require_count
from rnnp.jobs import keys
from rnnp.jobs.grid import bare, list_jobs, lookup, require_multirun, spelled
from rnnp.jobs.imports import import_torch
from rnnp.jobs.plan import CHANGEABLE, Plan, claim, require_free, resumed_plan
from rnnp.jobs.settings import check_settings, require_checkpoints
from rnnp.jobs.targets import require_declared


def run(command: str, words: Sequence[str]) -> None:
    arguments = parse_arguments(command, words)
    composer = Composer(command, arguments)
    if (batch := composer.shared.hydra.sweeper.get("max_batch_size")) is not None:
        require_count("hydra.sweeper.max_batch_size", batch)
    if arguments.flags:  # Help, `--info`, `--cfg job` and tab completion are Hydra's own.
        composer.compose(arguments.task)  # Compose first, so that a mistake gets a one-line error.
        with one_line(ValueError):
            composer.main(print, arguments.task, *arguments.flags)
    elif arguments.task.get("resume", "null") != "null":
        _resume(arguments, composer)
    else:
        _start(arguments, composer)


def _start(arguments: Arguments, composer: Composer) -> None:
    grids = keys.grids_of(plain(composer.shared))
    if composer.is_search and (grids or not composer.is_multirun):
        raise InputError("A sweeper needs -m, and can't take an experiment that has grids.")
    typed = composer.axes(arguments.task)
    require_multirun(typed, composer.is_multirun)
    grids = grids or [composer.shared.hydra.sweeper.get("params") or {}]
    jobs = list_jobs(typed, [composer.axes(as_overrides(grid)) for grid in grids], composer.files)

    is_sweep = composer.is_multirun or len(jobs) > 1
    named = [kind for kind in ("run", "sweep") if f"hydra.{kind}.dir" in arguments.hydra]
    kind = named[0] if len(named) == 1 else "sweep" if is_sweep else "run"
    with composer.resolving(first := composer.compose(jobs[0])):
        place = Path(first.hydra[kind].dir).expanduser().absolute()
    claimed = nullcontext(place) if arguments.cfg else claim(place, composer.command, bool(named))
    with claimed as folder:
        drafts = [composer.draft(j, folder, n if is_sweep else None) for n, j in enumerate(jobs)]
        for draft in drafts:
            check_settings(composer.command, draft.config)
            require_checkpoints(draft.config)
        import_torch()  # This is slow, so it comes after the checks that don't need it.
        if composer.command == "train":
            from rnnp.jobs.resolve_training import TrainingResolver

            resolver: Any = TrainingResolver(composer.files, typed)
        else:
            from rnnp.jobs.resolve_testing import TestingResolver

            resolver = TestingResolver(composer.files, typed)
        plan = resolver.plan(folder, drafts)
        if arguments.cfg:
            return _print_configs(plan)
        require_free(plan)
        from rnnp.cli import launch, search

        if composer.is_search:
            return search.search(composer, arguments.task, resolver, plan)
        return launch.carry_out(composer, jobs[0], plan)


def _resume(arguments: Arguments, composer: Composer) -> None:
    typed = composer.axes(arguments.task)
    require_multirun(typed, True)
    resume = {"resume": typed.pop("resume")[0]}
    changed = {k: v[0] for k, v in typed.items() if k.lstrip("+").startswith(CHANGEABLE)}
    with composer.resolving(config := composer.compose(resume | changed)):
        values = plain(config, resolve=True)
    changes = {bare(key): lookup(values, bare(key)) for key in changed if not typed[key][1:]}
    folder = Path(values["resume"]).expanduser().absolute()
    plan = resumed_plan(composer.command, folder, typed, changes)
    folders = [Path(s.path) for s in config.hydra.runtime.config_sources if s.schema == "file"]
    require_declared(plan.jobs.values(), folders, spelled(arguments.task))
    for job in plan.jobs.values():
        check_settings(composer.command, job)
    import_torch()
    from rnnp.cli import launch
    from rnnp.jobs.resolve import check_trainer

    for job in plan.jobs.values():
        check_trainer(job)
    name = next(iter(plan.jobs.values()))["experiment"]
    if name in composer.files.options("experiment"):  # An experiment may choose the launcher.
        resume["experiment"] = name
    if arguments.cfg:
        return _print_configs(plan)
    has_more_epochs = plan.command == "train" and "trainer.max_epochs" in changes
    return launch.carry_out(composer, resume, plan, extend=has_more_epochs)


def _print_configs(plan: Plan) -> None:
    yaml.safe_dump_all(plan.jobs.values(), sys.stdout, sort_keys=False, allow_unicode=True)

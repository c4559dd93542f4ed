"""The commands `rnnp report` and `rnnp dashboard`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from rnnp.errors import InputError
from rnnp.util.console import say


def report(
    folders: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="Folders that hold runs or sweeps.")
    ],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The folder to write in. By default, DIR.")
    ] = None,
    baseline: Annotated[
        str | None,
        typer.Option(
            metavar="TESTER",
            help="The tester to measure gains against. By default, the sweep's, or plain NNP.",
        ),
    ] = None,
) -> None:
    """Write tables and figures from test runs: HTML, Markdown, LaTeX, CSV, PNG and PDF."""
    from rnnp.report import write_report

    if output is None and len(folders) > 1:
        raise InputError("A report on several folders needs a folder of its own: add -o FOLDER.")
    written = write_report(folders, output or folders[0], baseline)
    written.print()
    say(f"Report: {written.page}")


def dashboard(
    folders: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[DIR...]", help="Sweeps whose settings to plot. By default, RNNP's."
        ),
    ] = None,
    entity: Annotated[
        str | None, typer.Option(help="The W&B user or team. By default, your own.")
    ] = None,
    project: Annotated[str, typer.Option(help="The W&B project that holds the runs.")] = "rnnp",
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List the panels, and send nothing to W&B.")
    ] = False,
) -> None:
    """Save a W&B workspace with training curves, results under noise and swept settings."""
    from rnnp.engine.dashboard import RNNP_SETTINGS, build_workspace, outline, save_workspace
    from rnnp.report.jobs import read_jobs
    from rnnp.report.study import split_into_studies

    settings = list(RNNP_SETTINGS)
    if folders:
        swept = (key for own in split_into_studies(*read_jobs(folders)) for key in own.tuned_keys)
        settings = sorted({re.sub(r"\.class$", "._target_", key) for key in swept})
    if dry_run:
        print(outline(build_workspace(entity or "", project, settings)))
        say("This was a dry run: nothing was saved.")
    else:
        print(save_workspace(entity, project, settings))

"""Opening a W&B run for a job or a report. It is offline by default, and never prompts."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import wandb

from rnnp.errors import InputError
from rnnp.util.paths import text_without_paths, without_paths
from rnnp.util.process import is_follower


@contextmanager
def tracked(
    options: Mapping[str, Any], folder: Path, job_type: str, name: str, record: Mapping[str, Any]
) -> Iterator[wandb.Run]:
    """Open a run whose files go in `folder`/wandb. It is marked as failed if the block raises.

    `options` are the `wandb.*` settings, and `record` is what the run shows as its config.
    """
    if is_follower():
        options = {**options, "mode": "disabled"}
    if options["mode"] != "online":
        # W&B's own crash reports would leave the machine even from an offline run.
        os.environ["WANDB_ERROR_REPORTING"] = "false"
    elif not wandb.login(prompt=False):
        raise InputError("wandb.mode=online needs a key: run `wandb login`, or set WANDB_API_KEY.")
    run = wandb.init(
        dir=folder,
        name=text_without_paths(name, record),
        job_type=job_type,
        config=without_paths(record),
        reinit="create_new",
        settings=wandb.Settings(
            silent=True,
            console="off",
            disable_git=True,
            save_code=False,
            x_disable_meta=True,
            x_disable_stats=job_type != "train",
            x_save_requirements=False,
        ),
        **{key: value for key, value in options.items() if key != "log_model"},
    )
    exit_code = 1
    try:
        # Keep tables and artifacts in the run's folder until a sync, not in the home folder.
        with patch.dict(os.environ, WANDB_DATA_DIR=str(folder.absolute() / "wandb")):
            yield run
        exit_code = 0
    finally:
        run.finish(exit_code)


def log_report(
    tables: Mapping[str, list[list[Any]]],
    figures: Mapping[str, Path],
    options: Mapping[str, Any],
    folder: Path,
) -> None:
    """Log a sweep's `tables` and PNG `figures` as a run. A table's first row is its header."""
    # This stops W&B from importing pandas, which is slow, just to ask if a table is a DataFrame.
    wandb.util.pd_available = False
    with tracked(options, folder, "report", "report", {"wandb": options}) as run:
        media: dict[str, Any] = {
            f"tables/{name}": wandb.Table(columns=header, data=rows, allow_mixed_types=True)
            for name, (header, *rows) in tables.items()
        }
        media |= {f"figures/{name}": wandb.Image(str(path)) for name, path in figures.items()}
        run.log(media)

"""Listing the commands that take ordinary options, and not Hydra's `key=value` settings."""

import typer

from rnnp.cli import label, photos, reporting

app = typer.Typer(
    help="Few-shot image classification that keeps working when some labels are wrong.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)

for command in (
    label.label,
    *(photos.audit, photos.fit, photos.score, photos.calibrate, photos.predict, photos.sort),
    *(photos.export, reporting.report, reporting.dashboard),
):
    app.command()(command)

# `main` hands these two to Hydra; they are here to appear in the help.
app.command("train", help="Train a model. Takes key=value settings.")(lambda: None)
app.command("test", help="Test a model under label noise. Takes key=value settings.")(lambda: None)

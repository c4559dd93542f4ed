"""The dashboard: a W&B workspace whose panels show what training, testing and reports log."""

from collections.abc import Sequence
from typing import Any

import wandb
import wandb_workspaces.reports.v2 as wr
import wandb_workspaces.workspaces as ws
from wandb.sdk.lib.service.service_connection import WandbApiFailedError

from rnnp.errors import InputError

RNNP_SETTINGS = ("tester.alpha", "tester.beta", "tester.iterations")


def build_workspace(
    entity: str, project: str, settings: Sequence[str] = RNNP_SETTINGS
) -> ws.Workspace:
    """Build the workspace in memory, which needs no account. Each of `settings` gets a panel."""
    step, accuracy, gain = "trainer/global_step", "test/accuracy", "test/gain"
    columns: list[Any] = [
        *map(wr.Config, ("tester.name", "transductive", *settings, "shots", "noise")),
        *map(wr.SummaryMetric, (accuracy, gain)),
    ]
    sections: dict[str, list[Any]] = {
        "Training": [
            wr.LinePlot(title="Loss", x=step, y=["train/loss"]),
            wr.LinePlot(title="Training accuracy (%)", x=step, y=["train/accuracy"]),
            wr.LinePlot(title="Validation accuracy (%)", x="epoch", y=["val/accuracy"]),
            wr.LinePlot(title="Learning rate", x=step, y=["train/rate"]),
        ],
        "Label noise": [
            _by_tester("Accuracy (%) against noise, by tester", accuracy),
            _by_tester("Gain over NNP against noise, by tester", gain),
            _scatter("Accuracy (%) against noise, by run", "noise", accuracy),
        ],
        "Swept settings": [_scatter(f"Gain over NNP against {key}", key, gain) for key in settings],
        "All settings": [
            wr.ParallelCoordinatesPlot(
                title="Settings and results, as parallel coordinates",
                columns=[*map(wr.ParallelCoordinatesPlotColumn, columns)],
            )
        ],
        "Reports": [
            wr.MediaBrowser(title="Accuracy", media_keys=["figures/accuracy_by_noise"]),
            wr.MediaBrowser(title="Paired gains", media_keys=["figures/gains"]),
        ],
    }
    return ws.Workspace(
        entity=entity,
        project=project,
        name="Few-shot learning with noisy labels",
        sections=[ws.Section(name, panels, is_open=True) for name, panels in sections.items()],
    )


def outline(workspace: ws.Workspace) -> str:
    """List the workspace's sections and panels as indented text."""
    lines = [f"{workspace.name} (project {workspace.project})"]
    for section in workspace.sections:
        panels: list[Any] = section.panels  # Not every type of panel has a title, but ours do.
        lines += [f"  {section.name}", *(f"    {panel.title}" for panel in panels)]
    return "\n".join(lines)


def save_workspace(entity: str | None, project: str, settings: Sequence[str]) -> str:
    """Save the workspace as a new view of the project, and return its address."""
    try:
        if not wandb.login(prompt=False):
            raise InputError(
                "Saving a dashboard needs a W&B key: run `wandb login`, or set WANDB_API_KEY. "
                "--dry-run needs none."
            )
        entity = entity or wandb.Api().default_entity
        if not entity:
            raise InputError("This W&B account has no default entity: name one with --entity.")
        return build_workspace(entity, project, settings).save().url
    except (wandb.Error, WandbApiFailedError) as error:
        raise InputError(
            f"W&B did not save the dashboard ({error}): check the key, --entity and --project. "
            "The project exists once a run has been synced to it."
        ) from error


def _by_tester(title: str, key: str) -> wr.LinePlot:
    # A line plot needs a logged value for x, so it takes the measured noise, not the setting.
    return wr.LinePlot(
        title=title,
        x="test/noise_realised",
        y=[key],
        groupby=wr.Config("tester.name"),
        groupby_aggfunc="mean",
        groupby_rangefunc="minmax",
        max_runs_to_show=100,
    )


def _scatter(title: str, setting: str, key: str) -> wr.ScatterPlot:
    return wr.ScatterPlot(title=title, x=wr.Config(setting), y=wr.SummaryMetric(key))

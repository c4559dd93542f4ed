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
    sections: dict[str, list[Any]] = {
        "Training": [
            _curve("Loss", "train/loss"),
            _curve("Training accuracy (%)", "train/accuracy"),
            _curve("Validation accuracy (%)", "val/accuracy", x="epoch"),
            _curve("Learning rate", "train/rate"),
        ],
        "Label noise": [
            _by_tester("Accuracy (%) against noise, by tester", "test/accuracy"),
            _by_tester("Gain over NNP against noise, by tester", "test/gain"),
            _scatter("Accuracy (%) against noise, by run", "noise", "test/accuracy"),
        ],
        "Swept settings": [
            _scatter(f"Gain over NNP against {key}", key, "test/gain") for key in settings
        ],
        "All settings": [_parallel_coordinates(settings)],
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
        panels: list[Any] = section.panels  # Ours all have a title, though not every type does.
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


def _curve(title: str, key: str, x: str = "trainer/global_step") -> wr.LinePlot:
    return wr.LinePlot(title=title, x=x, y=[key])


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


def _parallel_coordinates(settings: Sequence[str]) -> wr.ParallelCoordinatesPlot:
    keys = ("tester.name", "transductive", *settings, "shots", "noise")
    metrics: list[Any] = [wr.Config(key) for key in keys]
    metrics += [wr.SummaryMetric(key) for key in ("test/accuracy", "test/gain")]
    return wr.ParallelCoordinatesPlot(
        title="Settings and results, as parallel coordinates",
        columns=[wr.ParallelCoordinatesPlotColumn(metric) for metric in metrics],
    )

import json
import os
import sys
from types import SimpleNamespace

import pytest
import wandb
import wandb_workspaces.reports.v2 as wr
from wandb.sdk.lib.service.service_connection import WandbApiFailedError

from rnnp.cli import reporting
from rnnp.engine.dashboard import build_workspace
from rnnp.engine.tracking import log_report
from rnnp.errors import InputError
from support import read_wandb_run, rnnp

PANELS = [panel for section in build_workspace("", "rnnp").sections for panel in section.panels]


def replace_in_workspaces(monkeypatch, name, function):
    """Its releases keep this function in different modules."""
    modules = [m for key, m in sys.modules.items() if key.startswith("wandb_workspaces.workspaces")]
    homes = [module for module in modules if name in vars(module)]
    assert homes
    for module in homes:
        monkeypatch.setattr(module, name, function)


@pytest.fixture(scope="module")
def runs(trained_run, tested_sweep):
    folders = [trained_run, *(path.parent for path in tested_sweep.rglob("wandb"))]
    return [read_wandb_run(folder) for folder in folders if any(folder.glob("wandb/offline-*"))]


@pytest.fixture
def service(monkeypatch):
    """Stands in for W&B, and keeps the views that it is sent."""
    views = []

    def save(view):
        views.append(view)
        return {"upsertView": {"view": {"id": "1", "name": view.name}}}

    monkeypatch.setattr(wandb, "login", lambda prompt: True)
    monkeypatch.setattr(wandb, "Api", lambda: SimpleNamespace(default_entity="own"))
    replace_in_workspaces(monkeypatch, "get_app_url", lambda api: "https://wandb.invalid")
    replace_in_workspaces(monkeypatch, "upsert_view2", save)
    return views


def keys_of(panel):
    match panel:
        case wr.LinePlot():
            return [panel.x, *panel.y, *filter(None, [panel.groupby])]
        case wr.ScatterPlot():
            return [panel.x, panel.y]
        case wr.ParallelCoordinatesPlot():
            return [column.metric for column in panel.columns]
    return panel.media_keys


def has(run, row, key):
    if not isinstance(key, wr.Config):
        name = getattr(key, "name", key)
        return name in row or f"{name}.path" in row
    node = run["config"]
    for part in key.name.split("."):
        if not isinstance(node, dict) or part not in node:
            return False
        node = node[part]
    return True


def is_drawn(panel, runs):
    """Whether some step of some run has all of the panel's keys together."""
    keys = keys_of(panel)
    return any(all(has(run, row, key) for key in keys) for run in runs for row in run["history"])


@pytest.mark.parametrize("panel", PANELS, ids=lambda panel: panel.title)
def test_real_runs_have_every_key_of_a_panel(panel, runs):
    assert keys_of(panel)
    assert is_drawn(panel, runs)


def test_a_misspelt_key_would_be_caught(runs):
    assert not is_drawn(wr.LinePlot(x="epoch", y=["val/acuracy"]), runs)
    assert not is_drawn(wr.ScatterPlot(x=wr.Config("tester.alfa"), y="test/gain"), runs)


def test_the_report_is_a_run_in_its_sweeps_group(tested_sweep):
    report, job = read_wandb_run(tested_sweep), read_wandb_run(tested_sweep / "0")
    assert (report["job_type"], report["group"]) == ("report", job["group"])
    assert has(report, report["history"][0], "tables/results")


def test_a_reports_tables_stay_in_its_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_DATA_DIR", str(tmp_path / "elsewhere"))
    table = [["beta", "gain"], ["all", 1.5], [2, None]]
    (tmp_path / "sweep").mkdir()
    log_report({"gain": table}, {}, {"mode": "offline"}, tmp_path / "sweep")
    [logged] = tmp_path.glob("sweep/wandb/offline-*/files/media/table/tables/gain*.json")
    assert json.loads(logged.read_text()) == {"columns": table[0], "data": table[1:]}
    assert not any(path.is_file() for path in tmp_path.glob("elsewhere/**/*"))
    assert os.environ["WANDB_DATA_DIR"] == str(tmp_path / "elsewhere")


def test_a_dry_run_lists_the_panels_and_saves_nothing(service, capsys):
    assert rnnp("dashboard", "--dry-run") == 0
    printed = capsys.readouterr().out
    assert all(panel.title in printed for panel in PANELS)
    assert service == []


def test_saving_sends_every_panel_and_prints_the_address(service, capsys):
    reporting.dashboard(project="noisy")
    [view] = service
    assert (view.entity, view.project) == ("own", "noisy")
    sent = view.spec.model_dump_json(by_alias=True)
    assert all(panel.title in sent for panel in PANELS)
    assert capsys.readouterr().out.startswith("https://wandb.invalid/own/noisy")


def test_saving_without_a_key_says_how_to_get_one(service, monkeypatch):
    monkeypatch.setattr(wandb, "login", lambda prompt: False)
    with pytest.raises(InputError, match="wandb login"):
        reporting.dashboard()
    assert service == []


@pytest.mark.parametrize("kind", [wandb.errors.CommError, WandbApiFailedError])
def test_a_refusal_by_the_service_is_one_message(service, monkeypatch, kind):
    def refuse(view):
        raise kind("project not found")

    replace_in_workspaces(monkeypatch, "upsert_view2", refuse)
    with pytest.raises(InputError, match="project not found"):
        reporting.dashboard()

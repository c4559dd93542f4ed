"""A damaged file gives no number, and stops no more than it must."""

import shutil
from pathlib import Path

import pytest
import torch

from report_support import grid, standings_of, write_sweep
from rnnp.report import refinement, write_report
from rnnp.results import read_result
from rnnp.util.files import write_json
from support import FEW, read_json, rnnp, same_weights

pytestmark = pytest.mark.usefixtures("here", "no_figures")


@pytest.fixture
def run(birds_run):
    return Path(shutil.copytree(birds_run, "outputs/run"))


def zero_the_middle(path):
    content = bytearray(path.read_bytes())
    start, count = len(content) // 2, min(65536, len(content) // 8)
    content[start : start + count] = bytes(count)
    path.write_bytes(content)


def test_a_damaged_checkpoint_is_refused(run, capsys):
    zero_the_middle(run / "best.ckpt")
    for words in ("test", f"checkpoint={run}", *FEW), ("train", f"resume={run}"):
        assert rnnp(*words) == 1
        assert "best.ckpt is damaged" in capsys.readouterr().err


def test_a_failed_resume_leaves_a_finished_run_as_it_was(run, capsys):
    zero_the_middle(run / "last.ckpt")
    before = {path: path.read_bytes() for path in run.glob("*.json")}
    assert rnnp("train", f"resume={run}", "trainer.max_epochs=3") == 1
    assert "last.ckpt is damaged" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in run.glob("*.json")} == before


@pytest.mark.parametrize(("lost", "init"), [("last.ckpt", "run."), ("best.ckpt", "run/last.ckpt.")])
def test_a_sound_checkpoint_outlives_the_other(lost, init, run, capsys):
    kept = {path: path.read_bytes() for path in run.glob("*.ckpt") if path.name != lost}
    for harm, fault in (zero_the_middle, "damaged"), (Path.unlink, "missing"):
        harm(run / lost)
        assert rnnp("train", f"resume={run}", "trainer.max_epochs=2") == 1
        said = capsys.readouterr().err
        assert f"{lost} is {fault}" in said
        assert "delete" not in said
        assert said.partition("init=")[2].split()[0].endswith(init)
    assert {path: path.read_bytes() for path in run.glob("*.ckpt")} == kept


def test_a_run_with_no_checkpoint_is_trained_again(run, birds_run):
    for path in [*run.glob("*.ckpt")]:
        path.unlink()
    assert rnnp("train", f"resume={run}") == 0
    assert same_weights(run, birds_run)


@pytest.mark.parametrize("weight", [torch.nan, 1e20])
def test_auto_passes_over_a_run_that_diverged(weight, run, capsys):
    diverged = Path(shutil.copytree(run, "outputs/diverged"))
    content = torch.load(run / "best.ckpt")
    del content["rnnp"]["training"]  # As in format 1.
    for key, values in content["state_dict"].items():
        if key.endswith("bias"):
            values.fill_(weight)
    torch.save(content, diverged / "best.ckpt")
    write_json(diverged / "run.json", read_json(run / "run.json") | {"finished": "9999"})
    assert rnnp("test", *FEW, "hydra.run.dir=tested") == 0
    assert "passes over" in capsys.readouterr().err
    assert read_result("tested").subject.checkpoint == "outputs/run/best.ckpt"


def test_a_damaged_run_json_blocks_nothing_and_is_written_again(run, capsys):
    broken = Path(shutil.copytree(run, "outputs/broken"))
    for path in run / "run.json", broken / "run.json", broken / "best.ckpt":
        path.write_text("{")
    assert rnnp("test", *FEW, "hydra.run.dir=tested") == 0
    assert "passes over" in capsys.readouterr().err
    assert read_result("tested").subject.checkpoint == "outputs/run/best.ckpt"
    assert rnnp("train", f"resume={run}") == 0
    assert read_json(run / "run.json")["training"]["epochs"] == 1


@pytest.mark.usefixtures("no_figures")
def test_resume_redoes_the_jobs_with_damaged_files(tested_sweep):
    sweep = Path(shutil.copytree(tested_sweep, "sweep", ignore=shutil.ignore_patterns("wandb")))
    damaged = [sweep / name for name in ("0/result.json", "1/episodes.npz", "3/example.npz")]
    for path in damaged:
        zero_the_middle(path)
    assert rnnp("test", "resume=sweep", "wandb.mode=disabled") == 0
    for job in "0123":
        then, now = (read_result(folder / job) for folder in (tested_sweep, sweep))
        assert now.accuracy == then.accuracy
        assert (now.config["wandb"]["mode"] == "offline") == (job == "2")
    plan = (sweep / "plan.json").read_bytes()
    assert rnnp("test", "resume=sweep", "wandb.mode=disabled", "workers=3") == 0
    assert (sweep / "plan.json").read_bytes() == plan


def test_a_report_goes_on_past_a_damaged_plan_or_example(capsys):
    sweep = write_sweep(Path("sweep"), grid(shots=[5, 10], noise=[0.4]))
    for name in "plan.json", "0/example.npz", ".rnnp-report.json":
        (sweep / name).write_text("{")
    assert len(write_report(sweep, sweep).studies[0].study.entries) == 2
    (drawing,) = refinement.moving_prototypes(standings_of(sweep))
    assert "10-shot" in drawing.caption
    said = capsys.readouterr().err
    assert "plan.json" in said
    assert "example.npz" in said

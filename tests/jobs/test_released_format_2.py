"""The plans, results and checkpoints that release 0.2.0 wrote still open, answer and resume."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from rnnp.answers import read_answers
from rnnp.data.trained_classes import TrainedClasses
from rnnp.jobs.plan import read_plan
from rnnp.jobs.targets import require_declared
from rnnp.nets import conv4
from rnnp.results import read_result
from rnnp.testers import tranfs
from support import read_json, rnnp

RELEASED = Path(__file__).parents[1] / "released/format_2"
pytestmark = pytest.mark.usefixtures("here", "no_figures")


def steps_taken(run):
    """By the optimiser, which a run that started over would count from zero."""
    (optimizer,) = torch.load(f"{run}/last.ckpt", weights_only=True)["optimizer_states"]
    state = optimizer["state"][0]
    return int(state.get("step", state.get("steps")))


def test_a_plan_may_name_any_part_that_was_built_in():
    targets = (RELEASED / "targets.txt").read_text().split()
    assert len(targets) > 20
    require_declared([{"_target_": target} for target in targets], [], [])


@pytest.mark.parametrize("model", ["feat", "pretrain", "sieve", "tranfs"])
def test_a_training_goes_on(model, monkeypatch, capsys):
    monkeypatch.setattr(tranfs, "WIDTH", 8)
    if model in ("feat", "pretrain"):
        monkeypatch.setattr(conv4, "WIDTH", 8)
    shutil.copytree(RELEASED / model, "run")
    assert read_plan(Path("run")).jobs["."]["save_every"] == 1
    assert rnnp("train", "resume=run", "trainer.max_epochs=2", "save_every=5") == 0
    assert "Epoch 1/2" not in capsys.readouterr().err
    assert read_plan(Path("run")).jobs["."]["save_every"] == 5
    then, now = (torch.load(f"{run}/last.ckpt")["rnnp"] for run in (RELEASED / model, "run"))
    assert now["training"]["steps"] == 2 * then["training"]["steps"]
    # Another Pillow draws other glyphs, whose marks join the old ones.
    before, after = (TrainedClasses.from_stored(each["trained_classes"]) for each in (then, now))
    assert before.marks <= after.marks
    assert replace(after, marks=before.marks) == before
    if model != "pretrain":  # SGD counts no steps.
        epochs = 1 if model == "sieve" else 2  # With new weights, its optimiser restarts.
        assert steps_taken("run") == epochs * steps_taken(RELEASED / model)


@pytest.mark.parametrize(("settings", "accuracy"), read_json(RELEASED / "answers.json").items())
def test_weights_score_as_they_did(settings, accuracy, monkeypatch):
    monkeypatch.setattr(conv4, "WIDTH", 8)
    for run in "feat", "sieve":
        shutil.copytree(RELEASED / run, run)
    data = "data=features", f"data.path={RELEASED.parent / 'checkpoints/features.npz'}"
    words = *data, "episodes=30", "noise=0.4", "wandb.mode=disabled", "hydra.run.dir=out"
    assert rnnp("test", *words, *settings.split()) == 0
    assert read_result("out").accuracy == pytest.approx(accuracy, abs=0.1)


def test_old_and_new_jobs_of_a_resumed_sweep_are_paired():
    sweep = Path(shutil.copytree(RELEASED / "sweep", "sweep"))
    (sweep / "1/result.json").unlink()
    assert rnnp("test", "resume=sweep") == 0
    assert (sweep / "0/result.json").read_bytes() == (RELEASED / "sweep/0/result.json").read_bytes()
    then, now = (read_result(folder / "1") for folder in (RELEASED / "sweep", sweep))
    assert now.fingerprints == then.fingerprints
    assert now.accuracy == pytest.approx(then.accuracy)
    assert len((sweep / "tables/accuracy.csv").read_text("utf-8").splitlines()) == 3


def test_saved_episodes_give_the_accuracy_of_their_result():
    saved = read_answers(RELEASED / "saved")
    assert (RELEASED / "saved" / saved.features_file).is_file()
    accuracy = 100 * (saved.answer == saved.target).mean()
    assert accuracy == pytest.approx(read_result(RELEASED / "saved").accuracy)

"""Plans and results that an earlier release wrote still open, report and resume."""

import csv
import shutil
from pathlib import Path

import pytest

from rnnp.report import write_report
from rnnp.results import read_result
from support import read_json, rnnp

RELEASED = Path(__file__).parents[1] / "released/runs"
RETRAINED = {"sieve", "tranfs"}  # Their bundled weights have changed since.
pytestmark = pytest.mark.usefixtures("here")


def copy(name):
    return Path(shutil.copytree(RELEASED / name, name))


def rows(folder):
    with (folder / "results.csv").open(encoding="utf-8-sig", newline="") as table:
        return {row["job"]: row for row in csv.DictReader(table)}


def test_a_sweep_reports_what_it_did():
    write_report([RELEASED / "sweep"], Path("report"))
    then, now = rows(RELEASED / "sweep"), rows(Path("report"))
    assert now.keys() == then.keys()
    for job, row in then.items():
        p_value, new_p_value = row.pop("p_holm"), now[job]["p_holm"]
        if row["tester"] == "oracle":
            row["tester.class"] = now[job]["tester.class"]  # It has a class of its own now.
        assert now[job].items() >= row.items()
        assert float(new_p_value or 0) == pytest.approx(float(p_value or 0))
    assert "a reference, not a rival" in Path("report/report.md").read_text(encoding="utf-8")


def test_a_new_sweep_on_the_same_model_joins_an_old_one(no_figures):
    words = "checkpoint=bundled model=protonet tester=median queries=4 episodes=4 noise=0.4 -m"
    assert rnnp("test", *words.split(), "wandb.mode=disabled", "hydra.sweep.dir=new") == 0
    [standings] = write_report([RELEASED / "sweep", "new"], Path("report")).studies
    assert len(standings.study.contests) == 1


def test_old_and_new_jobs_of_a_resumed_sweep_are_paired():
    sweep = copy("sweep")
    (sweep / "4/result.json").unlink()
    assert rnnp("test", "resume=sweep", "ways=5,21") == 1  # There are still only 20 classes.
    assert (sweep / "0/result.json").read_bytes() == (RELEASED / "sweep/0/result.json").read_bytes()
    then, now = (read_result(folder / "4") for folder in (RELEASED / "sweep", sweep))
    assert now.fingerprints == then.fingerprints
    assert now.accuracy == pytest.approx(then.accuracy)
    with (sweep / "tables/accuracy.csv").open(encoding="utf-8-sig") as table:
        assert sorted(row[0] for row in csv.reader(table)) == ["nnp", "oracle", "rnnp", "tester"]


@pytest.mark.parametrize("name", ["testers", "image_testers"])
def test_every_tester_of_a_plan_runs_as_it_did(name, monkeypatch):
    monkeypatch.setattr("rnnp.report.figures.study_pictures", lambda *_: [])
    assert rnnp("test", f"resume={copy(name)}") == 0
    now = rows(Path(name))
    for job, row in rows(RELEASED / name).items():
        assert now[job]["tester"] == row["tester"]
        if name == "testers" and row["tester"] not in RETRAINED:  # Glyphs vary with the fonts.
            assert float(now[job]["accuracy"]) == pytest.approx(float(row["accuracy"]))


def test_trainings_start_or_go_on_from_their_plan(capsys):
    trainings = copy("trainings")
    shutil.copy(trainings / "0/last.ckpt", trainings / "0/best.ckpt")
    assert rnnp("train", "resume=trainings", "trainer.max_epochs=2") == 0
    said = capsys.readouterr().err
    assert (said.count("Epoch 1/2"), said.count("Epoch 2/2")) == (2, 3)
    models = [read_json(trainings / f"{job}/run.json")["model"]["name"] for job in range(3)]
    assert models == ["protonet", "feat", "pretrain"]


def test_a_plan_that_trains_tranfs_gives_weights_to_test():
    assert rnnp("train", f"resume={copy('tranfs')}") == 0
    tested = "checkpoint=bundled", "model=protonet", "data=glyphs", "backbone.image_size=16"
    assert rnnp("test", *tested, "tester=tranfs", "tester.weights=tranfs", "episodes=2") == 0

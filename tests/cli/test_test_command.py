"""`rnnp test`, as a user types it."""

import csv
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from rnnp.evaluation import scorer
from rnnp.testers import RNNP
from support import blobs, read_json, read_wandb_run, rnnp

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.usefixtures("here")


def result_of(*settings):
    """Run one job, and return its result with the per-episode accuracies."""
    before = set(Path().glob("outputs/test/*"))
    assert rnnp("test", "episodes=20", "wandb.mode=disabled", *settings) == 0
    (folder,) = set(Path().glob("outputs/test/*")) - before
    return read_json(folder / "result.json") | {
        "each": np.load(folder / "episodes.npz")["accuracy"].tolist()
    }


def on(path):
    return "data=features", f"data.path={path}"


def test_the_first_command_works_as_typed_and_is_quiet():
    command = [sys.executable, ROOT / "test.py", "+tester=rnnp", "noise=0.2", "-m"]
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, done.stderr
    for words in "data=mini_imagenet", "split=test", "backbone=conv4", "bundled features":
        assert words in " ".join(done.stdout.split())
    said = [line for line in done.stderr.splitlines() if line.strip() and "%|" not in line]
    assert [line.split()[0] for line in said] == ["Computing", "Report:", "W&B"]
    assert "wandb sync" in said[-1]
    (result,) = map(read_json, Path().glob("outputs/test/*/0/result.json"))
    assert (result["episodes"], result["noise_realised"]) == (1000, 0.2)
    assert result["config"]["model"]["name"] == "feat"


def test_a_sweep_pairs_its_jobs_and_logs_a_run_for_each(tested_sweep):
    results = [read_json(tested_sweep / f"{job}/result.json") for job in range(4)]
    for nnp, refined in zip(results[:2], results[2:], strict=True):
        assert nnp["gain"] == 0
        assert refined["baseline_accuracy"] == nnp["accuracy"]
        assert refined["fingerprints"] == nnp["fingerprints"]
    assert results[3]["gain"] > results[3]["gain_ci95"] > 0

    runs = [read_wandb_run(tested_sweep / str(job)) for job in range(4)]
    assert len({run["id"] for run in runs}) == 4
    for run, result in zip(runs, results, strict=True):
        assert run["group"] == tested_sweep.name
        assert run["config"].items() >= result["config"].items()
        assert run["history"][0]["test/accuracy"] == result["accuracy"]


def test_episodes_do_not_depend_on_the_batch_size_or_the_workers(features_file, monkeypatch):
    settings = *on(features_file), "tester=rnnp", "noise=0.3"
    expected = result_of(*settings)["each"]
    monkeypatch.setattr(scorer, "MOST_EPISODES_AT_ONCE", 3)
    assert result_of(*settings, "workers=1")["each"] == expected
    assert result_of(*settings, "seed=1")["each"] != expected


def test_the_baseline_stays_unnormalised_and_unaided(features_file):
    plain = result_of(*on(features_file), "noise=0.4")
    for setting in "normalize=true", "tester=oracle":
        other = result_of(*on(features_file), "noise=0.4", setting)
        assert other["baseline_accuracy"] == plain["accuracy"] != other["accuracy"]
    assert other["gain"] > 5


def test_a_tester_that_writes_into_its_task_cannot_spoil_the_baseline(features_file, monkeypatch):
    honest = result_of(*on(features_file))["accuracy"]
    forward = RNNP.forward

    def scribble(self, task):
        prediction = forward(self, task)
        task.support.zero_(), task.labels.zero_()
        return prediction

    monkeypatch.setattr(RNNP, "forward", scribble)
    assert result_of(*on(features_file), "tester=rnnp")["baseline_accuracy"] == honest


def test_a_failed_job_is_listed_and_the_others_go_on(features_file, capsys):
    sweep = *on(features_file), "ways=5,50,3", "episodes=5", "hydra.sweep.dir=sweep", "-m"
    assert rnnp("test", *sweep) == 1
    assert "needs 50 classes" in " ".join(capsys.readouterr().out.split())
    assert sorted(path.parent.name for path in Path().glob("sweep/*/result.json")) == ["0", "2"]
    with Path("sweep/results.csv").open(encoding="utf-8-sig") as table:
        assert len(list(csv.DictReader(table))) == 3


@pytest.mark.usefixtures("no_figures")
def test_a_resumed_sweep_runs_only_what_is_missing(tested_sweep):
    shutil.copytree(tested_sweep, "sweep", ignore=shutil.ignore_patterns("wandb"))
    Path("sweep/2/result.json").unlink()
    untouched = Path("sweep/3/result.json").stat().st_mtime_ns
    assert rnnp("test", "resume=sweep", "wandb.mode=disabled") == 0
    assert Path("sweep/3/result.json").stat().st_mtime_ns == untouched
    redone, first = (read_json(f / "2/result.json") for f in (Path("sweep"), tested_sweep))
    assert redone["accuracy"] == first["accuracy"]
    assert rnnp("test", "resume=sweep", "noise=0.2") == 1
    assert rnnp("test", "hydra.run.dir=sweep") == 1


@pytest.mark.parametrize("target", ["trap.Trap", "rnnp.util.files.write_text"])
@pytest.mark.parametrize("group", ["tester", "corruption", "data", "callbacks", "logger"])
def test_a_stored_plan_cannot_import_or_call_what_it_likes(target, group, tested_sweep, capsys):
    plan = read_json(tested_sweep / "plan.json")
    job = plan["jobs"]["0"]
    job[group] = (job.get(group) or {}) | {"extra": {"_target_": target}}
    Path("run/0/.hydra").mkdir(parents=True)
    Path("run/plan.json").write_text(json.dumps(plan))
    Path("run/0/.hydra/config.yaml").write_text(f"_target_: {target}")
    Path("trap.py").write_text("open('imported', 'w')")
    assert rnnp("test", "resume=run", "--config-dir", ".") == 1
    assert "no config names" in capsys.readouterr().err
    assert not Path("imported").exists()


@pytest.mark.parametrize("jobs", [None, {}, {"0": 3}, {"../out": {}}])
def test_a_damaged_plan_gets_one_line(jobs, tested_sweep, capsys):
    plan = read_json(tested_sweep / "plan.json") | {"jobs": jobs}
    plan["overrides"]["../out"] = []
    Path("plan.json").write_text(json.dumps(plan))
    assert rnnp("test", "resume=.") == 1
    assert "is damaged" in capsys.readouterr().err


def test_a_part_from_outside_resumes_with_its_folder(features_file, capsys):
    Path("mine/tester").mkdir(parents=True)
    Path("mine/tester/own.yaml").write_text("name: own\n_target_: rnnp.testers.nnp.NNP\n")
    own = "--config-dir", "mine", "wandb.mode=disabled"
    assert rnnp("test", *own, *on(features_file), "tester=own", "hydra.run.dir=run") == 0
    Path("run/result.json").unlink()
    assert rnnp("test", "resume=run") == 1
    assert "--config-dir" in capsys.readouterr().err
    assert rnnp("test", "resume=run", *own) == 0
    assert Path("run/result.json").exists()


@pytest.mark.parametrize("name", ["a b", "a,b", "lr=0.1", "café (2) [x] & 'y' #1", "${z}", "007"])
def test_paths_work_as_typed(name, features_file):
    Path(name).mkdir()
    path = shutil.copy(features_file, f"{name}/{name}.npz")
    assert result_of(*on(path))["config"]["data"]["path"] == Path(path).as_posix()


def test_commas_between_paths_sweep(features_file, capsys):
    for name in "a,b.npz", "c.npz":
        shutil.copy(features_file, name)
    assert rnnp("test", *on("a,b.npz,c.npz"), "--cfg", "-m") == 0
    assert re.findall(r"path: .*/(.*)", capsys.readouterr().out) == ["a,b.npz", "c.npz"]


def test_changed_features_are_never_served_stale():
    for seed in 0, 1:
        features, labels = blobs(seed=seed, noise=2 + seed)
        np.savez("f.npz", features=features, labels=labels)
        accuracy = result_of(*on("f.npz"))["accuracy"]
        assert (accuracy > 60) == (seed == 0)


@pytest.fixture
def bad_files(here):
    features, labels = blobs()
    features[3, 1] = np.nan
    np.savez("nan.npz", features=features, labels=labels)
    np.savez("short.npz", features=features[40:330], labels=labels[:3])
    np.savez("objects.npz", features=features, labels=labels.astype(object))
    Path("broken.ckpt").write_bytes(b"PK\x03\x04 and no more")


@pytest.mark.usefixtures("bad_files")
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("+alpha=0.5", "Unknown key 'alpha'"),
        ("+tester=rnnp +alpha=0.5", "did you mean tester.alpha"),
        ("nosie=0.2", "did you mean noise"),
        ("noise=20", "0.2 for 20%"),
        ("noise=0,0.2", "add -m"),
        ("noise=0.2 noise=0.4", "given twice"),
        ("tester=rnnp tester.alpha=1", "strictly between 0 and 1"),
        ("tester=rnnp tester.beta=5", "use 4 or less"),
        ("tester=rnnp tester.temperature=hot", "auto or a number"),
        ("checkpoint=", "write key=value"),
        ("tester=null", "choose from"),
        ("seed=range(0) -m", "no job to run"),
        ("trainer.devices=two", "use a number"),
        ("trainer.limit_test_batches=1", "lower episodes"),
        ("experiment=bundled_feat", "train.py"),
        ("backbone=timm backbone.pretrained=no", "true or false"),
        ("tester=nnp,lda tester.alpha=0.5,0.7 -m", "tester=nnp has no setting tester.alpha"),
        ("tester=rnpp", "choose from"),
        ("tester=nnp,rnnp baseline=sieve -m", "use one of nnp, rnnp"),
        ("baseline=nnp,rnnp -m", "can't be swept"),
        ("tester=jocor", "needs the images"),
        ("experiment=table5 -m", "needs the images"),
        ("ways=21", "the data has 20"),
        ("queries=600", "has 600 images"),
        ("split=train", "choose from test, val"),
        ("episodes=0", "whole number"),
        ("model=feat normalize=true", "expects raw features"),
        ("model=protonet,feat tester=tranfs -m", "another backbone"),
        ("model=tranfs", "trains a tester"),
        ("model=feat model.temperature=3", "no effect on a test"),
        ("model=pretrain data=glyphs", "python train.py model=pretrain data=glyphs"),
        ("checkpoint=bundled backbone=timm", "holds conv4"),
        ("checkpoint=missing.ckpt", "no checkpoint at"),
        ("checkpoint=broken.ckpt", "is damaged"),
        ("data=features", "add data.path"),
        ("data=features data.path=nan.npz", "first in row 3"),
        ("data=features data.path=short.npz", "one class for each"),
        ("data=features data.path=objects.npz", "not Python objects"),
        ("trainer.no_such_option=1", "no_such_option"),
    ],
)
def test_bad_input_gets_one_line(settings, message, capsys):
    assert rnnp("test", *settings.split()) == 1
    printed = capsys.readouterr()
    assert not printed.out
    (line,) = printed.err.splitlines()
    assert message in line
    assert not list(Path().glob("outputs/**/result.json"))


def test_auto_takes_the_newest_matching_run_and_never_mixes_data(trained_run, capsys):
    shutil.copytree(trained_run, "outputs/train/mine", ignore=shutil.ignore_patterns("wandb"))
    subject = result_of()["subject"]
    assert (subject["data"], Path(subject["checkpoint"]).parent.name) == ("glyphs", "mine")
    assert result_of("data=mini_imagenet")["subject"]["checkpoint"] == "bundled"
    capsys.readouterr()
    assert rnnp("test", "model=protonet,feat", "-m") == 1
    assert re.search("feat on glyphs.*protonet on mini_imagenet", capsys.readouterr().err)
    Path("outputs/train/mine/run.json").unlink()
    assert result_of()["subject"]["checkpoint"] == "bundled"


@pytest.mark.parametrize("model", ["protonet", "feat"])
def test_the_bundled_models_are_accurate_and_rnnp_helps_them(model):
    assert result_of(f"model={model}", "split=val", "queries=100")["accuracy"] > 58
    noisy = result_of(f"model={model}", "split=val", "tester=rnnp", "noise=0.4", "shots=10")
    assert noisy["gain"] > 0


@pytest.mark.parametrize("tester", ["rnnp_cutmix", "coteaching_plus"])
def test_testers_that_need_images_run_on_them(tester, trained_run):
    small = "ways=2", "shots=2", "queries=2", f"checkpoint={trained_run}"
    assert len(result_of(f"tester={tester}", *small)["each"]) == 20


def test_a_timm_backbone_needs_no_checkpoint():
    timm = "backbone=timm", "backbone.name=test_resnet", "backbone.pretrained=false"
    subject = result_of(*timm, "backbone.image_size=24", "data=glyphs")["subject"]
    assert (subject["backbone"], subject["checkpoint"]) == ("test_resnet", None)
    assert subject["preprocessing"]["geometry"]["size"] == 24


def test_a_config_with_a_built_in_name_is_refused(capsys):
    Path("mine/tester").mkdir(parents=True)
    Path("mine/tester/rnnp.yaml").write_text("name: rnnp\n")
    assert rnnp("test", "--config-dir", "mine") == 1
    assert "rename it" in capsys.readouterr().err

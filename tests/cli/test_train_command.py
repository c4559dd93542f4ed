"""`rnnp train`, as a user types it."""

import errno
import logging
import os
import re
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from PIL import Image

from rnnp.data.sources.glyphs import Glyphs
from rnnp.engine import embedding
from rnnp.engine.checkpointing import VAL_ACCURACY, KeepBestAndLast
from rnnp.errors import InputError
from rnnp.models.backbone_learner import BackboneLearner
from rnnp.nets.checkpoint import read_checkpoint
from rnnp.nets.conv4 import conv4
from rnnp.util.fingerprint import fingerprint
from support import TINY_TRAINING, blobs, read_json, read_wandb_run, rnnp, same_weights

pytestmark = pytest.mark.usefixtures("here")
PRETRAIN = "model=pretrain", "model.batch_size=8", "trainer.limit_train_batches=3", "episodes="


def train(folder, *settings):
    """A setting with no value takes a tiny default out."""
    typed = dict(s.split("=", 1) for s in (*TINY_TRAINING, "wandb.mode=disabled", *settings))
    return rnnp("train", f"hydra.run.dir={folder}", *(f"{k}={v}" for k, v in typed.items() if v))


def test_the_first_of_the_best_epochs_is_kept(monkeypatch):
    scores = iter([30.0, 70.0, 70.0, 50.0])
    monkeypatch.setattr(
        BackboneLearner,
        "on_validation_epoch_end",
        lambda self: self.log(VAL_ACCURACY, next(scores)),
    )
    assert train("run", "episodes=1", "trainer.max_epochs=4") == 0
    best, last = (torch.load(f"run/{name}.ckpt", weights_only=True) for name in ("best", "last"))
    assert (best["epoch"], last["epoch"]) == (1, 3)
    assert not same_weights("run/best.ckpt", "run/last.ckpt")
    assert read_json("run/run.json")["val_accuracy"] == 70


def test_each_validation_is_logged(trained_run):
    history = read_wandb_run(trained_run)["history"]
    accuracies = [row["val/accuracy"] for row in history if "val/accuracy" in row]
    assert len(accuracies) == 2
    assert read_json(trained_run / "run.json")["val_accuracy"] == pytest.approx(max(accuracies))


def test_a_fast_dev_run_shows_its_profile_and_leaves_no_checkpoint(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("pytorch_lightning"), "propagate", True)
    assert train("run", "trainer.fast_dev_run=true", "trainer.profiler=simple") == 0
    assert re.search(r"run_training_batch\s+\|[^|]+\|\s+1\s", caplog.text)
    assert not list(Path().rglob("*.ckpt"))
    assert rnnp("test", "trainer.fast_dev_run=true", "hydra.run.dir=out") == 0
    assert read_json("out/result.json")["episodes"] == 1


def test_training_learns_and_says_that_glyphs_is_a_demonstration(capsys):
    common = "trainer.max_epochs=1", "validation.episodes=30", "queries=4"
    assert train("untrained", *common, "episodes=1", "model.optimizer.rate=1e-9") == 0
    assert train("trained", *common, "episodes=80") == 0
    before, after = (
        read_json(f"{run}/run.json")["val_accuracy"] for run in ("untrained", "trained")
    )
    assert after > before + 10
    assert "data=mini_imagenet" in capsys.readouterr().err


def test_an_episodic_run_starts_from_a_pre_trained_backbone():
    assert train("first", *PRETRAIN, "trainer.max_epochs=1", "model.early_sizes=[16]") == 0
    assert train("second", "model=feat", "init=first", "model.optimizer.rate=1e-12") == 0
    first, second = (read_checkpoint(Path(run)).network() for run in ("first", "second"))
    for ours, theirs in zip(first.backbone.parameters(), second.backbone.parameters(), strict=True):
        torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("model", [("model=feat",), PRETRAIN], ids=["feat", "pretrain"])
def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(model, monkeypatch):
    assert train("unbroken", *model, "trainer.max_epochs=3") == 0

    def interrupt(self, trainer, module, batch, index):
        if trainer.global_step == 4:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(KeepBestAndLast, "on_train_batch_start", interrupt)
        assert train("broken", *model, "trainer.max_epochs=3") != 0
    assert not Path("broken/run.json").exists()
    assert rnnp("train", "resume=broken") == 0
    assert same_weights("unbroken/last.ckpt", "broken/last.ckpt")
    assert same_weights("unbroken/best.ckpt", "broken/best.ckpt")


def test_a_full_disk_leaves_the_earlier_checkpoint_whole(monkeypatch, capsys):
    assert train("run", "trainer.max_epochs=1") == 0
    earlier, sync = Path("run/last.ckpt").read_bytes(), os.fsync

    def full(descriptor):
        if os.fstat(descriptor).st_size > 100_000:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        sync(descriptor)

    monkeypatch.setattr(os, "fsync", full)
    assert rnnp("train", "resume=run", "trainer.max_epochs=2") == 1
    assert "No space left" in capsys.readouterr().err
    assert Path("run/last.ckpt").read_bytes() == earlier
    assert not list(Path("run").glob(".*.partial"))


def test_a_bad_resume_leaves_a_finished_run_as_it_was(monkeypatch):
    def files():
        return {path.name: path.read_bytes() for path in Path("run").iterdir() if path.is_file()}

    assert train("run", "trainer.max_epochs=1") == 0
    before = files()
    assert before.keys() >= {"plan.json", "run.json", "best.ckpt", "last.ckpt"}
    assert rnnp("train", "resume=run", "trainer.max_epochs=2", "trainer.device=1") == 1
    assert rnnp("train", "resume=run", "trainer.max_epochs=2", "--cfg") == 0
    assert files() == before
    Path("file").touch()
    monkeypatch.setenv("RNNP_CACHE", "file")
    assert rnnp("train", "resume=run", "trainer.max_epochs=2") == 1
    assert files() == before


@pytest.mark.parametrize(
    ("first", "expected"),
    [
        ("trainer.max_time.minutes=5", {"minutes": 5, "hours": 2}),
        ("trainer.max_time=00:01:00:00", {"hours": 2}),
        ("trainer.max_time=", {"hours": 2}),
    ],
)
def test_resuming_may_change_a_nested_setting(first, expected, capsys):
    assert train("run", "trainer.max_epochs=1", first) == 0
    capsys.readouterr()
    assert rnnp("train", "resume=run", "trainer.max_time.hours=2", "--cfg") == 0
    assert yaml.safe_load(capsys.readouterr().out)["trainer"]["max_time"] == expected


def test_a_folder_keeps_the_split_that_it_was_trained_with(capsys):
    for name in range(15):
        Path(f"photos/{name}").mkdir(parents=True)
        for shade in range(7):
            Image.new("L", (16, 16), 15 * name + shade).save(f"photos/{name}/{shade}.png")
    data = "data=folder", "data.path=photos"
    assert train("run", *data, "data.seed=3", "backbone.image_size=16", "trainer.max_epochs=1") == 0
    capsys.readouterr()
    assert rnnp("test", "checkpoint=run", *data, "--cfg") == 0
    assert yaml.safe_load(capsys.readouterr().out)["data"]["seed"] == 3
    assert rnnp("test", "checkpoint=run", *data, "data.seed=0") == 1
    assert "The weights were trained on" in capsys.readouterr().err


def test_launched_ranks_must_match_the_devices_and_the_folder(trained_run, monkeypatch, capsys):
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "2")
    monkeypatch.setenv("SLURM_PROCID", "0")
    assert train("run") == 1
    assert "2 processes were launched" in capsys.readouterr().err
    assert train(trained_run, "trainer.devices=2") == 1
    assert "already holds a run" in capsys.readouterr().err


def test_resnet12_trains_in_mixed_precision(birds):
    tiny = "ways=2", "shots=1", "queries=1", "episodes=1", "validation.episodes=1"
    recipe = "backbone=resnet12", "trainer.precision=bf16-mixed", "trainer.max_epochs=1"
    data = "data=folder", f"data.path={birds}", "backbone.image_size=16"
    assert train("run", "model=feat", *data, *tiny, *recipe) == 0
    assert read_checkpoint(Path("run")).network().backbone.dim == 640


@pytest.mark.parametrize("model", ["sieve", "tranfs"])
def test_a_trained_tester_is_used_by_its_run_folder(model, trained_run):
    source = f"init={trained_run}" if model == "tranfs" else f"model.backbones=['{trained_run}']"
    assert (
        train(
            "run",
            f"model={model}",
            source,
            "queries=",
            "model.batch_size=2",
            "trainer.max_epochs=1",
        )
        == 0
    )
    tester = f"tester={model}", "tester.weights=run", f"checkpoint={trained_run}"
    assert rnnp("test", *tester, "episodes=2", "wandb.mode=disabled", "hydra.run.dir=out") == 0
    trained = (tensor.numpy() for _, tensor in sorted(read_checkpoint("run").weights.items()))
    assert read_json("out/result.json")["fingerprints"]["tester"] == fingerprint(*trained)


def test_a_sieve_learns_on_one_feature_file_and_is_tested_on_another(capsys):
    for name, classes, seed in ("base", 7, 1), ("novel", 6, 2), ("few", 5, 3):
        features, labels = blobs(classes, noise=1.5, seed=seed)
        np.savez(name, features=features, labels=labels)
    small = "model=sieve", "data=features", "queries=", "model.rounds=1", "model.width=8"
    small += "model.batch_size=2", "trainer.max_epochs=1"
    accuracies = []
    for run, episodes, rate in ("raw", 2, 1e-9), ("trained", 120, 0.01):
        words = "data.path=base.npz", f"episodes={episodes}", f"model.optimizer.rate={rate}"
        assert train(run, *small, *words) == 0
        test = "test", "tester=sieve", f"tester.weights={run}", "data=features", "noise=0.4"
        test += "episodes=50", "wandb.mode=disabled"
        assert rnnp(*test, "data.path=novel.npz", f"hydra.run.dir={run}-tested") == 0
        accuracies.append(read_json(f"{run}-tested/result.json")["accuracy"])
    assert accuracies[1] > accuracies[0] + 1

    capsys.readouterr()
    assert rnnp(*test, "data.path=base.npz") == 1
    assert "trained on 4 of these 7 classes" in capsys.readouterr().err
    further = "data.path=novel.npz", "model.weights=raw", "model.others=[few.npz]"
    assert train("further", *small, *further) == 0
    (planned,) = (job["model"] for job in read_json("further/plan.json")["jobs"].values())
    assert [planned["weights"], *planned["others"]] == [*map(os.path.abspath, ("raw", "few.npz"))]
    test = *test[:2], "tester.weights=further", *test[3:]
    for file, said in ("base", "trained on 4 of these 7"), ("few", "trained on 5 of these 5"):
        assert rnnp(*test, f"data.path={file}.npz") == 1
        assert said in capsys.readouterr().err
    assert train("few", *small, "data.path=few.npz") == 1
    assert "use a file with more classes" in capsys.readouterr().err
    assert train("idle", *small, "data.path=base.npz", "model.backbones=[bundled]") == 1
    assert "the file has the features" in capsys.readouterr().err


def test_runs_are_seeds_of_one_recipe_only_if_they_start_from_the_same_weights(trained_run):
    content = torch.load(trained_run / "best.ckpt", weights_only=True)
    del content["rnnp"]["training"]  # As in format 1.
    recipes = []
    for seed, change in enumerate([0, 0, 0.1]):
        content["state_dict"]["network.backbone.body.0.0.weight"] += change
        Path(f"start-{seed % 2}").mkdir(exist_ok=True)
        torch.save(content, start := f"start-{seed % 2}/best.ckpt")
        assert train(seed, f"init={start}", f"seed={seed}", "trainer.max_epochs=1") == 0
        recipes.append(read_checkpoint(str(seed)).training["recipe"])
    assert recipes[0] == recipes[1] != recipes[2]


def test_features_are_embedded_once_per_weights_and_preprocessing(monkeypatch):
    passes, save = [], embedding.save_values
    monkeypatch.setattr(embedding, "save_values", lambda *given: passes.append(save(*given)))
    embed = embedding.Embedder(batch=50)
    backbone = conv4(24).eval()
    store = Glyphs().open("val", backbone.preprocessing.geometry)

    features = embed(store, backbone, per_class=2)
    alone = backbone(store[torch.tensor([1])])
    torch.testing.assert_close(features.values[1:2], alone, atol=1e-5, rtol=1e-4)
    embed(store, backbone, per_class=2)
    assert len(passes) == 1

    backbone.body[0][1].running_mean += 0.01
    embed(store, backbone, per_class=2)
    flipped = conv4(24, "bgr").eval()
    flipped.load_state_dict(backbone.state_dict())
    embed(store, flipped, per_class=2)
    other_images = Glyphs().open("test", backbone.preprocessing.geometry)
    embed(other_images, backbone, per_class=2)
    assert len(passes) == 4


class RunsCode:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_a_checkpoint_cannot_run_code_or_come_from_the_future(trained_run):
    content = torch.load(trained_run / "best.ckpt", weights_only=True)
    torch.save(content | {"extra": RunsCode()}, "code.ckpt")
    with pytest.raises(InputError, match="more than weights"):
        read_checkpoint(Path("code.ckpt"))
    assert not Path("ran").exists()
    content["rnnp"]["format"] += 1
    torch.save(content, "newer.ckpt")
    with pytest.raises(InputError, match="upgrade rnnp"):
        read_checkpoint(Path("newer.ckpt"))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("init=missing", "no checkpoint at"),
        ("init=bundled backbone=timm", "holds conv4"),
        ("experiment=resnet12_mini_feat", "add init=FOLDER"),
        ("data=mini_imagenet", "data.download=true"),
        ("data=features data.path=f.npz", "needs images"),
        ("model=tranfs", "init=bundled"),
        ("model.optimizer.name=lion", "choose from"),
        ("resume=nowhere", "has no plan.json"),
        ("model.temperature=1,-1 -m", "above 0"),
        ("model=feat corruption=flip", "keep their counts"),
        ("corruption=lookalike noise=0.2", "trains on images"),
        ("validation.noise=0.9", "none of its 5 labels right"),
        ("validation.noise=40", "validation episodes, noise=40 is invalid"),
        ("model=tranfs init=bundled validation.shots=0", "validation episodes, shots=0"),
        ("model.augmentation.jitter=3", "use a share"),
        ("model.optimizer.drop_by=0.1", "schedule=drops"),
        ("trainer.profiler=quick", "Lightning refuses"),
        ("trainer.strategy=dpp", "choose from"),
        ("model=pretrain episodes=5", "episodes has no effect"),
        ("model=sieve backbone=resnet12", "backbone has no effect"),
        ("tester=tranfs", "add model=tester"),
        ("metrics=f1", "give it to test.py"),
        ("model=tester", "add tester=NAME"),
        ("model=tester tester=rnnp init=bundled", "no parameters"),
    ],
)
def test_bad_input_is_named(settings, message, capsys):
    assert rnnp("train", *settings.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(Path().rglob("plan.json"))

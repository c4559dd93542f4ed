"""Several processes: DDP, the launchers, a shared cache, and signals."""

import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from joblib.externals.loky.backend import context as loky_context
from torch.distributed.run import main as torchrun

from process_support import InThisEnvironment, running
from rnnp.cli import main
from rnnp.data.batches import Batches
from rnnp.engine.loaders import BatchData
from rnnp.nets.checkpoint import read_checkpoint
from rnnp.results import read_result
from rnnp.util.files import build_once, write_text
from support import ON_BIRDS, TINY_TRAINING, read_json, read_wandb_run, rnnp

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.usefixtures("here")


@pytest.fixture(autouse=True)
def _ranks_start_quickly(monkeypatch):
    start = torch.multiprocessing.start_processes

    def start_from_the_server(function, **options):
        return start(InThisEnvironment(function), **options | {"start_method": "forkserver"})

    monkeypatch.setattr(torch.multiprocessing, "start_processes", start_from_the_server)


class Numbers(Batches):
    def __len__(self):
        return 5

    def __getitem__(self, number):
        return number


def dealt(loader, rank, step):
    data = BatchData(Numbers(), test=Numbers())
    strategy = SimpleNamespace(root_device=SimpleNamespace(type="cpu"))
    data.trainer = SimpleNamespace(
        world_size=2,
        global_rank=rank,
        global_step=step,
        accumulate_grad_batches=1,
        strategy=strategy,
    )
    return list(loader(data))


def test_ranks_and_epochs_train_on_different_batches():
    numbers = [
        n
        for step in (0, 3)
        for rank in (0, 1)
        for n in dealt(BatchData.train_dataloader, rank, step)
    ]
    assert sorted(numbers) == list(range(12))


def test_ranks_test_on_every_batch_between_them():
    shares = [dealt(BatchData.test_dataloader, rank, 9) for rank in (0, 1)]
    assert shares == [[0, 2, 4], [1, 3, 0]]


def test_two_ranks_train():
    """They take the steps of one rank that accumulates two episodes at a time."""
    common = "episodes=6", "queries=2", "validation.episodes=4", "trainer.log_every_n_steps=1"
    common += "trainer.max_epochs=1", "model.optimizer.name=sgd", "model.optimizer.rate=0.1"
    assert rnnp("train", *common, "trainer.devices=2", "hydra.run.dir=two") == 0
    assert sum("train/loss" in row for row in read_wandb_run("two")["history"]) == 3
    for run, episodes in ("both", 2), ("single", 1):
        alone = f"trainer.accumulate_grad_batches={episodes}", "wandb.mode=disabled"
        assert rnnp("train", *common, *alone, f"hydra.run.dir={run}") == 0
    two, both, single = (
        read_checkpoint(run).weights["network.backbone.body.0.0.weight"]
        for run in ("two", "both", "single")
    )
    assert (two - both).norm() < 0.01 * (two - single).norm()


def test_ranks_of_torchrun_train_a_tester_on_features_that_are_not_cached(
    birds, birds_run, monkeypatch
):
    ranks = "--nproc-per-node=2", "--start-method=fork", "--run-path"
    with socket.create_server(("127.0.0.1", 0)) as free:
        meeting = "--master-addr=127.0.0.1", f"--master-port={free.getsockname()[1]}"
    words = "model=tranfs", f"init={birds_run}", f"data.path={birds}", "data.seed=3", *ON_BIRDS
    words += "trainer.devices=2", "hydra.run.dir=run"
    monkeypatch.setenv("RNNP_CACHE", "empty cache")
    with running(torchrun, [*ranks, *meeting, str(ROOT / "train.py"), *words]) as launcher:
        launcher.join(600)
        assert launcher.exitcode == 0
    assert read_json("run/run.json")["training"]["devices"] == 2


def test_a_batch_that_a_rank_repeats_counts_once_in_validation(features_file):
    words = "model=tranfs", "data=features", f"data.path={features_file}", "wandb.mode=disabled"
    words += "ways=3", "episodes=2", "trainer.max_epochs=1", "model.optimizer.rate=1e-30"
    words += "model.batch_size=1", "validation.episodes=3"
    for devices in 1, 2:
        assert rnnp("train", *words, f"trainer.devices={devices}", f"hydra.run.dir={devices}") == 0
    assert read_json("1/run.json")["val_accuracy"] == read_json("2/run.json")["val_accuracy"]


def test_a_requeue_checkpoint_in_the_working_folder_is_left_alone(trained_run, monkeypatch):
    Path("hpc_ckpt_1.ckpt").write_text("of another run")
    for name, value in {"NTASKS": "1", "JOB_NAME": "job", "JOB_ID": "1"}.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    unseen = "backbone.image_size=17", "wandb.mode=disabled"  # So that images are embedded.
    assert rnnp("test", f"checkpoint={trained_run}", "episodes=2", *unseen) == 0


@pytest.mark.usefixtures("no_figures")
def test_one_and_two_devices_agree_episode_by_episode(trained_run, monkeypatch):
    settings = f"checkpoint={trained_run}", "tester=rnnp", "noise=0.4", "episodes=150"
    # Three shapes of episode, so that one of the two ranks has to repeat a batch.
    settings += "save_episodes=true", "ways=3-5", "metrics=[f1,worst_calibration]"
    assert rnnp("test", *settings, "hydra.run.dir=one") == 0
    monkeypatch.setenv("RNNP_CACHE", "empty cache")
    assert rnnp("test", *settings, "trainer.devices=2", "hydra.sweep.dir=two", "-m") == 0
    one, two = (read_result(job).logged() | {"test/seconds": 0} for job in ("one", "two/0"))
    assert one == pytest.approx(two, abs=1e-4)
    assert "test/metrics/f1" in one
    one, two = np.load("one/episodes.npz"), np.load("two/0/episodes.npz")
    for name in "accuracy", "baseline_accuracy", "noise":
        np.testing.assert_array_equal(one[name], two[name])
    one, two = np.load("one/answers.npz"), np.load("two/0/answers.npz")
    for name in "support", "query", "answer", "pictured", "query_images":
        np.testing.assert_array_equal(one[name], two[name])


@pytest.mark.usefixtures("no_figures")
@pytest.mark.parametrize(
    "launcher",
    [("hydra/launcher=joblib", "hydra.launcher.n_jobs=2"), ("hydra/launcher=submitit_local",)],
)
def test_a_launcher_gives_the_same_results_and_survives_a_failure(
    launcher, features_file, tested_sweep, monkeypatch
):
    monkeypatch.setattr(loky_context, "_DEFAULT_START_METHOD", "forkserver")  # For joblib.
    data = "data=features", f"data.path={features_file}", "episodes=40", "hydra.sweep.dir=sweep"
    assert rnnp("test", *data, "tester=rnnp", "noise=0.4", "ways=50,5", *launcher, "-m") == 1
    assert "50 classes" in read_json("sweep/0/error.json")["message"]
    expected = read_json(tested_sweep / "3/result.json")["accuracy"]
    assert read_json("sweep/1/result.json")["accuracy"] == expected


def test_jobs_that_share_a_cache_build_it_once(here):
    entry, builds = here / "entry.txt", []

    def build():
        builds.append(time.sleep(0.1))
        write_text(entry, "whole")

    def ask(_):
        build_once(entry, build, lambda: True)
        return entry.read_text()

    (here / ".entry.txt.0123.partial").write_text("left by a kill")
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(ask, range(4))) == ["whole"] * 4
    assert len(builds) == 1
    assert not list(here.glob(".*.partial"))


def test_sigterm_exits_non_zero_and_leaves_a_run_to_resume():
    words = "train", *TINY_TRAINING, "hydra.run.dir=run"
    with running(main, [*words, "trainer.max_epochs=100000"]) as training:
        while training.is_alive() and not Path("run/last.ckpt").exists():
            time.sleep(0.05)
    assert training.exitcode == 128 + signal.SIGTERM
    assert not Path("run/run.json").exists()
    done = torch.load("run/last.ckpt", weights_only=True)["epoch"] + 1
    assert rnnp("train", "resume=run", f"trainer.max_epochs={done + 1}") == 0
    assert torch.load("run/last.ckpt", weights_only=True)["epoch"] == done

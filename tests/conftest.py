import gc
import os

import numpy as np
import pytest
import torch
from PIL import Image

from hydra_support import spare_repeats
from photo_support import COLOURS, make_checkpoint, make_photos, save_photo
from rnnp.util.process import collect_garbage_rarely
from support import ON_BIRDS, TINY_TRAINING, blobs, rnnp

# Many tests expect exact bits or two devices, so they run on the CPU even where there is a GPU.
os.environ["CUDA_VISIBLE_DEVICES"] = ""
collect_garbage_rarely()


def pytest_collection_finish():
    gc.freeze()  # The libraries are imported by now, and their objects need no more scanning.


@pytest.fixture(scope="session", autouse=True)
def _private_folders(tmp_path_factory):
    """Tests touch neither the user's cache nor a model hub."""
    with pytest.MonkeyPatch.context() as patch:
        for name in "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR":
            patch.setenv(name, str(tmp_path_factory.mktemp(name.lower())))
        # The workers share one cache, so that only one of them draws and embeds the glyphs.
        own = tmp_path_factory.getbasetemp()
        cache = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "rnnp_cache"
        cache.mkdir(exist_ok=True)
        patch.setenv("RNNP_CACHE", str(cache))
        patch.setenv("HF_HUB_OFFLINE", "1")
        patch.setenv("RNNP_PRECISION", "float32")  # The same answers on any machine.
        yield


@pytest.fixture(scope="session", autouse=True)
def _quick_hydra():
    with pytest.MonkeyPatch.context() as patch:
        spare_repeats(patch)
        yield


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty working folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def coloured_photos(here, monkeypatch):
    """A working folder with `photos/`, three more in `new/`, and the backbone `tiny.ckpt`."""
    monkeypatch.setenv("RNNP_CACHE", str(here / "cache"))
    make_photos(here / "photos")
    make_checkpoint(here / "tiny.ckpt")
    for colour, suffix in zip(COLOURS, ("HEIC", "webp", "jpg"), strict=True):
        save_photo(here / f"new/{colour}.{suffix}", colour, seed=9)


@pytest.fixture(scope="session")
def features_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("features") / "blobs.npz"
    features, labels = blobs(noise=1.5)
    np.savez(path, features=features, labels=labels)
    return path


@pytest.fixture(scope="session")
def trained_run(tmp_path_factory):
    """The folder of a finished, tiny FEAT run on glyphs."""
    folder = tmp_path_factory.mktemp("trained")
    assert rnnp("train", "model=feat", *TINY_TRAINING, f"hydra.run.dir={folder}") == 0
    return folder


@pytest.fixture(scope="session")
def tested_sweep(tmp_path_factory, features_file):
    """The folder of a finished sweep of NNP and RNNP at two noise rates."""
    folder = tmp_path_factory.mktemp("swept")
    data = "data=features", f"data.path={features_file}", "episodes=40"
    sweep = "+tester=nnp,rnnp", "noise=0,0.4", f"hydra.sweep.dir={folder}", "-m"
    assert rnnp("test", *data, *sweep) == 0
    return folder


@pytest.fixture(scope="session")
def birds(tmp_path_factory):
    """A folder of 15 classes, each of 6 random images."""
    root, rng = tmp_path_factory.mktemp("photos") / "birds", np.random.default_rng(0)
    for number in range(15):
        (folder := root / f"bird_{number}").mkdir(parents=True)
        for index, pixels in enumerate(rng.integers(256, size=(6, 20, 20, 3), dtype="u1")):
            Image.fromarray(pixels).save(folder / f"{index}.png")
    return root


@pytest.fixture(scope="session")
def birds_run(tmp_path_factory, birds):
    """The folder of a finished ProtoNet run on them, split with `data.seed=3`."""
    folder = tmp_path_factory.mktemp("birds_run")
    words = f"data.path={birds}", "data.seed=3", "seed=7", f"hydra.run.dir={folder}"
    assert rnnp("train", *ON_BIRDS, *words) == 0
    return folder


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr("rnnp.report.figures.study_pictures", lambda *_: [])


@pytest.fixture
def no_gradients():
    with torch.no_grad():
        yield

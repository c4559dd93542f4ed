"""No test runs on classes that the weights were trained on."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from rnnp.data.listing import Listing, Source
from rnnp.data.migration import recorded_classes
from rnnp.data.sources.benchmark import MINI, TIERED
from rnnp.data.sources.benchmark_copy import BenchmarkCopy
from rnnp.data.sources.own_folder import OwnFolder
from rnnp.data.trained_classes import TrainedClasses
from rnnp.nets.backbone import Geometry
from rnnp.results import read_result
from rnnp.util.files import write_json
from support import BRIEFLY, FEW, ON_BIRDS, read_json, rnnp

pytestmark = pytest.mark.usefixtures("here")


def classes(path, split, seed):
    return set(OwnFolder(path, seed=seed).open(split, Geometry.of_feat(16)).classes)


def run_test(*words):
    return rnnp("test", *FEW, "hydra.run.dir=tested", *words)


def unlisted(run, folder, data, init=None, **split):
    """A copy of `run` as format 1 stored it: with its data's path, and no list of classes."""
    folder = Path(shutil.copytree(run, folder))
    content, plan = torch.load(folder / "best.ckpt"), read_json(folder / "plan.json")
    del content["rnnp"]["trained_classes"]
    for settings in content["rnnp"]["data"], plan["jobs"]["."]["data"]:
        settings |= {"path": str(Path(data).absolute()), **split}
    plan["jobs"]["."]["init"] = init and str(Path(init, "best.ckpt").absolute())
    torch.save(content, folder / "best.ckpt")
    write_json(folder / "plan.json", plan)


def test_a_run_keeps_the_split_of_its_init_in_a_renamed_folder(birds, birds_run):
    shutil.copytree(birds, "renamed")
    words = "data.path=renamed", f"init={birds_run}", "hydra.run.dir=run"
    assert rnnp("train", *ON_BIRDS, *words) == 0
    assert read_json("run/run.json")["data"]["seed"] == 3
    assert run_test("checkpoint=run") == 0


def test_the_classes_of_an_ancestor_are_refused_or_skipped(birds, birds_run, capsys):
    words = f"data.path={birds}", "data.seed=0", f"init={birds_run}", "hydra.run.dir=run"
    assert rnnp("train", *ON_BIRDS, *words) == 0
    leaked = classes(birds, "train", 3) & classes(birds, "test", 0)
    assert run_test("checkpoint=run") == 1
    assert f"trained on {len(leaked)} of these 5 classes" in capsys.readouterr().err
    assert run_test("checkpoint=run", "skip_trained_classes=true", "tester=rnnp_mixup") == 0
    assert set(read_result("tested").subject.left_out) == leaked


def test_renamed_and_moved_classes_are_known_at_any_image_size(birds, birds_run, capsys):
    for folder in birds.iterdir():
        shutil.copytree(folder, Path("moved", folder.name.replace("bird", "Kind")))
    trained = {name.replace("bird", "Kind") for name in classes(birds, "train", 3)}
    leaked = trained & classes("moved", "test", 3)
    assert run_test(f"checkpoint={birds_run}", "data.path=moved", "backbone.image_size=18") == 1
    assert f"trained on {len(leaked)} of these 5 classes" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("trained", "tested", "is_same"),
    [
        ("blue jay", "Blue Jay ", True),
        ("n01532829", "n01532829", True),
        ("001.Albatross", "001.albatross", True),
        ("7", "7", False),
        ("class_07", "class_07", False),
        ("a", "A", False),
        ("class_a", "Class_A", False),
        ("classB", "classB", False),
    ],
)
def test_other_images_count_only_under_a_meaningful_name(trained, tested, is_same, birds):
    shutil.copytree(birds / "bird_0", Path("mine", tested))
    store = OwnFolder("mine", test_share=1).open("test", Geometry.of_feat(16))
    known = TrainedClasses(frozenset([trained]))
    assert bool(known.among(store)) == is_same
    assert "Only the names match" in known.doubt(store)
    assert not TrainedClasses.of(store).doubt(store)


def test_a_checkpoint_with_no_list_goes_by_its_settings(birds, birds_run, capsys):
    content = torch.load(birds_run / "best.ckpt")
    del content["rnnp"]["trained_classes"]
    content["rnnp"]["data"]["path"] = str(birds)
    torch.save(content, "old.ckpt")
    shutil.copytree(birds, "copy")
    assert (
        run_test("checkpoint=old.ckpt", "data=folder", "data.path=copy", "data.test_share=1") == 1
    )
    assert "trained on 5 of these 15 classes" in capsys.readouterr().err
    assert run_test("checkpoint=old.ckpt", "data.path=copy") == 0
    assert "doesn't list its training classes" in read_result("tested").subject.notes[-1]


def test_the_init_of_a_checkpoint_with_no_list_counts_too(birds, birds_run, capsys):
    unlisted(birds_run, "parent", birds)
    unlisted(birds_run, "child", birds, init="parent", seed=0)
    leaked = classes(birds, "train", 3) & classes(birds, "test", 0)
    assert run_test("checkpoint=child") == 1
    assert f"trained on {len(leaked)} of these 5 classes" in capsys.readouterr().err


def test_the_folder_in_use_stands_in_for_one_that_is_gone(birds, birds_run, capsys):
    unlisted(birds_run, "old", "gone")
    assert run_test("checkpoint=old", "data=folder", f"data.path={birds}", "data.seed=0") == 1
    assert "a folder `test` within data.path" in capsys.readouterr().err
    shutil.copytree(birds, "other/test")
    assert rnnp("test", *FEW, "checkpoint=old", "data.path=other") == 0

    assert rnnp("train", *ON_BIRDS, f"data.path={birds}", "init=old", "hydra.run.dir=run") == 0
    assert read_json("run/run.json")["data"]["seed"] == 3
    assert run_test("checkpoint=run") == 0
    assert "doesn't list its training classes" in read_result("tested").subject.notes[-1]


def test_a_tester_is_not_tested_on_the_file_that_it_trained_on(features_file, capsys):
    data = "data=features", f"data.path={features_file}"
    words = "model=tranfs", "model.noises=[0]", *BRIEFLY, "hydra.run.dir=run"
    assert rnnp("train", *FEW, *data, *words) == 0
    assert run_test(*data, "tester=tranfs", "tester.weights=run") == 1
    assert "trained on 6 of these 8 classes" in capsys.readouterr().err


def serve_as_benchmark(monkeypatch, names):
    pixels = np.random.default_rng(0).integers(256, size=(4 * len(names), 16, 16, 3), dtype="u1")
    listing = Listing([*names] * 4, lambda row: Image.fromarray(pixels[row]))
    found = Source(lambda: names[0], lambda: listing)
    monkeypatch.setattr(BenchmarkCopy, "_find", lambda *_: found)
    return "checkpoint=bundled", "data=tiered_imagenet", "data.path=.", "backbone.image_size=16"


def test_the_other_benchmark_leaves_shared_classes_out(monkeypatch, capsys):
    assert run_test(*serve_as_benchmark(monkeypatch, TIERED.classes["test"])) == 0
    assert "13 of the 160 classes are left out" in capsys.readouterr().out
    on_tiered = recorded_classes({"data": {"name": "tiered_imagenet"}})
    assert len(on_tiered.names.intersection(MINI.classes["test"])) == 5


def test_a_copy_that_only_numbers_its_classes_cannot_leave_them_out(monkeypatch, capsys):
    assert run_test(*serve_as_benchmark(monkeypatch, [f"class {n:04}" for n in range(160)])) == 1
    assert "no class ids" in capsys.readouterr().err

"""The examples of docs/extending.md, run as they are printed, and what a wrong file gets."""

import csv
import importlib
import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
from torch import nn

from rnnp.data.sources.glyphs import Glyphs
from rnnp.engine.datamodule import FewShotData
from rnnp.jobs.parts import build, build_backbone
from rnnp.models.meta_learner import MetaLearner
from rnnp.nets.backbone import Backbone
from rnnp.nets.checkpoint import read_checkpoint
from support import TINY_TRAINING, blobs, read_json, rnnp, same_weights

PAGE = (Path(__file__).parents[2] / "docs/extending.md").read_text()
SMALL = {"train": (*TINY_TRAINING, "trainer.max_epochs=1"), "test": ("episodes=20",)}


@pytest.fixture(autouse=True)
def mine(here, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path, str(here / "mine")])
    for name, text in re.findall(r"`(mine/[\w/.]+)`:\n\n```\w+\n(.*?)```", PAGE, re.S):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    yield
    for module in here.glob("mine/*.py"):
        sys.modules.pop(module.stem, None)


def section(title):
    return PAGE.partition(f"# {title}\n")[2].partition("\n##")[0]


def commands(title):
    lines = re.findall(r"^python (train|test).py (.*)$", section(title), re.M)
    return [[command, *shlex.split(words)] for command, words in lines]


def run(command, *more):
    """Smaller, and with `more` settings. Return the results, if it is a test."""
    typed = {word.partition("=")[0] for word in more}
    words = [word for word in (*command, *SMALL[command[0]]) if word.partition("=")[0] not in typed]
    before = set(Path().rglob("result.json"))
    assert rnnp(*words, *more, "wandb.mode=disabled") == 0
    return [read_json(path) for path in sorted(set(Path().rglob("result.json")) - before)]


@pytest.mark.usefixtures("no_figures")
def test_a_tester(features_file):
    (command,) = commands("A tester")
    _, rival, _, trimmed = run(command, "data=features", f"data.path={features_file}")
    assert trimmed["config"]["tester"]["name"] == "trimmed"
    assert trimmed["fingerprints"] == rival["fingerprints"]
    assert 50 < trimmed["accuracy"] != trimmed["baseline_accuracy"]


def test_checking_and_scoring_it():
    (code,) = re.findall(r"```python\n(.*?)```", section("Checking and scoring it in Python"), re.S)
    exec(code, names := {})
    assert names["result"].episodes == 200
    assert names["result"].gain > names["result"].gain_ci95


def test_a_tester_learns_on_features_and_is_tested_with_those_weights(capsys):
    for name, seed in ("base", 1), ("novel", 2):
        features, labels = blobs(classes=20, seed=seed)
        np.savez(name, features=features, labels=labels)
    Path("mine/tester/trusting.yaml").write_text("{_target_: trusting.Trusting, hidden: 16}")
    train, test = commands("A tester that learns")
    run(train, "tester.hidden=8", "episodes=1600", "model.optimizer.rate=0.03")
    run(train, "hydra.run.dir=raw", "model.optimizer.rate=1e-9")
    (trained,), (raw,) = run(test), run(test, "tester.weights=raw")
    assert trained["config"]["tester"]["hidden"] == 8
    assert trained["accuracy"] > raw["accuracy"] + 3
    Path("mine/twin.py").write_text(
        Path("mine/trusting.py").read_text().replace("Trusting", "Twin")
    )
    assert rnnp(*test, "tester._target_=twin.Twin") == 1
    assert "holds the weights of Trusting" in capsys.readouterr().err


def test_a_tester_learns_on_images(trained_run, capsys):
    train, test = (command[:-3] for command in commands("A tester that learns"))
    run(train, f"init={trained_run}", "hydra.run.dir=trust")
    (result,) = run(test, f"checkpoint={trained_run}")
    assert result["fingerprints"]["tester"]
    assert rnnp("test", "--config-dir", "mine", "tester=trusting") == 1
    assert "needs its trained weights" in capsys.readouterr().err


def test_a_backbone_and_its_plain_state_dict(capsys):
    train, test, plain = commands("A backbone")
    run(train, "backbone.width=8", "model=protonet")
    (tested,) = run(test)
    assert (tested["subject"]["backbone"], tested["config"]["backbone"]["width"]) == ("tiny", 8)
    body = "network.backbone.body."
    weights = {k.removeprefix(body): v for k, v in read_checkpoint("tiny").weights.items()}
    torch.save(weights, "tiny.pt")
    (loaded,) = run(plain, "backbone.width=8", "noise=0.4")
    assert loaded["accuracy"] == tested["baseline_accuracy"]
    assert loaded["fingerprints"] == tested["fingerprints"]

    capsys.readouterr()
    assert rnnp(*plain) == 1
    assert "misshapen" in capsys.readouterr().err
    assert rnnp("test", "checkpoint=tiny") == 1
    assert "add --config-dir" in capsys.readouterr().err


def test_a_plain_state_dict_for_a_timm_model():
    original = timm.create_model("test_resnet", num_classes=7)
    safetensors.torch.save_file(original.state_dict(), "w.safetensors")
    settings = "backbone=timm", "backbone.name=test_resnet", "backbone.image_size=24", "data=glyphs"
    (result,) = run(["test", *settings, "backbone.weights=w.safetensors"])
    body = build_backbone(result["config"]["backbone"]).body
    assert torch.equal(body.layer1[0].conv1.weight, original.layer1[0].conv1.weight)


def test_a_model_trains_by_its_own_loss_and_is_tested_without_its_code():
    train, test = commands("A model")
    run(train)
    run(train, "model.smoothing=0", "hydra.run.dir=plain")
    run(["train", "hydra.run.dir=protonet"])
    assert same_weights("plain", "protonet")
    assert not same_weights("smooth", "protonet")
    assert run(test)[0]["subject"]["model"] == "smooth"


def test_a_data_set():
    train, test = commands("A data set")
    run(train, "data.per_class=30")
    (result,) = run(test)
    assert result["subject"]["data"] == "digits"
    assert result["config"]["data"]["per_class"] == 30
    assert result["subject"]["preprocessing"]["geometry"]["size"] == 16
    assert result["accuracy"] > 50


@pytest.mark.usefixtures("no_figures")
def test_a_noise_model(features_file):
    (command,) = commands("A noise model")
    one, two = run(command, "data=features", f"data.path={features_file}")
    assert one["noise_realised"] == two["noise_realised"] == 0.4
    assert one["fingerprints"]["episodes"] != two["fingerprints"]["episodes"]
    assert one["accuracy"] != two["accuracy"]
    assert "corruption.step" in next(Path().rglob("report.html")).read_text()


def test_callbacks_and_loggers():
    (command,) = commands("Callbacks and loggers")
    run(command, "trainer.max_epochs=9", "callbacks.early_stopping.min_delta=100")
    with Path("watched/csv/version_0/metrics.csv").open() as table:
        rows = list(csv.DictReader(table))
    assert sum(bool(row["val/accuracy"]) for row in rows) == 4
    assert any(row["lr-Adam"] for row in rows)
    assert Path("watched/run.json").exists()


@pytest.mark.parametrize(
    ("group", "text", "message"),
    [
        ("tester", "keep: 0.5", "has no _target_"),
        ("tester", "_target_: trimmed.Trimed", "Cannot import"),
        ("tester", "_target_: os.abort", "must be a subclass"),
        ("backbone", "_target_: tiny.Tiny", "has no image_size"),
        ("backbone", "{_target_: tiny.Tiny, image_size: 24, wdith: 3}", "wdith"),
        ("backbone", "{_target_: tiny.Tiny, image_size: 24, width: -3}", "refuses the settings"),
        ("backbone", "{_target_: torch.nn.Identity, image_size: 24}", "to [batch, dim]"),
        ("model", "_target_: tiny.Tiny", "must be a subclass"),
        ("model", "{_target_: smooth.Smooth, optimizer: {lr: 1}}", "'lr'"),
        ("data", "_target_: digits", "must be a subclass"),
        ("corruption", "{_target_: neighbour.Neighbour, steps: 2}", "'steps'"),
        ("corruption", "{_target_: neighbour.Neighbour, noise: 0.6}", "write noise=0.6"),
        ("corruption", "{_target_: neighbour.Neighbour, ways: 3}", "write ways=3"),
        ("corruption", "{_target_: neighbour.Neighbour, shots: 2}", "write shots=2"),
        ("callbacks", "_target_: tiny.Tiny", "must be a subclass"),
    ],
)
def test_a_wrong_file_gets_one_line(group, text, message, capsys):
    Path(f"mine/{group}/wrong.yaml").write_text(text)
    command = "test" if group == "tester" else "train"
    assert rnnp(command, "--config-dir", "mine", f"{group}=wrong") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(Path().rglob("plan.json"))


def test_a_noise_models_file_may_repeat_the_jobs_settings():
    text = "_target_: neighbour.Neighbour\nways: ${ways}\nnoise: ${noise}"
    Path("mine/corruption/same.yaml").write_text(text)
    words = "corruption=same", "ways=3-5", "noise=0.2", "--cfg"
    assert rnnp("test", "--config-dir", "mine", *words) == 0


def test_a_checkpoint_cannot_name_what_to_import(trained_run, capsys):
    Path("mine/trap.py").write_text("open('sprung', 'w').close()\nclass Net: ...")
    content = torch.load(trained_run / "best.ckpt", weights_only=True)
    for part in "model", "backbone", "data":
        content["rnnp"][part]["_target_"] = "trap.Net"
    content["rnnp"]["backbone"]["mean"] = [{"_target_": "trap.Net"}]
    torch.save(content, "planted.ckpt")
    assert rnnp("test", "checkpoint=planted.ckpt", "--config-dir", "mine", "--cfg") == 0
    assert "trap" not in capsys.readouterr().out
    assert not Path("sprung").exists()


def test_an_experiments_setting_that_the_model_ignores_is_refused(capsys):
    Path("mine/experiment").mkdir()
    Path("mine/experiment/old.yaml").write_text("# @package _global_\nepisodes: 5\n")
    assert rnnp("train", "--config-dir", "mine", "experiment=old", "model=pretrain") == 1
    assert "episodes has no effect" in capsys.readouterr().err


def test_a_module_that_differs_only_in_a_layers_setting_gets_its_own_features():
    def features(stride):
        torch.manual_seed(0)
        body = nn.Sequential(nn.Conv2d(3, 4, 3, stride), nn.AdaptiveMaxPool2d(1), nn.Flatten())
        return FewShotData(Glyphs()).features("val", Backbone.of(body, 24), 1).values

    assert not torch.equal(features(1), features(4))


def test_a_notebooks_parts_remember_their_settings():
    trusting = importlib.import_module("trusting").Trusting()
    trusting.hidden = 7
    assert MetaLearner(trusting).metadata["tester"] == {"name": "trusting", "hidden": 7}
    made = Backbone.of(importlib.import_module("tiny").Tiny(), 24, mean=(0.1,) * 3)
    rebuilt = build_backbone(made.settings | {"_target_": "tiny.Tiny"})
    assert rebuilt.preprocessing == made.preprocessing


def test_an_untrained_backbone_is_not_tested_in_silence(capsys):
    Path("mine/backbone/raw.yaml").write_text(
        "{_target_: tiny.Tiny, image_size: 24, pretrained: false}"
    )
    assert rnnp("test", "--config-dir", "mine", "backbone=raw", "data=glyphs") == 1
    assert "train" in capsys.readouterr().err


@pytest.mark.parametrize(("backbone", "status"), [("tiny", 0), ("conv4", 1)])
def test_a_mean_can_be_typed_only_where_it_is_read(backbone, status):
    settings = f"backbone={backbone}", "++backbone.mean=[0.5,0.5,0.5]"
    assert rnnp("train", "--config-dir", "mine", *settings, "--cfg") == status


def test_a_partial_is_left_for_the_part_to_call():
    inner = {"_target_": "torch.nn.Dropout", "_partial_": True, "p": 0.25}
    made = build("part", {"_target_": "argparse.Namespace", "make": inner})
    assert made.make(inplace=True).p == 0.25


@pytest.mark.parametrize("own", ["backbone=mine", "data=mine"])
def test_an_outside_part_that_brings_the_features_drops_the_model_axis(own, features_file, capsys):
    Path("mine/backbone/mine.yaml").write_text(
        "_target_: rnnp.nets.timm_backbone.timm_backbone\nname: resnet10t\npretrained: true\n"
    )
    Path("mine/data/mine.yaml").write_text(
        f"_target_: rnnp.data.sources.feature_file.FeatureFile\npath: {features_file}\n"
    )
    data = ["data=glyphs"] if own.startswith("backbone") else []
    words = "experiment=table1", "noise=0", "shots=5", "tester=nnp", own, *data
    assert rnnp("test", "--config-dir", "mine", *words, "--cfg") == 0
    assert capsys.readouterr().out.count("checkpoint: null") == 1

"""Every YAML file composes, and says what the constructors say."""

import contextlib
import io
import re
from collections import Counter
from pathlib import Path

import pytest
import yaml

from rnnp import pretrained
from rnnp.cli.command_line import parse_arguments
from rnnp.cli.composer import Composer
from rnnp.data.corruption import CORRUPTIONS
from rnnp.jobs.parts import build_tester
from rnnp.jobs.plan import weights_path
from rnnp.testers import TESTERS
from support import rnnp

COMPOSERS = {name: Composer(name, parse_arguments(name, [])) for name in ("train", "test")}
JOB_COUNTS = {
    **{"table1": 24, "table2": 24, "table3": 4, "table4": 4, "table5": 8, "table6": 6},
    **{"figure2": 10, "figure3": 13, "figure4": 10, "figure5": 1, "figure6": 4},
    **{"labelled_hybrids": 6},
}
TESTS = {*JOB_COUNTS, "leaderboard", "cross_domain", "transductive"}
RECIPES = sorted(set(COMPOSERS["train"].files.options("experiment")) - TESTS)


def configs(command, *overrides):
    """Every job's config, completed and checked."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert rnnp(command, *overrides, "--cfg") == 0
    return list(yaml.safe_load_all(printed.getvalue()))


def composed(command, **overrides):
    return COMPOSERS[command].draft(overrides, Path()).config


def settings(tester):
    return type(tester), {k: v for k, v in vars(tester).items() if not k.startswith("_")}


def test_each_tester_has_a_file():
    assert set(COMPOSERS["test"].files.options("tester")) == {*TESTERS, "oracle"}


@pytest.mark.parametrize("name", TESTERS)
def test_a_testers_file_holds_its_constructors_defaults(name):
    config = composed("test", tester=name)["tester"]
    assert config["name"] == name
    assert settings(build_tester(config)) == settings(TESTERS[name]())


@pytest.mark.parametrize(("name", "count"), JOB_COUNTS.items())
def test_an_experiment_lists_only_valid_jobs(name, count, here):
    jobs = configs("test", f"experiment={name}", "checkpoint=bundled", "data=glyphs")
    assert len(jobs) == count
    assert {job["experiment"] for job in jobs} == {name}
    data = composed("test", experiment=name)["data"]["name"]
    assert data == ("tiered_imagenet" if name == "table2" else "mini_imagenet")


def test_the_transductive_rivals_get_their_better_normalization_and_uneven_queries(here):
    jobs = configs("test", "experiment=transductive", "noise=0.2", "tester.evidence=true")
    rows = {job["tester"]["name"]: job["normalize"] for job in jobs}
    assert rows == dict.fromkeys(["sieve", "sieve_transductive", "alpha_tim", "paddle"], "best")
    assert {(job["queries"], job["tester"]["evidence"]) for job in jobs} == {("1-30", True)}


def test_the_leaderboard_tries_every_noise_model(here):
    jobs = configs("test", "experiment=leaderboard", "tester=lda")
    assert Counter(job["noise"] for job in jobs) == {0: 1, 0.2: 6, 0.4: 6, 0.6: 5}
    assert {job["corruption"]["name"] for job in jobs} == CORRUPTIONS.keys() - {"given"}
    assert {job["tester"]["shrinkage"] for job in jobs} == {1000}


def test_the_leaderboard_has_every_tester_that_works_on_features_at_one_normalization(here):
    built = {name: build() for name, build in TESTERS.items()}
    on_features = [name for name, t in built.items() if not (t.needs_pixels or t.transductive)]
    jobs = configs("test", "experiment=leaderboard", "noise=0")
    rows = [(job["tester"]["name"], job["normalize"]) for job in jobs]
    assert sorted(name for name, _ in rows) == sorted([*on_features, "oracle", "nnp"])
    assert {("nnp", False), ("nnp", True), ("oracle", "best"), ("sieve", "best")} <= set(rows)


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("normalize=false,true", [False, True]),
        ("model=feat", [False]),
        ("normalize=auto", [False]),
    ],
)
def test_a_chosen_normalization_gives_way(setting, expected, here):
    jobs = configs("test", "experiment=leaderboard", "noise=0", "tester=ronfa", setting, "-m")
    assert [job["normalize"] for job in jobs] == expected


def test_an_experiment_drops_a_tester_whose_weights_fit_other_features(features_file):
    own = "data=features", f"data.path={features_file}"
    jobs = configs("test", "experiment=leaderboard", "noise=0", *own)
    assert {job["tester"]["name"] for job in jobs} & {"sieve", "tranfs"} == {"sieve"}


def test_an_outside_tester_meets_each_condition_of_the_leaderboard_once(here):
    Path("mine/tester").mkdir(parents=True)
    Path("mine/tester/own.yaml").write_text("_target_: rnnp.testers.nnp.NNP\n")
    jobs = configs("test", "-cd", "mine", "experiment=leaderboard", "tester=own,lda", "-m")
    met = {"own": [], "lda": []}
    for job in jobs:
        met[job["tester"]["name"]].append((job["noise"], job["corruption"], job["normalize"]))
    assert len(met["own"]) == 18
    assert met["own"] == met["lda"]


def test_a_typed_tester_takes_the_settings_of_the_only_grids(here):
    jobs = configs("test", "experiment=figure3", "shots=5", "tester=rnnp_hard")
    assert [job["tester"]["beta"] for job in jobs] == [1, 2, 3, 4]


def test_the_bundled_models_are_found_by_their_backbone(here):
    for typed, family in ([], "conv4"), (["backbone=resnet12"], "resnet12"):
        jobs = configs("test", "checkpoint=bundled", *typed)
        jobs += configs("test", "experiment=table1", "noise=0", "shots=5", "tester=nnp", *typed)
        jobs += configs("train", "init=bundled", *typed)
        assert [job["backbone"]["family"] for job in jobs] == [family] * 4
        models = "feat", "protonet", "feat", "protonet"
        expected = [pretrained.checkpoint_path(model, family) for model in models]
        assert list(map(weights_path, jobs)) == expected
    board = configs("test", "experiment=leaderboard", "noise=0", "backbone=resnet12")
    assert {job["tester"]["name"] for job in board} & {"sieve", "tranfs"} == {"sieve"}


def test_an_experiment_takes_its_model_from_a_named_checkpoint(trained_run):
    jobs = configs("test", "experiment=table1", f"checkpoint={trained_run}", "data=glyphs")
    assert [job["model"]["name"] for job in jobs] == ["feat"] * 12


def test_a_typed_value_narrows_or_replaces_an_experiments_axis(here):
    five = configs("test", "experiment=figure3", "shots=5", "noise=0.2")
    assert [(job["shots"], job["noise"], job["tester"]["beta"]) for job in five] == [
        (5, 0.2, beta) for beta in (1, 2, 3, 4)
    ]


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_trains_what_its_name_says(name):
    config = composed("train", experiment=name, init="bundled")
    assert config["model"]["name"] == re.sub(
        "quick|cpu|anneal", "pretrain", name.rpartition("_")[2]
    )
    data = "tiered_imagenet" if "tiered" in name else "mini_imagenet"
    assert config["data"]["name"] == ("cifar_fs" if "cifar" in name else data)
    assert config["backbone"]["family"] == ("resnet12" if "resnet12" in name else "conv4")


@pytest.mark.parametrize(
    ("name", "expected"),
    [("resnet12_mini_feat", (2e-4, 64, 32)), ("resnet12_tiered_feat", (2e-4, 32, 64))],
)
def test_feats_recipes_have_the_published_settings(name, expected):
    model = composed("train", experiment=name, init="bundled")["model"]
    assert (
        model["optimizer"]["rate"],
        model["temperature"],
        model["auxiliary_temperature"],
    ) == expected

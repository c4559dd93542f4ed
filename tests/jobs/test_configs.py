"""Every YAML file composes, and says what the constructors say."""

import pytest

from rnnp.cli.arguments import parse_axes
from rnnp.cli.composer import Composer
from rnnp.jobs.grid import list_jobs
from rnnp.jobs.instantiate import build_tester
from rnnp.jobs.plan import complete_configs
from rnnp.testers import TESTERS

COMPOSERS = {command: Composer(command) for command in ("train", "test")}
JOB_COUNTS = {
    **{"table1": 24, "table2": 24, "table3": 4, "table4": 4, "table5": 8, "table6": 6},
    **{"figure2": 10, "figure3": 13, "figure4": 10, "figure5": 1, "figure6": 4},
    **{"labelled_hybrids": 6, "leaderboard": 102},
}
RECIPES = sorted(set(COMPOSERS["train"].options("experiment")) - JOB_COUNTS.keys())


def configs(command, *overrides):
    composer = COMPOSERS[command]
    return complete_configs(list_jobs(parse_axes(overrides, composer.loader), composer), composer)


def settings(tester):
    return type(tester), {k: v for k, v in vars(tester).items() if not k.startswith("_")}


def test_each_tester_has_a_file():
    assert set(COMPOSERS["test"].options("tester")) == {*TESTERS, "oracle"}


@pytest.mark.parametrize("name", TESTERS)
def test_a_testers_file_holds_its_constructors_defaults(name):
    config = COMPOSERS["test"].config({"tester": name})["tester"]
    assert config["name"] == name
    assert settings(build_tester(config)) == settings(TESTERS[name]())


@pytest.mark.parametrize(("name", "count"), JOB_COUNTS.items())
def test_an_experiment_lists_only_valid_jobs(name, count, here):
    jobs = configs("test", f"experiment={name}", "checkpoint=bundled", "data=glyphs")
    assert len(jobs) == count
    assert {job["experiment"] for job in jobs} == {name}
    data = COMPOSERS["test"].config({"experiment": name})["data"]["name"]
    assert data == ("tiered_imagenet" if name == "table2" else "mini_imagenet")


def test_the_leaderboard_has_every_tester_that_works_on_features(here):
    on_features = {name for name, build in TESTERS.items() if not build().needs_pixels}
    listed = {job["tester"]["name"] for job in configs("test", "experiment=leaderboard")}
    assert listed == on_features | {"oracle"}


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
    config = COMPOSERS["train"].config({"experiment": name, "init": "bundled"})
    assert config["model"]["name"] == name.rpartition("_")[2]
    assert config["data"]["name"] == ("tiered_imagenet" if "tiered" in name else "mini_imagenet")
    assert config["backbone"]["family"] == ("resnet12" if "resnet12" in name else "conv4")


@pytest.mark.parametrize(
    ("name", "expected"),
    [("resnet12_mini_feat", (2e-4, 64, 32)), ("resnet12_tiered_feat", (2e-4, 32, 64))],
)
def test_feats_recipes_have_the_published_settings(name, expected):
    model = COMPOSERS["train"].config({"experiment": name, "init": "bundled"})["model"]
    assert (
        model["optimizer"]["rate"],
        model["temperature"],
        model["auxiliary_temperature"],
    ) == expected

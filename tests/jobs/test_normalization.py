"""`normalize=best`, and when it is the default."""

import json
from pathlib import Path

import numpy as np
import pytest
import yaml

from rnnp.data.batches import DrawnBatches
from rnnp.results import read_result
from support import blobs, read_json, rnnp

pytestmark = pytest.mark.usefixtures("here", "no_figures")
QUICK = "episodes=20", "wandb.mode=disabled", "hydra.sweep.dir=out", "-m"


def save(name, lengths):
    """Save classes that only their directions tell apart, or with `lengths`, only their lengths."""
    features, labels = blobs(noise=0.3)
    rng = np.random.default_rng(0)
    if lengths:
        features = (labels[:, None] + 1) * rng.uniform(1, 1.1, features.shape)
    else:
        features *= rng.lognormal(0, 2, (len(labels), 1))
    np.savez(name, features=features, labels=labels)
    return name


def chosen(*words):
    assert rnnp("test", "data=features", *words, *QUICK) == 0
    return [read_result(path.parent) for path in sorted(Path("out").glob("*/result.json"))]


@pytest.mark.parametrize("lengths", [False, True])
def test_a_comparison_tests_the_better_normalization(lengths, capsys):
    data = f"data.path={save('test.npz', lengths)}"
    best, false, true = chosen(data, "tester=median", "normalize=best,false,true")
    assert best.normalization == {"normalize": not lengths, "chosen_on": "other episodes"}
    assert best.accuracy == max(false.accuracy, true.accuracy) > min(false.accuracy, true.accuracy)
    said = " ".join(capsys.readouterr().out.split())
    assert (
        f"other episodes. The features are normalised for {'none' if lengths else 'Median'}."
        in said
    )


def test_validation_classes_choose_even_against_the_tested_ones(capsys):
    data = f"data.path={save('test.npz', True)}", f"data.val_path={save('val.npz', False)}"
    results = chosen(*data, "tester=nnp,median", "noise=0,0.2")
    assert [r.normalization for r in results] == 4 * [
        {"normalize": True, "chosen_on": "validation classes"}
    ]
    assert "NNP (normalised)" in Path("out/report.md").read_text()


def test_too_few_validation_classes_give_way_to_other_episodes():
    features, labels = blobs(classes=3)
    np.savez("val.npz", features=features, labels=labels)
    data = f"data.path={save('test.npz', False)}", "data.val_path=val.npz"
    [result] = chosen(*data, "normalize=best")
    assert result.normalization == {"normalize": True, "chosen_on": "other episodes"}


def test_the_tested_file_cannot_pass_for_validation_classes(capsys):
    data = f"data.path={save('test.npz', False)}", f"data.val_path={save('copy.npz', False)}"
    assert rnnp("test", "data=features", *data, "normalize=best", *QUICK) == 1
    assert "holds the same features as data.path" in capsys.readouterr().err


def test_an_impossible_condition_fails_only_its_own_job():
    words = "data=features", f"data.path={save('test.npz', False)}", "normalize=best", "ways=5,50"
    assert rnnp("test", *words, *QUICK) == 1
    assert read_result("out/0").normalized
    assert "needs 50 classes" in read_json("out/1/error.json")["message"]


def test_the_choice_never_draws_a_scored_episode(monkeypatch):
    seeds, draw = [], DrawnBatches.__init__

    def record(self, features, spec, *rest):
        seeds.append(spec.seed)
        draw(self, features, spec, *rest)

    monkeypatch.setattr(DrawnBatches, "__init__", record)
    chosen(f"data.path={save('test.npz', False)}", "normalize=best", f"seed={2**32 - 1}")
    *trials, scored = seeds
    assert len(trials) == 2
    assert scored not in trials


def test_a_result_that_says_best_is_too_new_for_release_0_3():
    chosen(f"data.path={save('test.npz', False)}", "normalize=best")
    assert min(read_json(name)["format"] for name in ("out/plan.json", "out/0/result.json")) > 2


def test_a_tester_that_fails_on_normalized_features_gets_raw_ones():
    Path("mine/tester").mkdir(parents=True)
    Path("mine/tester/roots.yaml").write_text("_target_: roots.Roots")
    Path("mine/roots.py").write_text(
        "from rnnp.testers import NNP\n"
        "class Roots(NNP):\n"
        "    def forward(self, task):\n"
        "        assert (task.support > 0).all()\n"
        "        return super().forward(task)\n"
    )
    [result] = chosen(
        "-cd", "mine", f"data.path={save('t.npz', True)}", "tester=roots", "normalize=best"
    )
    assert not result.normalized


def test_the_bundled_model_chooses_on_its_validation_classes():
    words = "checkpoint=bundled", "model=protonet", "normalize=best"
    assert rnnp("test", *words, "ways=5,20", *QUICK) == 0  # Only 16 classes are for validation.
    assert read_result("out/0").normalization["chosen_on"] == "validation classes"


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("FILE tester=nnp,rnnp", {"best"}),
        ("FILE tester=rnnp noise=0,0.4", {False}),
        ("FILE experiment=figure6", {False}),
        ("checkpoint=bundled model=protonet tester=nnp,rnnp", {False}),
        ("checkpoint=bundled model=feat normalize=best", {False}),
    ],
)
def test_only_a_comparison_beyond_the_paper_chooses(words, expected, features_file, capsys):
    words = words.replace("FILE", f"data=features data.path={features_file}").split()
    assert rnnp("test", *words, "-m", "--cfg") == 0
    assert {job["normalize"] for job in yaml.safe_load_all(capsys.readouterr().out)} == expected


def test_a_run_that_was_started_with_normalize_for_resumes():
    [before] = chosen(f"data.path={save('test.npz', False)}", "normalize=true")
    plan = read_json("out/plan.json")  # Release 0.3.0 kept the key only as it was typed.
    plan["arguments"] |= {"normalize_for": ["[nnp]"]}
    plan["overrides"]["0"].append("normalize_for=[nnp]")
    Path("out/plan.json").write_text(json.dumps(plan))
    Path("out/0/result.json").unlink()
    assert rnnp("test", "resume=out", "normalize_for=[nnp]") == 0
    assert read_result("out/0").accuracy == before.accuracy

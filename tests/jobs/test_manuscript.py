"""What a paper needs from a sweep: names, fragments, provenance, tested metrics and tuning."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
import yaml
from scipy import stats

from report_support import tables_of
from rnnp.results import read_arrays, read_result
from support import rnnp

CODE = """
from rnnp.testers import RoNFA

class Tuned(RoNFA):
    def __init__(self, tau):
        super().__init__(temperature=tau)
"""


def git(folder, *words):
    command = ["git", "-c", "user.name=A", "-c", "user.email=a@b.invalid", *words]
    return subprocess.check_output(command, cwd=folder, text=True).strip()


@pytest.fixture(scope="module")
def sweep(tmp_path_factory, features_file):
    mine = tmp_path_factory.mktemp("mine")
    (mine / "tester").mkdir()
    (mine / "tuned_ronfa.py").write_text(CODE)
    (mine / "tester/mine.yaml").write_text(
        "{_target_: tuned_ronfa.Tuned, tau: 1, display_name: R&D}"
    )
    git(mine, "init"), git(mine, "add", "."), git(mine, "commit", "-m", "Start")
    (mine / "tuned_ronfa.py").write_text(CODE + "# Edited.\n")
    words = (
        "tester=nnp,ronfa,mine tester.tau=0.1,0.3 normalize=false noise=0.4 episodes=12 "
        "queries=1-9 metrics=[top2,label_accuracy] wandb.mode=disabled data=features -m"
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("rnnp.report.figures.study_pictures", lambda *_: [])
        places = f"data.path={features_file}", f"hydra.sweep.dir={mine / 'out'}"
        assert rnnp("test", "-cd", mine, *words.split(), *places) == 0
    return mine / "out"


def test_a_setting_is_swept_only_for_the_tester_that_has_it(sweep):
    testers = [
        read_result(path.parent).config["tester"] for path in sorted(sweep.glob("*/result.json"))
    ]
    found = [(tester["name"], tester.get("tau")) for tester in testers]
    assert found == [("nnp", None), ("ronfa", None), ("mine", 0.1), ("mine", 0.3)]


def test_a_nested_setting_goes_only_to_the_tester_that_has_it(capsys):
    words = "checkpoint=bundled tester=rnnp,rnnp_gaussian tester.hybrids.scale=1,2 -m --cfg"
    assert rnnp("test", *words.split()) == 0
    jobs = yaml.safe_load_all(capsys.readouterr().out)
    assert [job["tester"]["hybrids"].get("scale") for job in jobs] == [None, 1, 2]


def test_a_fragment_is_a_bare_tabular_with_display_names(sweep):
    fragment = (sweep / "tables/accuracy.tex").read_text().splitlines()
    lines = [line for line in fragment if not line.startswith("%")]
    assert (lines[0], lines[-1]) == (r"\begin{tabular}{lr}", r"\end{tabular}")
    names = {line.partition(" & ")[0] for line in lines if " & " in line}
    assert names == {"tester", "NNP", "RoNFA", r"R\&D (tau=0.1)", r"R\&D (tau=0.3)"}
    assert "mine,0.1" in (sweep / "tables/accuracy.csv").read_text()


def test_a_result_records_an_own_testers_code(sweep):
    assert read_result(sweep / "1").code["tester"] is None
    own = read_result(sweep / "2").code["tester"]
    assert (own["commit"], own["has_changes"]) == (git(sweep, "rev-parse", "HEAD"), True)
    assert own["source"] in (sweep / "results.csv").read_text()


@pytest.mark.parametrize("name", ["top2", "label_accuracy"])
def test_an_added_metric_has_an_interval_and_a_paired_test(sweep, name):
    nnp, ronfa = (read_arrays(sweep / job / "episodes.npz")[f"metrics/{name}"] for job in "01")
    low, high = stats.ttest_1samp(ronfa, 0).confidence_interval()
    result = read_result(sweep / "1")
    assert result.metrics[name] == pytest.approx(ronfa.mean(), abs=1e-6)
    assert result.metric_details[name]["ci95"] == pytest.approx((high - low) / 2, abs=1e-6)
    [gain] = next(
        r.cells for r in tables_of(sweep)[f"metric_{name}_gain"].rows if r.name == "RoNFA"
    )
    low, high = stats.ttest_rel(ronfa, nnp).confidence_interval()
    np.testing.assert_allclose(
        [gain.value - gain.ci95, gain.value + gain.ci95], [low, high], atol=1e-5
    )


def test_the_dashboard_plots_the_settings_that_a_sweep_varied(sweep, capsys):
    assert rnnp("dashboard", sweep, "--dry-run") == 0
    printed = capsys.readouterr().out
    assert "against tester.tau" in printed
    assert "tester.alpha" not in printed


def test_a_training_logs_its_best_checkpoint_only_if_asked(here, trained_run):
    words = "episodes=1 queries=1 validation.episodes=1 trainer.max_epochs=1 hydra.run.dir=run"
    assert rnnp("train", *words.split(), "wandb.log_model=true") == 0
    [staged] = Path("run").glob("wandb/artifacts/staging/*")
    assert staged.read_bytes() == Path("run/best.ckpt").read_bytes()
    assert not any(trained_run.glob("wandb/artifacts/staging/*"))

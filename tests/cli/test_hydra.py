"""A Hydra user's habits."""

import ast
import logging
import re
import shlex
from pathlib import Path

import pytest
import yaml
from hydra.experimental.callback import Callback

from support import read_json, rnnp

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.usefixtures("here")
GLOBAL = "# @package _global_\n"


@pytest.fixture
def quick(features_file):
    return "data=features", f"data.path={features_file}", "episodes=10", "wandb.mode=disabled"


@pytest.fixture
def printed(capsys):
    def run(*words):
        assert rnnp("test", *words) == 0
        return capsys.readouterr().out

    return run


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(text if isinstance(text, bytes) else text.encode())


def test_nothing_imports_hydras_private_modules():
    for path in (ROOT / "src").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not re.search(r"hydra\S*(\.| import )_", ast.unparse(node)), path


@pytest.fixture
def root_logger():
    """`--info` takes it over, for the rest of the process."""
    root = logging.getLogger()
    level, handlers = root.level, list(root.handlers)
    yield
    root.handlers = handlers
    root.setLevel(level)


@pytest.mark.usefixtures("root_logger")
def test_hydra_shows_the_config_and_runs_nothing(printed):
    typed = "+tester=rnnp", "seed=${shots}"
    assert yaml.safe_load(printed("--cfg", "job", *typed))["seed"] == "${shots}"
    resolved = yaml.safe_load(printed(*typed, "--cfg=job", "--resolve"))
    assert (resolved["seed"], resolved["tester"]["alpha"]) == (5, 0.8)
    node = yaml.safe_load(printed("hydra/launcher=joblib", "--cfg", "hydra"))["hydra"]
    assert node["launcher"]["_target_"].endswith("JoblibLauncher")
    assert "tester: rnnp" in printed("--info", "defaults-tree", "tester=rnnp")
    assert "rnnp_hard" in printed("--help")
    assert not list(Path().iterdir())


def test_a_config_of_ones_own_builds_on_ours(printed):
    write("mine/noisy.yaml", "defaults: [test, override tester: rnnp, _self_]\nnoise: 0.4\n")
    for folder in "--config-path", "--config-dir":
        config = yaml.safe_load(printed(folder, "mine", "-cn", "noisy", "--cfg"))
        assert (config["noise"], config["tester"]["name"]) == (0.4, "rnnp")


@pytest.mark.usefixtures("no_figures")
def test_keys_are_deleted_added_and_read_from_hydra(quick):
    typed = "~tester.alpha", "++note=${hydra:runtime.choices.tester}", "++seed=${hydra:job.num}"
    subdir = "hydra.sweep.subdir=${tester.name}"
    swept = "tester=glob(rnnp_*,exclude=[*mix*,*gauss*,*official,*labelled])", subdir, "-m"
    assert rnnp("test", *quick, *typed, *swept, "hydra.sweep.dir=sweep") == 0
    for number, name in enumerate(["rnnp_across", "rnnp_hard"]):
        config = read_json(f"sweep/{name}/result.json")["config"]
        assert (config["note"], config["seed"]) == (name, number)
        assert "alpha" not in config["tester"]


def test_hydra_names_folders_after_the_overrides():
    named = "hydra.sweep.subdir=${hydra.job.override_dirname}", "hydra.sweep.dir=sweep", "-m"
    left_out = "hydra.job.config.override_dirname.exclude_keys=[wandb.mode]"
    assert rnnp("test", "episodes=2,3", "wandb.mode=disabled", left_out, *named) == 0
    assert read_json("sweep/episodes=3/result.json")["episodes"] == 3


@pytest.mark.usefixtures("no_figures")
def test_hydras_records_are_each_jobs_own(quick):
    left_out = "hydra.job.config.override_dirname.exclude_keys=[data,data.path,wandb.mode]"
    assert rnnp("test", *quick, "ways=2,3", left_out, "hydra.sweep.dir=sweep", "-m") == 0
    for job, ways in enumerate([2, 3]):
        node = yaml.safe_load(Path(f"sweep/{job}/.hydra/hydra.yaml").read_text())["hydra"]
        assert node["job"]["override_dirname"] == f"episodes=10,ways={ways}"
        assert f"ways={ways}" in node["overrides"]["task"]
    whole = Path("sweep/multirun.yaml").read_text()
    assert "ways=2,3" in yaml.safe_load(whole)["hydra"]["overrides"]["task"]
    Path("sweep/1/result.json").unlink()
    assert rnnp("test", "resume=sweep") == 0
    assert Path("sweep/multirun.yaml").read_text() == whole


@pytest.mark.usefixtures("no_figures")
def test_a_launcher_gets_batches_of_the_size_asked_for(quick, monkeypatch):
    from hydra_plugins.hydra_joblib_launcher import _core

    batches, launch = [], _core.launch

    def noted(launcher, job_overrides, initial_job_idx):
        batches.append((initial_job_idx, len(job_overrides)))
        return launch(launcher, job_overrides, initial_job_idx)

    monkeypatch.setattr(_core, "launch", noted)
    launcher = "hydra/launcher=joblib", "hydra.launcher.n_jobs=1", "hydra.sweeper.max_batch_size=2"
    assert rnnp("test", *quick, *launcher, "seed=range(3)", "-m") == 0
    assert batches == [(0, 2), (2, 1)]


def test_commands_of_one_process_each_know_their_own_folder(printed, monkeypatch):
    for name in "first", "second":
        Path(name).mkdir()
        monkeypatch.chdir(name)
        config = yaml.safe_load(printed("++here=${hydra:runtime.cwd}", "--cfg"))
        assert config["here"] == str(Path.cwd())


@pytest.mark.parametrize(
    ("called", "line", "expected"),
    [
        (["test"], "python test.py tester=rnnp_h", "tester=rnnp_hard"),
        ([], "rnnp test +tester=rnnp tester.al", "tester.alpha="),
        ([], "rnnp train model=fe", "model=feat"),
        ([], "rnnp audit ph", ""),
    ],
)
def test_tab_completes(called, line, expected, monkeypatch, capsys):
    monkeypatch.setenv("COMP_LINE", line)
    assert rnnp(*called, "-sc", "query=bash") == 0
    assert capsys.readouterr().out.strip() == expected


class Witness(Callback):
    def note(self, *words):
        with Path("heard").open("a") as file:
            print(*words, file=file)

    def on_run_end(self, config, job_return, **_):
        self.note("run", job_return.status.name)

    def on_multirun_end(self, config, **_):
        self.note("sweep")

    def on_job_end(self, config, job_return, **_):
        is_done = job_return.status.name == "COMPLETED"
        self.note(config.ways, job_return.return_value if is_done else "failed")


def test_callbacks_hear_each_jobs_status_and_metric(quick):
    witness = f"+hydra.callbacks.witness._target_={__name__}.Witness"
    assert rnnp("test", *quick, witness, "ways=50,3", "hydra.sweep.dir=sweep", "-m") == 1
    assert rnnp("test", *quick, witness, "ways=50") == 1
    accuracy = read_json("sweep/1/result.json")["accuracy"]
    heard = Path("heard").read_text().splitlines()
    assert heard == ["50 failed", f"3 {accuracy}", "sweep", "50 failed", "run FAILED"]


def test_the_docs_search_finds_the_best_trial_on_validation_classes(capsys):
    page = (ROOT / "docs/sweeps.md").read_text().replace("\\\n", "")
    words = shlex.split(re.search(r"^python test.py (.*optuna.*)$", page, re.M)[1])
    small = {"hydra.sweeper.n_trials": 4, "episodes": 10, "hydra.sweep.dir": "search"}
    words = [word for word in words if word.partition("=")[0] not in small]
    assert rnnp("test", *words, *(f"{k}={v}" for k, v in small.items()), "wandb.mode=disabled") == 0

    results = [read_json(f"search/{trial}/result.json") for trial in range(4)]
    assert {result["subject"]["split"] for result in results} == {"val"}
    assert len({result["accuracy"] for result in results}) > 1
    best = max(results, key=lambda result: result["accuracy"])
    found = yaml.safe_load(Path("search/optimization_results.yaml").read_text())
    assert found["best_value"] == best["accuracy"]
    assert found["best_params"] == {
        f"tester.{key}": best["config"]["tester"][key] for key in ("alpha", "iterations")
    }
    assert Path("search/report.html").exists()
    assert "test classes" not in capsys.readouterr().err


@pytest.mark.usefixtures("no_figures")
def test_a_search_stops_at_a_failed_trial_and_keeps_the_others(quick, capsys):
    search = "hydra/sweeper=optuna", "hydra.sweeper.n_jobs=4", "hydra.sweeper.sampler.seed=0"
    space = "tester=rnnp,rnnp_hard", "tester.iterations=2", "tester.beta=range(1,6)"
    assert rnnp("test", *quick, *search, *space, "hydra.sweep.dir=search", "-m") == 1
    said = capsys.readouterr().err
    assert "add split=val" in said
    assert "stopped at a failed job" in said
    for key, config in read_json("search/plan.json")["jobs"].items():
        assert Path("search", key, "result.json").exists() == (config["tester"]["beta"] < 5)
    assert 0 < len(list(Path().glob("search/*/result.json"))) < 4


def test_a_search_with_no_good_trial_says_so(quick, capsys):
    search = "hydra/sweeper=optuna", "hydra.sweeper.n_trials=1", "hydra.sweeper.max_failure_rate=1"
    assert rnnp("test", *quick, *search, "ways=choice(50,60)", "-m") == 1
    assert "The sweeper stopped" in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GLOBAL + "noise: [0.2\n", "mine/experiment/x.yaml"),
        (GLOBAL + "noise: 0.2\nnoise: 0.4\n", "duplicate key noise"),
        (GLOBAL.encode() + b"# caf\xe9\n", "Cannot compose"),
        ("- noise\n", "@package _global_"),
        ("noise: 0.2\n", "@package _global_"),
        (GLOBAL + "nosie: 0.2\n", "did you mean noise"),
        (GLOBAL + "tester: rnnp\n", "override /tester"),
        (GLOBAL + "corruption: paired\n", "override /corruption"),
        (GLOBAL + "noise: ${nowhere}\n", "'nowhere' not found"),
        (GLOBAL + "colour: ???\n", "Missing mandatory value"),
        (GLOBAL + "defaults: [override /tester: rnpp]\n", "tester/rnpp"),
        (GLOBAL + "grids: {noise: 0.2}\n", "Cannot compose"),
        (GLOBAL + "grids: [noise]\n", "grids must be a list"),
        (GLOBAL + "grids: [alpha: 0.5]\n", "Unknown key 'alpha'"),
    ],
)
def test_a_wrong_yaml_file_gets_one_line(text, message, capsys):
    write("mine/experiment/x.yaml", text)
    assert rnnp("test", "--config-dir", "mine", "experiment=x") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("~ways", "has no ways"),
        ("~nosie", "did you mean noise"),
        ("-cn nowhere", "nowhere"),
        ("--config-path nowhere", "no folder at nowhere"),
        ("noise=interval(0,0.4) -m", "hydra/sweeper=optuna"),
        ("hydra/sweeper=optuna", "needs -m"),
        ("hydra/sweeper=optuna tester.alpha=interval(0,1) -m", "has no setting tester.alpha"),
        ("noise=0,0.2 hydra.sweep.subdir=same -m", "a name of its own"),
        ("hydra.sweeper.max_batch_size=0 -m", "1 or more"),
        ("hydra.verbose=true,false -m", "can't be swept"),
        ("--experimental-rerun config.pickle", "resume=FOLDER"),
    ],
)
def test_a_wrong_habit_gets_one_line(words, message, capsys):
    assert rnnp("test", *words.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(Path().rglob("*.json"))

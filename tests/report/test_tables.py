import subprocess
import sys

import pytest

from report_support import grid, standings_of, tables_of, write_sweep
from rnnp import results
from rnnp.errors import InputError
from rnnp.report import captions, print_results
from rnnp.report.jobs import read_jobs
from rnnp.report.standings import compare
from rnnp.report.verdicts import verdicts
from rnnp.util.files import write_json


def printed(capsys, *folders):
    print_results(folders)
    return capsys.readouterr().out


@pytest.fixture(autouse=True)
def narrow_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")


def test_each_job_lands_in_its_own_cell(tmp_path):
    jobs = grid(model=["feat", "protonet"], tester=["rnnp", "nnp"], noise=[0.4, 0], shots=[10, 5])
    table = tables_of(write_sweep(tmp_path, jobs))["accuracy"]
    assert table.records()[0][:3] == ["model", "tester", "5-shot, 0% noise"]
    assert [(row.block, row.name) for row in table.rows[:2]] == [("FEAT", "rnnp"), ("FEAT", "nnp")]
    for number, job in enumerate(jobs):
        [row] = [row for row in table.rows if row.labels == [job["model"], job["tester"]]]
        cell = row.cells[table.columns.index(f"{job['shots']}-shot, {job['noise']:.0%} noise")]
        assert cell.value == results.read_result(tmp_path / str(number)).accuracy
    assert captions.heading(standings_of(tmp_path).study)[0] == (
        "data=mini_imagenet split=test backbone=conv4 model=feat checkpoint=bundled"
    )


def test_a_leaderboard_takes_every_mean_over_the_shared_conditions(tmp_path):
    conditions = [{}, *grid(corruption=["permute", "flip"], noise=[0.4])]
    jobs = [{"tester": name} | each for name in ("oracle", "rnnp", "sieve") for each in conditions]
    jobs[-1]["error"] = "It broke."
    table = tables_of(write_sweep(tmp_path, jobs))["gain"]
    assert table.columns == ["clean", "permute 40%", "flip 40%", "mean"]
    for row in table.rows:
        assert row.cells[-1].value == pytest.approx(sum(cell.value for cell in row.cells[:2]) / 2)
        assert (row.cells[2] == "") == (row.name == "sieve")
    assert table.rows[-1].name == "oracle"
    assert table.notes[0] == "The mean leaves out what not every method ran: flip 40%."


def test_a_setting_counts_only_where_it_varies_within_a_tester(tmp_path):
    jobs = [*grid(beta=[None, 2]), {"tester": "rnnp_official", "alpha": 0.9, "beta": 4}]
    table = tables_of(write_sweep(tmp_path, jobs))["accuracy"]
    assert table.records()[0][:3] == ["tester", "beta", "accuracy"]
    assert sorted(row.labels for row in table.rows) == [
        ["rnnp", "2"],
        ["rnnp", "all"],
        ["rnnp_official", ""],
    ]


@pytest.mark.parametrize(
    ("difference", "column"),
    [
        ({"weights": "retrained"}, "weights_id"),
        ({"episodes_id": "redrawn"}, "episodes_id"),
        ({"episodes": 20}, "episodes"),
        ({"data": "glyphs"}, "data"),
    ],
)
def test_jobs_with_other_fingerprints_are_under_other_conditions(tmp_path, difference, column):
    write_sweep(tmp_path, [{}, {"tester": "sieve"} | difference])
    study = standings_of(tmp_path).study
    assert study.condition_keys == [column]
    assert [len(jobs) for jobs in study.group(study.entries, study.condition_keys)] == [1, 1]


def test_a_repeat_counts_once_unless_it_scored_differently(tmp_path):
    for name in ("a", "b"):
        write_sweep(tmp_path / name, [{"gain": 1}])
    assert len(tables_of(tmp_path, tmp_path / "a")["accuracy"].rows) == 1
    write_sweep(tmp_path / "c", [{"gain": 5}])
    assert [row.name for row in tables_of(tmp_path)["accuracy"].rows] == ["rnnp (c)", "rnnp (a)"]


def test_an_edit_to_one_tester_adds_one_row(tmp_path):
    jobs = grid(tester=["nnp", "rnnp", "median"], noise=[0, 0.2, 0.4])
    write_sweep(tmp_path / "before", jobs)
    write_sweep(tmp_path / "after", [*jobs[:-2], *(job | {"gain": -9} for job in jobs[-2:])])
    rows = tables_of(tmp_path)["accuracy"].rows
    assert {row.name for row in rows} == {"nnp", "rnnp", "median (before)", "median (after)"}
    assert all(all(row.cells) for row in rows)  # With no noise, the edit changed nothing.


def test_tuning_on_validation_classes_leaves_the_test_rankings_alone(tmp_path):
    write_sweep(tmp_path / "a", grid(alpha=[0.5, 0.8], iterations=[1, 3]), split="val")
    write_sweep(tmp_path / "b", [{"gain": 9}, {"tester": "median"}])
    tested, tuned = compare(*read_jobs(tmp_path), None)
    assert verdicts(tested) == verdicts(standings_of(tmp_path / "b"))
    assert verdicts(tested)[0].startswith("rnnp is the most accurate")
    assert len(tuned.study.entries) == 4


def test_a_heading_never_gives_a_rate_that_the_labels_lack(tmp_path, capsys):
    write_sweep(tmp_path / "a", [{"corruption": "given", "wrong": 0.24}, {}])
    columns = tables_of(tmp_path / "a")["accuracy"].columns
    assert columns == ["given labels (24% wrong)", "clean", "mean"]
    assert "0% noise" not in printed(capsys, tmp_path / "a")
    write_sweep(tmp_path / "b", [{"shots": "1-10", "wrong": 0.33}, {}], noise=0.4)
    assert tables_of(tmp_path / "b")["accuracy"].columns == ["5-shot", "1 to 10 shots", "mean"]
    assert "33% under 1 to 10 shots, 40% noise." in printed(capsys, tmp_path / "b")


@pytest.mark.parametrize("key", ["ways", "shots", "queries"])
def test_a_range_reads_alike_for_every_size_of_an_episode(tmp_path, capsys, key):
    write_sweep(tmp_path / "a", [{key: "5-10"}], noise=0.4)
    assert f"5 to 10 {key}," in printed(capsys, tmp_path / "a")
    assert "published" not in tables_of(tmp_path / "a")
    write_sweep(tmp_path / "b", [{key: 7}], noise=0.4)
    assert tables_of(tmp_path)["accuracy"].columns[1:] == [f"5 to 10 {key}", "mean"]


def test_one_query_is_singular(tmp_path, capsys):
    assert "1 query," in printed(capsys, write_sweep(tmp_path, [{"queries": 1}]))


def test_a_tester_keeps_one_row_at_its_own_normalisation(tmp_path):
    jobs = [
        {"normalize": True},
        {"tester": "median"},
        *grid(tester=["nnp"], normalize=[False, True]),
    ]
    tables = tables_of(write_sweep(tmp_path, jobs))
    assert {row.name for row in tables["gain"].rows} == {"rnnp", "median", "nnp (normalised)"}
    assert tables["gain"].title == "Paired gain over plain NNP (points)"
    assert captions.setup_notes(standings_of(tmp_path).study) == [
        "The features are normalised for rnnp."
    ]


def test_stars_follow_the_corrected_p_value(tmp_path):
    alone = tables_of(write_sweep(tmp_path / "a", [{"gain": 9}]))["significance"].rows[0]
    jobs = [{"gain": 9}, {"tester": "median", "gain": 0, "luck": 0}, {"tester": "nnp"}]
    rnnp, median = tables_of(write_sweep(tmp_path / "b", jobs))["significance"].rows
    assert rnnp.cells[-1].value == pytest.approx(2 * alone.cells[-1].value, abs=0)
    assert (rnnp.cells[0].significant, median.cells[0].significant) == (True, False)


@pytest.mark.parametrize("from_file", [False, True])
@pytest.mark.parametrize("split", ["val", "test"])
def test_only_validation_classes_name_a_best_setting(tmp_path, capsys, split, from_file):
    jobs = [job | {"gain": 20 * job["alpha"]} for job in grid(alpha=[0.9, 0.5], noise=[0.2, 0.4])]
    text = printed(capsys, write_sweep(tmp_path, jobs, split=split, from_file=from_file))
    rows = tables_of(tmp_path)["accuracy"].rows
    if split == "val":
        assert "rnnp (alpha=0.9) is the most accurate" in text
        assert [(row.labels[1], row.cells[-1].mark) for row in rows] == [
            ("0.9", "best"),
            ("0.5", ""),
        ]
    else:
        assert "most accurate" not in text
        assert "use split=val" in text
        assert [(row.labels[1], row.cells[-1].mark) for row in rows] == [("0.5", ""), ("0.9", "")]


def test_published_figures_stand_only_beside_the_papers_setting(tmp_path):
    near_misses = [
        *({"alpha": 0.7}, {"beta": 2}, {"hybrids": "Gaussian"}, {"normalize": True}),
        *({"shots": "1-10"}, {"ways": 4}, {"shots": 6}, {"corruption": "flip"}, {"noise": 0.3}),
        *({"data": "glyphs"}, {"from_file": True}, {"tester": "rnnp_official"}),
    ]
    assert "published" not in tables_of(write_sweep(tmp_path / "a", near_misses, noise=0.4))
    assert "published" not in tables_of(write_sweep(tmp_path / "val", [{"split": "val"}]))
    table = tables_of(write_sweep(tmp_path / "b", grid(shots=[5, 10]), noise=0.4))["published"]
    assert table.columns[-2] == "published ResNet-12 (%)"
    assert [list(map(str, row.cells[-2:])) for row in table.rows] == [
        ["70.97 ± 0.57", "+5.90"],
        ["79.72 ± 0.54", "+5.35"],
    ]


def test_the_closing_table_has_the_figures_the_notes_and_the_failures(tmp_path, capsys):
    jobs = [{"noise": 0.2}, {"noise": 0.4, "error": "It broke."}, {"noise": 0.6, "error": ""}, {}]
    write_sweep(tmp_path, jobs, notes=["The features are the bundled ones."])
    (tmp_path / "3" / results.EPISODES).write_text("damaged")
    before = set(tmp_path.rglob("*"))
    text = printed(capsys, tmp_path)
    result = results.read_result(tmp_path / "0")
    assert f"{result.accuracy:.2f} ± {result.ci95:.2f}" in text
    assert f"{result.gain:+.2f} ± {result.gain_ci95:.2f}" in text
    assert "95% interval" in text
    assert "The features are the bundled ones." in text
    assert "1 (noise=0.4 tester=rnnp): It broke." in text
    assert "2 (noise=0.6 tester=rnnp): It has not finished." in text
    assert "damaged: run its job again." in " ".join(text.split())
    assert set(tmp_path.rglob("*")) == before


def test_the_closing_table_names_the_models_as_the_report_does(tmp_path, capsys):
    text = printed(capsys, write_sweep(tmp_path, grid(model=["protonet", "feat"])))
    rows = [line.split()[:2] for line in text.splitlines()]
    assert ["ProtoNet", "rnnp"] in rows
    assert ["FEAT", "rnnp"] in rows


def test_a_wide_table_fits_80_columns_and_loses_nothing(tmp_path, capsys):
    paths = [f"/runs/{name}-a-long-name-for-a-run/best.ckpt" for name in ("first", "second")]
    jobs = grid(checkpoint=paths, alpha=[0.6, 0.8], iterations=[1, 3], include_query=[True, False])
    text = printed(capsys, write_sweep(tmp_path, jobs))
    assert max(map(len, text.splitlines())) <= 80
    assert "\ncheckpoint=second-a-long-name-for-a-run/best.ckpt\n" in text
    for number in range(len(jobs)):
        assert f"{results.read_result(tmp_path / str(number)).accuracy:.2f} ±" in text


def test_training_runs_are_ignored_and_no_job_at_all_is_refused(tmp_path):
    plan = {"format": 1, "command": "train", "arguments": [], "jobs": {".": {}}}
    write_json(tmp_path / "training" / results.PLAN, plan)
    with pytest.raises(InputError, match="No test job is in"):
        read_jobs([tmp_path])
    with pytest.raises(InputError, match="is not a folder"):
        read_jobs([tmp_path / "missing"])
    write_sweep(tmp_path / "deep" / "down", [{}])
    jobs, failures = read_jobs([tmp_path])
    assert ([job.name for job in jobs], failures) == (["deep/down/0"], [])


def test_printing_imports_nothing_heavy(tmp_path):
    program = (
        "import pathlib, sys, rnnp.report; rnnp.report.print_results([pathlib.Path(sys.argv[1])]);"
        "sys.exit(bool({'matplotlib', 'torch', 'wandb'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", program, write_sweep(tmp_path, [{}])], check=True)

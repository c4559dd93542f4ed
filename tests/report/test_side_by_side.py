"""Tables for a paper: setups as columns, methods' names, and metrics of which less is better."""

from dataclasses import replace

import pytest

from report_support import grid, standings_of, tables_of, write_sweep
from rnnp import results
from rnnp.report.captions import setup_notes
from rnnp.report.latex import to_fragment


def test_each_setup_becomes_a_column(tmp_path):
    jobs = grid(data=["cub", "fc100"], noise=[0.2, 0.4], tester=["rnnp", "median"])
    tables = tables_of(
        write_sweep(tmp_path, [*jobs, {"data": "cub", "noise": 0.4, "tester": "lda"}])
    )
    tall, wide = tables["accuracy"], tables["accuracy_side_by_side"]
    assert wide.columns == ["cub", "fc100"]
    assert {
        (row.block, row.name, column): cell
        for row in tall.rows
        for column, cell in zip(tall.columns, row.cells, strict=True)
        if cell
    } == {
        (column, row.name, row.block): cell
        for row in wide.rows
        for column, cell in zip(wide.columns, row.cells, strict=True)
        if cell
    }


def rewrite(job, **changes):
    result = replace(results.read_result(job), **changes)
    results.write_result(job, result, results.read_arrays(job / results.EPISODES))


def choose(job, normalize):
    config = results.read_result(job).config | {"normalize": "best"}
    rewrite(job, config=config, normalization={"normalize": normalize, "chosen_on": "others"})


def test_a_tester_keeps_one_row_beside_feat_which_is_never_normalized(tmp_path):
    write_sweep(tmp_path, grid(model=["protonet", "feat"], tester=["nnp", "rnnp"]))
    choose(tmp_path / "0", True), choose(tmp_path / "1", True)
    rows = tables_of(tmp_path)["accuracy_side_by_side"].rows
    assert {row.name for row in rows if all(row.cells)} == {"rnnp", "nnp (better normalisation)"}


@pytest.mark.parametrize(("model", "is_said"), [("protonet", True), ("feat", False)])
def test_a_comparison_on_raw_features_says_so(tmp_path, model, is_said):
    write_sweep(tmp_path, grid(model=[model], tester=["nnp", "rnnp"]))
    notes = " ".join(setup_notes(standings_of(tmp_path).study))
    assert ("No features are normalised" in notes) == is_said


def test_a_note_says_if_merged_sweeps_chose_differently(tmp_path):
    write_sweep(tmp_path, grid(noise=[0.2, 0.4]))
    choose(tmp_path / "0", True), choose(tmp_path / "1", False)
    assert "normalised for rnnp in some jobs." in " ".join(
        setup_notes(standings_of(tmp_path).study)
    )


@pytest.mark.parametrize(
    ("shown", "written"), [("λ-βNet", r"$\lambda$-$\beta$Net"), ("rnnp", "mine"), ("NNP", "mine")]
)
def test_a_display_name_may_be_greek_but_not_another_testers(tmp_path, shown, written):
    write_sweep(tmp_path, grid(tester=["mine", "rnnp"]))
    config = results.read_result(tmp_path / "0").config
    rewrite(tmp_path / "0", config=config | {"tester": config["tester"] | {"display_name": shown}})
    assert f"\n{written} & " in to_fragment(tables_of(tmp_path)["accuracy"]).decode()


def test_the_lowest_error_is_the_best(tmp_path):
    write_sweep(tmp_path, [{"tester": "rnnp", "gain": 20}, {"tester": "median", "gain": 0}])
    for job in tmp_path / "0", tmp_path / "1":
        arrays = results.read_arrays(job / results.EPISODES)
        arrays["metrics/error"] = 100 - arrays["accuracy"]
        details = {"error": {"ci95": 1.0, "higher_is_better": False}}
        results.write_result(job, replace(results.read_result(job), metric_details=details), arrays)
    rows = tables_of(tmp_path)["metric_error"].rows
    assert [(row.name, row.cells[0].mark) for row in rows] == [("rnnp", "best"), ("median", "")]

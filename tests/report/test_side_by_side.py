"""Backbones or data sets as columns, and added metrics of which less is better."""

from dataclasses import replace

from report_support import grid, tables_of, write_sweep
from rnnp import results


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


def test_the_lowest_error_is_the_best(tmp_path):
    write_sweep(tmp_path, [{"tester": "rnnp", "gain": 20}, {"tester": "median", "gain": 0}])
    for job in tmp_path / "0", tmp_path / "1":
        arrays = results.read_arrays(job / results.EPISODES)
        arrays["metrics/error"] = 100 - arrays["accuracy"]
        details = {"error": {"ci95": 1.0, "higher_is_better": False}}
        results.write_result(job, replace(results.read_result(job), metric_details=details), arrays)
    rows = tables_of(tmp_path)["metric_error"].rows
    assert [(row.name, row.cells[0].mark) for row in rows] == [("rnnp", "best"), ("median", "")]

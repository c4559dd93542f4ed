"""Ranks, ties and verdicts; other baselines; training seeds."""

import re
import statistics

import numpy as np
import pytest
from scipy import stats

from report_support import grid, standings_of, tables_of, write_sweep
from rnnp import results
from rnnp.cli import reporting
from rnnp.errors import InputError
from rnnp.report import captions, write_report
from rnnp.report.tables import closing_table
from rnnp.report.verdicts import best_settings, verdicts
from support import FEW, ON_BIRDS, rnnp


def scores(folder, metric="accuracy"):
    return results.read_arrays(folder / results.EPISODES)[metric].astype(float)


def half_width(values):
    return stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)


def verdict(*folders, baseline=None):
    return " ".join(verdicts(standings_of(*folders, baseline=baseline)))


def test_rows_are_ranked_and_the_best_is_marked_with_its_ties(tmp_path):
    gains = {"far": -9, "oracle": 30, "twin": 9, "near": 8.5, "best": 9}
    jobs = [{"tester": name, "gain": gain, "luck": gain} for name, gain in gains.items()]
    rows = tables_of(write_sweep(tmp_path, jobs))["accuracy"].rows
    assert [(row.name, row.cells[0].mark) for row in rows] == [
        *(("twin", "best"), ("best", "best"), ("near", "tied"), ("far", ""), ("oracle", "")),
    ]


def test_equal_scores_share_a_rank_in_the_terminal(tmp_path):
    gains = {"last": -9, "second": 9, "twin": 9, "first": 20}
    write_sweep(tmp_path, [{"tester": k, "gain": v, "luck": 0} for k, v in gains.items()])
    assert [row.cells[-1] for row in closing_table(standings_of(tmp_path)).rows] == [*"1224"]


def test_the_verdict_says_who_wins_by_how_much_and_where_it_loses(tmp_path):
    gains = {("rnnp", 0): -5, ("rnnp", 0.4): 25, ("median", 0): 5, ("median", 0.4): 5}
    jobs = [{"tester": name, "noise": noise, "gain": gain} for (name, noise), gain in gains.items()]
    write_sweep(tmp_path, jobs)
    ours, theirs = ((scores(tmp_path / a) + scores(tmp_path / b)) / 2 for a, b in ("01", "23"))
    nnp = sum(scores(tmp_path / job, "baseline_accuracy") for job in "01") / 2
    lead, gain = (f"{d.mean():+.2f} ± {half_width(d):.2f}" for d in (ours - theirs, ours - nnp))
    assert verdict(tmp_path) == (
        f"rnnp is the most accurate, at {ours.mean():.2f}% on average over 2 conditions. Its gain "
        f"is {lead} points over median, the next best, and {gain} points over NNP. It is beaten "
        "by median under 0% noise."
    )


def test_neither_a_failed_job_nor_an_extra_one_decides_the_verdict(tmp_path):
    gains = {"sieve": 20, "median": 10, "linear": 0}
    jobs = grid(tester=gains, noise=[0, 0.2, 0.4]) + grid(tester=["linear"], noise=[0.1])
    jobs[0]["error"] = "It failed."
    said = verdict(write_sweep(tmp_path, [job | {"gain": gains[job["tester"]]} for job in jobs]))
    assert said.startswith("1 of 10 jobs failed or did not finish, for sieve. sieve is the most")
    assert "over 2 conditions" in said
    assert said.endswith("The ranking leaves out 2 conditions, which not every method ran.")


@pytest.mark.parametrize("seed", range(20))
def test_whichever_jobs_are_missing_the_verdict_and_the_table_agree(tmp_path, seed):
    rng = np.random.default_rng(seed)
    jobs = grid(tester=["nnp", "aa", "bb", "cc"], noise=[0, 0.2, 0.4, 0.6])
    jobs = [job | {"gain": rng.normal(0, 6)} for job in jobs if rng.random() > seed / 40]
    said, rows = verdict(write_sweep(tmp_path, jobs)), tables_of(tmp_path)["accuracy"].rows
    ranked = [row for row in rows if row.cells[-1]]
    assert ranked == rows[: len(ranked)]
    first, *others = ranked
    assert re.match(rf"(NNP is ahead of all these. Of them, )?{first.name}\b", said)
    assert f"{first.cells[-1].figure}%" in said
    assert not others or first.cells[-1].mark == "best"
    assert re.findall(r"(\w+), the next best", said) in ([], [row.name for row in others[:1]])
    unranked = re.findall(r"nnp|aa|bb|cc", said.partition("shared to rank")[2])
    assert set(unranked) == {row.name for row in rows[len(ranked) :]}


def test_the_next_best_is_the_second_even_within_a_tie(tmp_path):
    gains = {"best": 9, "near": 8.5, "far": 1}
    write_sweep(tmp_path, [{"tester": k, "gain": gain, "luck": gain} for k, gain in gains.items()])
    lead = scores(tmp_path / "0") - scores(tmp_path / "1")
    assert verdict(tmp_path).startswith("best and near tie")
    assert f"{lead.mean():+.2f} ± {half_width(lead):.2f} points over near, the" in verdict(tmp_path)


def test_a_method_behind_nnp_is_not_the_next_best(tmp_path):
    write_sweep(tmp_path, [{"tester": "median", "gain": 5}, {"tester": "linear", "gain": -15}])
    assert "points over linear, and" in verdict(tmp_path)


def test_the_verdict_names_every_tester_of_a_sweep_that_shares_no_condition(tmp_path):
    write_sweep(tmp_path / "a", grid(tester=["rnnp", "sieve"], noise=[0, 0.2]))
    write_sweep(tmp_path / "b", grid(tester="uvwxyz", noise=[0.4]))
    assert verdict(tmp_path).endswith("are shared to rank rnnp and sieve.")
    write_sweep(tmp_path / "c", grid(tester="abcdef", noise=[0, 0.2]))
    assert verdict(tmp_path).endswith("are shared to rank u, v, w, x, y and z.")


def test_a_defeat_counts_under_a_condition_that_the_ranking_leaves_out(tmp_path):
    jobs = grid(tester=["rnnp", "median", "linear"], noise=[0, 0.2, 0.4])[:-1]
    gains = 9, 9, 0, 3, 3, 20, 0, 0
    write_sweep(tmp_path, [job | {"gain": gain} for job, gain in zip(jobs, gains, strict=True)])
    assert "beaten by median under 40% noise. The ranking leaves out 40%" in verdict(tmp_path)


def test_nnp_may_win_with_no_row_of_its_own(tmp_path):
    write_sweep(tmp_path, [{"tester": "median", "gain": -5}, {"tester": "linear", "gain": -15}])
    assert verdict(tmp_path).startswith("NNP is ahead of all these. Of them, median is the most")


def test_each_method_ties_or_not_by_its_own_test(tmp_path):
    gains = {"best": (9, 0), "steady": (8.7, 0), "erratic": (8.6, 1)}
    write_sweep(tmp_path, [{"tester": k, "gain": g, "luck": n} for k, (g, n) in gains.items()])
    marks = [(row.name, row.cells[0].mark) for row in tables_of(tmp_path)["accuracy"].rows]
    assert marks == [("best", "best"), ("steady", ""), ("erratic", "tied")]


def test_a_sweep_that_repeats_no_job_joins_the_latest_version(tmp_path):
    write_sweep(tmp_path / "a", grid(noise=[0.2, 0.4]), tester="median", gain=0)
    for name, noise in ("b", 0.4), ("c", 0.6):
        write_sweep(tmp_path / name, [{"noise": noise}], tester="median", gain=9)
    runs = {(e.settings["run"], e.settings["noise"]) for e in standings_of(tmp_path).study.entries}
    assert runs == {("a", 0.2), ("a", 0.4), ("b", 0.4), ("b", 0.6)}


def test_a_failed_seed_empties_its_cell_and_splits_no_row(tmp_path):
    jobs = grid(tester=["tranfs"], noise=[0.2, 0.4], tester_seed=[0, 1, 2])
    jobs[-1]["error"] = "It failed."
    assert len(tables_of(write_sweep(tmp_path, jobs))["accuracy"].rows) == 1
    assert [len(entry.jobs) for entry in standings_of(tmp_path).study.entries] == [3]


def test_a_tie_is_announced_as_a_tie(tmp_path):
    write_sweep(tmp_path / "a", grid(alpha=[0.5, 0.6, 0.7]), split="val", luck=0)
    assert verdict(tmp_path).startswith(
        "rnnp (alpha=0.5), rnnp (alpha=0.6) and rnnp (alpha=0.7) tie for the best accuracy"
    )
    write_sweep(tmp_path / "b", [{"tester": "median", "gain": 20}], split="val")
    assert best_settings(standings_of(tmp_path)) == [
        "Best settings of rnnp: (alpha=0.5), (alpha=0.6) and (alpha=0.7) tie."
    ]


def test_gains_and_tests_follow_the_baseline(tmp_path, capsys, no_figures):
    jobs = [{"gain": 6}, {"tester": "median", "gain": 5}, {"tester": "nnp"}, {"noise": 0.2}]
    write_sweep(tmp_path, jobs)
    gains = scores(tmp_path / "0") - scores(tmp_path / "1")
    report = write_report(tmp_path, tmp_path, "median")
    header, first, second = report.tables["significance"]
    row = dict(zip(header, first, strict=True))
    assert (row["tester"], second[1]) == ("rnnp", "nnp")
    assert (row["gain"], row["gain ci95"]) == pytest.approx((gains.mean(), half_width(gains)))
    assert row["corrected p"] == pytest.approx(stats.ttest_1samp(gains, 0).pvalue)
    header, first, *_ = report.tables["results"]
    job = dict(zip(header, first, strict=True))
    assert (job["baseline"], job["gain"], job["p_holm"]) == (
        "median",
        row["gain"],
        row["corrected p"],
    )

    reporting.report([tmp_path], baseline="median")
    printed = capsys.readouterr().out
    assert "gain over median" in printed
    assert "no gain where median did not run" in printed
    with pytest.raises(InputError, match="use one of nnp, rnnp, median"):
        reporting.report([tmp_path], baseline="mean")


def test_the_baseline_holds_for_every_row_of_the_csv(tmp_path, no_figures):
    jobs = [{}, {"tester": "median"}, {"noise": 0.2}]
    report = write_report([write_sweep(tmp_path / n, jobs) for n in "ab"], tmp_path, "median")
    header, *rows = report.tables["results"]
    keys = "baseline", "gain", "gain_ci95", "baseline_accuracy", "p_holm"
    rows = [[row[header.index(key)] for key in keys] for row in rows]
    assert rows[3:] == rows[:3]
    assert rows[3][1] == pytest.approx((scores(tmp_path / "b/0") - scores(tmp_path / "a/1")).mean())
    assert rows[5] == ["median", None, None, None, None]


def test_a_baseline_stands_at_its_strongest_and_a_sweep_may_name_it(tmp_path):
    jobs = [{"alpha": 0.5, "gain": 9}, {"gain": 0}, {"tester": "median"}]
    write_sweep(tmp_path, jobs, baseline="rnnp")
    assert standings_of(tmp_path).baseline == "rnnp (alpha=0.5)"
    assert standings_of(tmp_path, baseline="nnp").baseline == "NNP"


def trained(seed, recipe="a", name="best"):
    return {
        "checkpoint": f"{recipe}/{seed}/{name}.ckpt",
        "training": {"seed": seed, "recipe": recipe},
    }


def test_training_seeds_become_one_row(tmp_path):
    jobs = [trained(seed) | job for job in grid(tester=["rnnp", "median"]) for seed in range(3)]
    tables = tables_of(write_sweep(tmp_path, jobs), baseline="median")
    ours, theirs = (np.array([scores(tmp_path / job) for job in own]) for own in ("012", "345"))
    for name, values in ("accuracy", ours), ("gain", ours - theirs):
        header, *rows = tables[name].records()
        assert header == ["tester", "seeds", name, f"{name} ci95", f"{name} sd"]
        [row] = [row[1:] for row in rows if row[0] == "rnnp"]
        spreads = half_width(values.mean(0)), statistics.stdev(values.mean(1))
        assert row[0] == "3"
        assert row[1:] == pytest.approx([values.mean(), *spreads], abs=1e-5)
    standings = standings_of(tmp_path)
    assert "checkpoint=a/{0,1,2}/best.ckpt" in captions.heading(standings.study)[0]
    assert "over 3 training seeds" in captions.reading_notes(standings)[1]


def test_a_testers_seeds_become_one_row_beside_a_tester_that_has_none(tmp_path):
    write_sweep(tmp_path, [*grid(tester=["sieve"], tester_seed=[0, 1]), {"tester": "nnp"}])
    rows = tables_of(tmp_path)["accuracy"].rows
    assert {(row.name, "(sd " in str(row.cells[0])) for row in rows} == {
        ("sieve", True),
        ("nnp", False),
    }


@pytest.mark.parametrize(
    "other",
    [
        trained(1, recipe="b"),
        trained(1, name="last"),
        trained(0) | {"weights": "trained again"},
        {"checkpoint": "of/format/1"},
    ],
)
def test_runs_that_differ_in_more_than_a_seed_stay_apart(tmp_path, other):
    assert len(standings_of(write_sweep(tmp_path, [trained(0), other])).study.entries) == 2


def test_real_trainings_say_which_differ_only_in_their_seed(here, birds, no_figures):
    words = *ON_BIRDS, f"data.path={birds}", "seed=0,1", "model.temperature=32,64"
    assert rnnp("train", *words, "hydra.sweep.dir=runs", "-m") == 0
    words = *FEW, "checkpoint=runs/0,runs/1,runs/2,runs/3", "hydra.sweep.dir=tested"
    assert rnnp("test", *words, "-m") == 0
    assert [entry.settings["checkpoint"] for entry in standings_of("tested").study.entries] == [
        "runs/{0,2}/best.ckpt",
        "runs/{1,3}/best.ckpt",
    ]

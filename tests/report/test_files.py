import csv
import re
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image

from report_support import grid, write_sweep
from rnnp import results
from rnnp.cli import reporting
from rnnp.errors import InputError
from rnnp.report import comparisons, curves, print_results, refinement, write_report
from rnnp.report.documents import to_csv
from rnnp.report.jobs import read_jobs
from rnnp.report.study import split_into_studies

AWKWARD = r"=<b>|[x] $\oops{ 100% & #_é日本"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A report with every kind of table and figure, a table of two pages, and awkward names."""
    jobs = grid(alpha=[0.6, 0.7, 0.8, 0.9], iterations=[1, 2, 3], noise=[0, 0.4])
    jobs += [*grid(tester=[AWKWARD], noise=[0, 0.4]), {"noise": 0.2, "error": AWKWARD}]
    sweep = write_sweep(tmp_path_factory.mktemp("a sweep, é"), jobs, notes=[AWKWARD])
    reporting.report([sweep])
    return sweep


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def drawn(kind, folder):
    [study] = split_into_studies(*read_jobs([folder]))
    return [panel for drawing in kind(study) for panel in drawing.figure.axes]


def test_every_figure_is_a_png_and_a_pdf_and_is_inside_the_page(folder):
    names = {"accuracy_by_noise", "accuracy_by_setting", "heat_map", "gains"}
    names |= {"critical_difference", "support_labels", "prototypes"}
    assert {path.stem for path in folder.glob("figures/*")} == names
    for name in names:
        assert np.asarray(Image.open(folder / "figures" / f"{name}.png")).std() > 5
        assert (folder / "figures" / f"{name}.pdf").read_bytes().startswith(b"%PDF")
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert re.findall(r'(?:src|href)="(.{10})', page) == ["data:image"] * len(names)


def test_the_csv_has_a_row_for_every_job(folder):
    rows = {row["job"]: row for row in read_csv(folder / "results.csv")}
    assert len(rows) == 27
    assert float(rows["5"]["gain"]) == results.read_result(folder / "5").gain
    assert (rows["5"]["tester.alpha"], rows["5"]["tester.iterations"]) == ("0.6", "3")
    assert [rows["26"][key] for key in ("status", "noise", "accuracy")] == ["failed", "0.2", ""]
    first = read_csv(folder / "tables" / "accuracy.csv")[0]
    assert float(first["40% noise ci95"]) == results.read_result(folder / "1").ci95


def test_users_text_stays_text(folder):
    assert read_csv(folder / "results.csv")[-1]["error"] == f"'{AWKWARD}"
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert "<b>" not in page
    assert "<td>=&lt;b&gt;|[x]" in page
    assert r"| =\<b\>\|\[x\] \$\\oops{" in (folder / "report.md").read_text(encoding="utf-8")
    assert r"\$\textbackslash{}oops\{ 100\%" in (folder / "report.tex").read_text(encoding="utf-8")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_the_latex_compiles(folder):
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "report.tex"]
    finished = subprocess.run(command, cwd=folder, capture_output=True)
    assert finished.returncode == 0, finished.stdout[-1000:]


def test_no_finished_job_still_gives_a_report(tmp_path, capsys):
    write_report([write_sweep(tmp_path, [{"error": "It broke."}])], tmp_path).print()
    assert "No job finished." in capsys.readouterr().out
    assert "It broke." in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert [row["error"] for row in read_csv(tmp_path / "results.csv")] == ["It broke."]


def test_each_experiment_has_its_own_tables_even_with_one_episode(tmp_path):
    write_sweep(tmp_path / "a", [{"tester": "nnp"}], experiment="../table1")
    write_sweep(tmp_path / "b", [{"tester": "median"}], episodes=1)
    report = write_report([tmp_path / "a", tmp_path / "b"], tmp_path / "out")
    assert report.tables["1-_table1-accuracy"][1][0] == "nnp"
    assert report.tables["2-other-accuracy"][0] == ["tester", "accuracy"]
    assert list(report.figures) == ["2-other-gains"]


def test_an_output_that_is_unclear_or_unwritable_is_refused(tmp_path):
    write_sweep(tmp_path, [{"tester": "nnp"}])
    with pytest.raises(InputError, match="add -o"):
        reporting.report([tmp_path, tmp_path / "0"])
    with pytest.raises(InputError, match="name another folder"):
        reporting.report([tmp_path], tmp_path / results.PLAN)


def test_a_new_report_leaves_nothing_of_the_old_one_and_all_else(tmp_path):
    write_sweep(tmp_path / "a", [{"tester": "median"}, {"error": "It broke."}], episodes=1)
    write_sweep(tmp_path / "b", [{"tester": "nnp"}])
    out = tmp_path / "out"
    write_report([tmp_path / "a"], out)
    assert {"gains.pdf", "failed.csv"} <= {path.name for path in out.glob("*/*")}
    (out / "figures/mine.png").touch()
    write_report([tmp_path / "b"], out)
    assert {path.name for path in out.glob("*/*")} == {"accuracy.csv", "published.csv", "mine.png"}


def test_a_report_does_not_replace_the_users_own_files(tmp_path):
    write_sweep(tmp_path / "sweep", [{"tester": "nnp"}])
    (tmp_path / "report.tex").write_text("my thesis")
    with pytest.raises(InputError, match=r"report\.tex is not from an earlier report"):
        reporting.report([tmp_path])
    assert (tmp_path / "report.tex").read_text() == "my thesis"
    assert {path.name for path in tmp_path.iterdir()} == {"sweep", "report.tex"}


def test_swept_numbers_stay_numbers_in_a_csv(folder):
    row = read_csv(folder / "tables/significance.csv")[0]
    assert (row["noise"], row["alpha"]) == ("0%", "0.6")
    names = ["007", "1.10", "12e45", "1234567890123456", "-1+1"]
    assert to_csv([names]).strip().split(",") == [f"'{name}" for name in names]


def test_a_curve_passes_through_its_jobs_with_nnp_beside_it(tmp_path):
    write_sweep(tmp_path, grid(noise=[0.4, 0], alpha=[0.8, 0.5]))
    [panel] = drawn(curves.episode_curves, tmp_path)
    clean, noisy = (results.read_result(tmp_path / number) for number in "20")
    ours, baseline = (line.get_xydata().tolist() for line in panel.lines)
    assert ours == [[0, clean.accuracy], [40, noisy.accuracy]]
    assert baseline == [[0, clean.baseline_accuracy], [40, noisy.baseline_accuracy]]


def test_a_heat_map_leaves_the_gaps_of_a_partial_grid(tmp_path):
    write_sweep(tmp_path, [*grid(shots=[5], beta=[1]), *grid(shots=[10], beta=[1, 9])])
    [panel] = drawn(curves.heat_maps, tmp_path)
    accuracies = [f"{results.read_result(tmp_path / number).accuracy:.1f}" for number in "012"]
    cells = dict(zip([(0.5, 0.5), (0.5, 1.5), (1.5, 1.5)], accuracies, strict=True))
    assert {text.get_position(): text.get_text() for text in panel.texts} == cells


def test_ranks_leave_out_the_oracle_other_episodes_and_settings_on_test_classes(tmp_path):
    jobs = [{"tester": "sieve"}, {"tester": "told"}, {"tester": "median", "seed": 1}]
    write_sweep(tmp_path, [*jobs, *grid(alpha=[0.5, 0.8])], gain=30)
    names = [
        [text.get_text().split() for text in panel.texts if re.search(r"\.00", text.get_text())]
        for panel in drawn(comparisons.critical_difference_diagrams, tmp_path)
    ]
    assert [each[:2] for each in names] == [
        [["sieve", "1.00"], ["2.00", "nnp"]],
        [["median", "1.00"], ["2.00", "nnp"]],
    ]


def test_the_projection_keeps_the_distances_between_three_class_means():
    support = np.random.default_rng(0).normal(size=(7, 9))
    truth = np.array([0, 0, 1, 1, 2, 2, -1])
    means = support[:6].reshape(3, 2, 9).mean(1)
    _, paths, flat = refinement.project(support, truth, means[None])
    np.testing.assert_allclose(paths[0], flat)
    np.testing.assert_allclose(
        np.linalg.norm(flat - flat[0], axis=1), np.linalg.norm(means - means[0], axis=1), rtol=1e-4
    )


def test_folders_may_be_strings_and_real_noise_may_have_any_name(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("rnnp.report.figures.study_pictures", lambda *_: [])
    sweep = str(write_sweep(tmp_path, [{"corruption": "people"}, {"noise": 0.2}]))
    assert "given labels" in write_report([sweep], sweep).page.read_text(encoding="utf-8")
    print_results(sweep)
    assert "as given" in capsys.readouterr().out

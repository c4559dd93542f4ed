import codecs
import csv
import re

import numpy as np
import pytest
from PIL import Image

from report_support import AWKWARD, grid, write_sweep
from rnnp import results
from rnnp.cli import reporting
from rnnp.errors import InputError
from rnnp.report import print_results, write_report
from rnnp.report.documents import to_csv


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A report with many kinds of table and figure, and awkward names."""
    jobs = grid(alpha=[0.6, 0.8], iterations=[1, 3], noise=[0, 0.4])
    jobs += [*grid(tester=[AWKWARD], noise=[0, 0.4]), {"noise": 0.2, "error": AWKWARD}]
    sweep = write_sweep(tmp_path_factory.mktemp("a sweep, é"), jobs, notes=[AWKWARD])
    reporting.report([sweep])
    return sweep


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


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
    assert len(rows) == 11
    assert float(rows["5"]["gain"]) == results.read_result(folder / "5").gain
    assert (rows["5"]["tester.alpha"], rows["5"]["tester.iterations"]) == ("0.8", "1")
    assert [rows["10"][key] for key in ("status", "noise", "accuracy")] == ["failed", "0.2", ""]
    table = read_csv(folder / "tables" / "accuracy.csv")
    [row] = [row for row in table if (row["alpha"], row["iterations"]) == ("0.6", "1")]
    assert float(row["40% noise"]) == results.read_result(folder / "1").accuracy
    assert all(path.read_bytes().startswith(codecs.BOM_UTF8) for path in folder.rglob("*.csv"))


@pytest.mark.parametrize("name", ["report.html", "report.md", "report.tex"])
def test_a_page_opens_with_the_verdict_and_a_figure_and_states_its_data_once(folder, name):
    page = (folder / name).read_text(encoding="utf-8")
    landmarks = "1 of 11 jobs", "over 2 conditions", "Accuracy against", "split=test", "Accuracy ("
    assert sorted(landmarks, key=page.index) == list(landmarks)
    assert page.count("split=test") == page.count("interval over episodes drawn") == 1


def test_a_transductive_tester_is_marked_in_every_table(tmp_path, capsys, no_figures):
    jobs = grid(tester=["nnp", "rnnp"], noise=[0.2, 0.4])
    jobs[-1]["transductive"] = True  # Its other job saw no answer move.
    report = write_report(write_sweep(tmp_path, jobs), tmp_path)
    report.print()
    assert {"accuracy", "gain", "auroc", "published", "significance"} < report.tables.keys()
    for name, (header, *rows) in report.tables.items():
        marked = {row[header.index("tester")] for row in rows if row[header.index("transductive")]}
        assert marked == {"rnnp"}, name
    pages = [(tmp_path / f"report.{kind}").read_text("utf-8") for kind in ("html", "md", "tex")]
    for text in capsys.readouterr().out, *pages:
        assert "rnnp (transductive)" in text
        assert not re.search(r"\brnnp\b(?! \(transductive\)| report)", " ".join(text.split()))


def test_users_text_stays_text(folder):
    assert read_csv(folder / "results.csv")[-1]["error"] == f"'{AWKWARD}"
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert "<b>" not in page
    assert "<span>=&lt;b&gt;|[x]" in page
    assert r"| =\<b\>\|\[x\] \$\\oops{" in (folder / "report.md").read_text(encoding="utf-8")
    assert r"\$\textbackslash{}oops\{ 100\%" in (folder / "report.tex").read_text(encoding="utf-8")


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
    tables = (f"{name}.{kind}" for name in ("accuracy", "published") for kind in ("csv", "tex"))
    assert {path.name for path in out.glob("*/*")} == {"mine.png", *tables}


def test_a_report_does_not_replace_the_users_own_files(tmp_path):
    write_sweep(tmp_path / "sweep", [{"tester": "nnp"}])
    (tmp_path / "report.tex").write_text("my thesis")
    with pytest.raises(InputError, match=r"report\.tex is not from an earlier report"):
        reporting.report([tmp_path])
    assert (tmp_path / "report.tex").read_text() == "my thesis"
    assert {path.name for path in tmp_path.iterdir()} == {"sweep", "report.tex"}


def test_swept_numbers_stay_numbers_in_a_csv(folder):
    row = next(row for row in read_csv(folder / "tables/significance.csv") if row["alpha"])
    assert (row["noise"], row["alpha"]) == ("0%", "0.6")
    names = ["007", "1.10", "12e45", "1234567890123456", "-1+1"]
    written = to_csv([names], has_settings=True).decode("utf-8-sig")
    assert written.strip().split(",") == [f"'{name}" for name in names]
    assert to_csv([["true", "20%"]]).decode("utf-8-sig").strip() == "'true,'20%"  # Class names.


def test_swept_flags_stay_flags_in_a_csv(tmp_path, no_figures):
    write_report(
        write_sweep(tmp_path, grid(normalize=[False, True], include_query=[False, True])), tmp_path
    )
    for name in "results.csv", "tables/accuracy.csv", "tables/significance.csv":
        assert {row["normalize"].lower() for row in read_csv(tmp_path / name)} == {"false", "true"}
    assert {row["include_query"] for row in read_csv(tmp_path / "tables/gain.csv")} == {
        "false",
        "true",
    }


def test_folders_may_be_strings_and_real_noise_may_have_any_name(tmp_path, capsys, no_figures):
    sweep = str(write_sweep(tmp_path, [{"corruption": "people"}, {"noise": 0.2}]))
    assert "people labels" in write_report([sweep], sweep).page.read_text(encoding="utf-8")
    print_results(sweep)
    assert "as given" in capsys.readouterr().out

"""benchmarks/many_classes.py, at its smallest."""

import many_classes


def test_it_prints_a_row_for_every_tester_of_features(capsys):
    many_classes.main(["--tiny"])
    rows = capsys.readouterr().out.split("\n")[2:-2]
    assert {"| `rnnp`", "| `ronfa`"} <= {row.partition(" | ")[0] for row in rows}
    assert all("% in " in row for row in rows)

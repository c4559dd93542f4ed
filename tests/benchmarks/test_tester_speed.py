"""benchmarks/tester_speed.py, at its smallest."""

import pytest


def test_it_prints_a_rate_for_every_contestant(here, monkeypatch, capsys):
    pytest.importorskip("easyfsl")
    import tester_speed

    for name in "NNP", "Sieve":  # They differ from RNNP's row only in a word.
        monkeypatch.delitem(tester_speed.CONTESTANTS, name)
    tester_speed.main(["--tiny"])
    rows = [line.split(" | ") for line in capsys.readouterr().out.splitlines()[2:] if line]
    assert [row[0][2:] for row in rows] == ["easyfsl's ProtoNet", *tester_speed.CONTESTANTS]
    assert all(row[1].replace(",", "").isdigit() for row in rows)
    assert all(float(cell.strip(" |").replace(",", "")) > 0 for cell in rows[1][3:])  # RNNP's.

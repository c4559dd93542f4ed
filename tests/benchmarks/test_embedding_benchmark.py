"""benchmarks/embedding.py, at its smallest."""

import runpy
from pathlib import Path

import pytest
import timm

from backbone_support import publish_stand_ins, use_stand_ins
from rnnp.nets import hub, views

SCRIPT = Path(__file__).parents[2] / "benchmarks/embedding.py"


@pytest.mark.parametrize(
    ("options", "count", "last"),
    [("--built-in", 9, "best"), ("--precisions float32 bfloat16", 3, "bfloat16")],
)
def test_it_prints_a_rate_for_every_row(options, count, last, here, monkeypatch, capsys):
    publish_stand_ins(here)
    use_stand_ins(here, monkeypatch)
    weights = hub.cached(f"timm/{views.DINOV2}", hub.WEIGHTS)
    monkeypatch.setattr(timm.models._hub, "hf_hub_download", lambda *_, **__: str(weights))
    runpy.run_path(str(SCRIPT))["main"](["--tiny", "--device", "cpu", *options.split()])
    rows = [line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines()]
    rates = {row[0]: float(row[-2]) for row in rows if row[-1][-1:].isdigit()}
    assert len(rates) == count
    assert rates[last] > 0

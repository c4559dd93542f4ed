"""A mistake comes back before the slow imports that its check doesn't need."""

import json
import subprocess
import sys

import pytest

# In the order of the imports, since one process runs them all.
REFUSED_BEFORE = {
    "torch": [
        "test nosie=0.2",
        "test tester=rnpp",
        "test noise=0.2,20 -m",
        "test ways=1",
        "test shots=5-2",
        "test episodes=0",
        "test split=train",
        "test wandb.mode=off",
        "test checkpoint=missing.ckpt",
        "test resume=nowhere",
        "test trainer.limit_test_batches=1",
        "train init=missing",
        "train trainer.precision=64",
        "train trainer.max_epochs=0",
        "report nowhere",
        "audit nowhere -o review",
        "audit . -o review --image-size 8",
        "fit . -o .",
        "fit . -o model --device tpu",
        "score nowhere .",
        "predict nowhere .",
        "sort nowhere -o sorted",
    ],
    "pytorch_lightning": [
        "test noise=0.9",
        "test model=protonet tester=rnnp tester.alpha=1",
        "test tester=rnnp tester.beta=5",
        "test model=feat normalize=true",
        "test tester=jocor",
        "test data=glyphs",
        "test data=features data.path=missing.npz",
    ],
}
PROGRAM = """
import json, sys
from rnnp.cli import main

for module, commands in json.loads(sys.argv[1]).items():
    for command in commands:
        try:
            main(command.split())
        except SystemExit as stop:
            if stop.code == 1 and module not in sys.modules:
                continue
        sys.exit(f"{command} was not refused before importing {module}")
main(["test", "episodes=2", "wandb.mode=disabled"])
assert "torchmetrics" in sys.modules and "transformers" not in sys.modules
"""


@pytest.mark.usefixtures("here")
def test_refusals_come_before_slow_imports():
    command = [sys.executable, "-c", PROGRAM, json.dumps(REFUSED_BEFORE)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("Error: ") == sum(map(len, REFUSED_BEFORE.values()))

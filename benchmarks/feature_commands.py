"""The time and peak memory of `audit`, `fit` and `predict`, on generated feature files.

    python benchmarks/feature_commands.py [EXAMPLESxCLASSES ...] [--tester NAME]

A fifth of the labels are wrong. `predict` answers as many new rows as there are examples.
Each command is a new process, so its time includes starting up.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from measuring import print_table

SIZES = "10000x100", "50000x500", "200000x2000"
DIM, WRONG = 384, 0.2


def write_files(folder: Path, examples: int, classes: int) -> None:
    rng, truth = np.random.default_rng(0), np.arange(examples) % classes
    centres = 0.35 * rng.standard_normal((classes, DIM), np.float32)
    labels = np.where(rng.random(examples) < WRONG, rng.integers(classes, size=examples), truth)
    for name in "known", "new":
        features = centres[truth] + rng.standard_normal((examples, DIM), np.float32)
        np.savez(folder / name, features=features.astype(np.float16), labels=labels)


def run_command(*words: object) -> str:
    """Run `rnnp` in a new process, and say what it cost."""
    command = [sys.executable, "-c", "from rnnp.cli import main; main()", *map(str, words)]
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Failed: rnnp {' '.join(command[3:])}")
    seconds, busy = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
    return f"{seconds:.0f} s ({busy:.0f} s of CPU), {usage.ru_maxrss / 2**20:.1f} GB"


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", default=SIZES)
    parser.add_argument("--tester", default="sieve")
    options, rows = parser.parse_args(arguments), []
    for size in options.sizes:
        examples, classes = map(int, size.split("x"))
        with tempfile.TemporaryDirectory() as name:
            write_files(folder := Path(name), examples, classes)
            known, model = (folder / "known.npz", "--tester", options.tester), folder / "model"
            costs = [
                run_command("audit", *known, "-o", folder / "review"),
                run_command("fit", *known, "-o", model),
                run_command("predict", model, folder / "new.npz", "-o", folder / "new.csv"),
            ]
        rows.append([f"{examples:,} x {classes:,}", *costs])
    print_table(["examples x classes", "audit", "fit", "predict"], rows)


if __name__ == "__main__":
    main()

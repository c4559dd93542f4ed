"""What a whole command costs: peak memory against episodes, and a sweep's overhead per job.

python benchmarks/command_costs.py
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from rnnp.data.features import write_features
from tester_speed import generated_features

TEST = Path(__file__).parents[1] / "test.py"
SWEEP = (
    "tester.alpha=0.5,0.6,0.7,0.8,0.9",
    "tester.beta=2,4",
    "tester.iterations=1,2,3",
    "noise=0.2,0.4",
)


def run(folder: Path, *settings: str) -> tuple[float, float, list[dict]]:
    """The command's wall time in seconds, its peak memory in MB, and its results."""
    command = [sys.executable, str(TEST), "tester=rnnp", *settings, f"hydra.run.dir={folder}"]
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    if status:
        sys.exit(f"Failed: {' '.join(command)}")
    results = [json.loads(path.read_text()) for path in folder.rglob("result.json")]
    return seconds, usage.ru_maxrss / 1024, results


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        write_features(scratch / "features.npz", generated_features())
        data = "data=features", f"data.path={scratch / 'features.npz'}", "noise=0.4"
        few, many = (run(scratch / str(n), *data, f"episodes={n}")[1] for n in (1000, 100_000))
        print(f"Peak memory: {few:.0f} MB for 1,000 episodes, {many:.0f} MB for 100,000")

        bundled = "checkpoint=bundled", "model=protonet", "split=val"
        overheads = []
        for label, settings in ("one", ()), ("sixty", SWEEP):
            seconds, _, results = run(scratch / label, *bundled, *settings, "-m")
            overheads.append(seconds - sum(result["seconds"] for result in results))
            print(
                f"{len(results)} jobs: {seconds:.1f} s, of which {overheads[-1]:.1f} s not testing"
            )
        print(f"Overhead per job, start-up and report included: {overheads[1] / 60:.3f} s")
        print(f"Overhead per added job: {(overheads[1] - overheads[0]) / 59:.3f} s")


if __name__ == "__main__":
    main()

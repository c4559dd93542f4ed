"""The files that a test job leaves in its folder. docs/results.md describes each key."""

import re
from dataclasses import asdict, dataclass, field, fields
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from rnnp.errors import InputError, require_count, require_share
from rnnp.migration import upgraded_config, upgraded_result
from rnnp.util.arguments import StrPath
from rnnp.util.files import atomic_write, read_versioned_json, write_json
from rnnp.util.fingerprint import fingerprint, stamp_files

FORMAT = 3  # Since 3, a config's `normalize` may be `best`, which earlier releases would misread.
RESULT = "result.json"  # Written last, so it marks a finished job.
EPISODES = "episodes.npz"
EXAMPLE = "example.npz"
ERROR = "error.json"  # A failed job leaves this, with a `format` and a `message`.
PLAN = "plan.json"  # Holds `format`, `command`, `arguments` and `jobs`, a config for each folder.
# These settings can be ranges. Each has its lowest value, and an example for messages.
SIZES = {"ways": (2, "5-10"), "shots": (1, "1-10"), "queries": (1, "1-30")}


@dataclass(frozen=True)
class EvaluationSetup:
    """The data and the weights that were tested, as a table's heading names them."""

    data: str  # Such as `mini_imagenet`, or a feature file's name.
    split: str | None  # None for a feature file, which has no splits.
    backbone: str | None
    model: str | None
    checkpoint: str | None  # A shortened path, or `bundled`.
    features: str  # `embedded` from images, `bundled`, or from a `file`.
    preprocessing: dict[str, Any] | None
    notes: list[str]  # Sentences that belong under any table of this result.
    precision: str | None = None  # The precision in which the images were embedded.
    backbone_code: str | None = None  # A fingerprint of an outside backbone's code and settings.
    training: dict[str, Any] | None = None  # How the checkpoint was trained, if it says.
    tester_training: dict[str, Any] | None = None  # How the tester's weights were trained.
    left_out: list[str] = field(default_factory=list)  # Classes that the weights were trained on.

    def features_fingerprint(self, weights: str | None, data: str | None) -> str:
        """Return a hash of everything that decides the features."""
        made_by = self.backbone, self.backbone_code, self.preprocessing, self.precision
        return fingerprint(weights, data, self.features, *made_by)


@dataclass(frozen=True)
class Result:
    """A test's figures. Accuracies are in percent, and `ci95` is half a 95% interval's width."""

    accuracy: float
    ci95: float | None  # None for a single episode.
    baseline_accuracy: float  # The model's own NNP, unnormalised, on the same episodes.
    gain: float
    gain_ci95: float | None
    noise_realised: float  # From 0 to 1, like `noise`.
    support_accuracy: float | None  # The percent of supports that get their true class.
    auroc: float | None  # From 0 to 1: how well `label_quality` finds the wrong labels.
    calibration_error: float  # How far the top class's probability is from its accuracy.
    label_calibration_error: float | None  # How far `label_quality` is from its accuracy.
    episodes: int
    seconds: float
    subject: EvaluationSetup
    # Hashes of the `weights`, a trained `tester`, the `data`, `features` and `episodes`.
    fingerprints: dict[str, str | None]
    config: dict[str, Any]
    uses_truth: bool = False  # Whether the tester is a reference line, such as the oracle.
    uses_given_labels: bool = False  # Whether the wrong labels are the data's own.
    transductive: bool | None = None  # Whether an answer depends on the other queries, if known.
    device: str | None = None
    version: str | None = None  # The version of rnnp.
    metrics: dict[str, Any] = field(default_factory=dict)  # The values of `metrics=NAME`.
    # A metric with a number for every episode has its `ci95` and `higher_is_better` here.
    metric_details: dict[str, dict[str, Any]] = field(default_factory=dict)
    # The `commit` and `has_changes` of rnnp's code. Under `tester` are those of a user's own.
    code: dict[str, Any] = field(default_factory=dict)
    # What `normalize=best` chose: whether to `normalize`, and what that was `chosen_on`.
    normalization: dict[str, Any] | None = None

    @property
    def normalized(self) -> bool:
        """Tell whether the tester got normalised features."""
        return (self.normalization or self.config)["normalize"]

    @property
    def single_metrics(self) -> dict[str, float]:
        """Return those of the further `metrics` that are single numbers."""
        return {name: value for name, value in self.metrics.items() if isinstance(value, float)}

    def logged(self) -> dict[str, float]:
        """Return the figures that are single numbers, under the keys that loggers get."""
        figures = vars(self) | {f"metrics/{name}": value for name, value in self.metrics.items()}
        return {f"test/{k}": value for k, value in figures.items() if isinstance(value, float)}


def size_range(key: str, value: Any) -> tuple[int, int]:
    """Return the fewest and the most of a setting such as `shots=5` or `shots=1-10`.

    `key` is one of `SIZES`, or ends in one, as `validation.shots` does.
    """
    minimum, example = SIZES[key.rpartition(".")[2]]
    if not isinstance(value, str | list | tuple):
        require_count(key, value, minimum)
        return value, value
    ends = re.fullmatch(r"([0-9]{1,9})-([0-9]{1,9})", str(value))
    if not (ends and minimum <= int(ends[1]) <= int(ends[2])):
        raise InputError(
            f"{key}={value} is invalid: use a whole number, {minimum} or more, or a range from the "
            f"fewest to the most, as in {key}={example}."
        )
    return int(ends[1]), int(ends[2])


def require_episode_settings(ways: Any, shots: Any, queries: Any, noise: Any, seed: Any) -> None:
    """Raise `InputError` for an invalid setting. This needs no PyTorch, so it can come first."""
    for key, value in zip(SIZES, (ways, shots, queries), strict=True):
        size_range(key, value)
    require_count("seed", seed, 0)
    if seed >= 2**32:
        raise InputError(f"seed={seed} is too large: use one below 2^32.")
    require_share("noise", noise, zero=True)


def rounded(value: float) -> float | None:
    """Return a figure as a result stores it: to six decimals, or None if it is undefined."""
    return round(float(value), 6) if np.isfinite(value) else None


def half_width(values: np.ndarray) -> float | None:
    """Return half the width of Student's 95% interval for the mean, leaving out any NaN."""
    from scipy.special import stdtrit  # Imported late, so that a mistyped command fails quickly.

    if len(values := values[~np.isnan(values)]) < 2:
        return None
    error = values.std(ddof=1, dtype=np.float64) / np.sqrt(len(values))
    return rounded(stdtrit(len(values) - 1, 0.975) * error)


def typical_episode(gains: np.ndarray) -> int:
    """Return the number of an episode with the median gain."""
    return int(np.argsort(gains, kind="stable")[len(gains) // 2])


def write_result(folder: Path, result: Result, per_episode: dict[str, np.ndarray]) -> None:
    write_arrays(folder / EPISODES, per_episode)
    write_json(folder / RESULT, {"format": FORMAT} | asdict(result))
    (folder / ERROR).unlink(missing_ok=True)


def read_result(folder: StrPath) -> Result:
    folder = Path(folder)
    content = read_versioned_json(folder / RESULT, FORMAT)
    try:
        content = upgraded_result(content)
        values = {f.name: content[f.name] for f in fields(Result) if f.name in content}
        subject = values["subject"] = EvaluationSetup(**values["subject"])
        ids = values["fingerprints"]
        ids.setdefault("features", subject.features_fingerprint(ids["weights"], ids["data"]))
        return Result(**values)
    except (KeyError, TypeError) as error:
        raise InputError(f"{folder / RESULT} is damaged: run its job again.") from error


def read_example(folder: Path) -> dict[str, np.ndarray]:
    """Read the supports and the moving prototypes that a job kept of one episode."""
    return {"episode": np.array(0)} | read_arrays(folder / EXAMPLE)  # Format 1 kept episode 0.


def read_plan_content(folder: Path) -> dict[str, Any]:
    """Read the `PLAN` of a run or a sweep, with each job's config in today's format."""
    content = read_versioned_json(folder / PLAN, FORMAT)
    try:
        jobs = {key: upgraded_config(config) for key, config in content["jobs"].items()}
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{folder / PLAN} is damaged: start a new run.") from error
    return content | {"jobs": jobs}


def write_error(folder: Path, message: str) -> None:
    write_json(folder / ERROR, {"format": FORMAT, "message": message})


def write_arrays(path: Path, arrays: dict[str, Any]) -> None:
    with atomic_write(path) as file:
        np.savez(file, **arrays)


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """Read a job's archive. `EPISODES` and `EXAMPLE` share the format number of their result."""
    try:
        with np.load(path, allow_pickle=False) as archive:
            return dict(archive)
    except Exception as error:  # A damaged archive can raise nearly anything.
        raise InputError(f"{path} is missing or damaged: run its job again.") from error


def require_whole(path: Path) -> None:
    """Raise `InputError` for a damaged archive. It is read again only if the file has changed."""
    _check_once(path, path.exists() and stamp_files([path]))


@cache
def _check_once(path: Path, stamp: object) -> None:
    read_arrays(path)

"""The promises that every tester must keep, as checks that users can run on their own tester."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot, pad

from rnnp.episode import Pixels, Prediction, Task, Tester
from rnnp.errors import InputError, describe
from rnnp.testers.gradients import with_gradients_if_needed

DIM = 64


def check_tester(tester: Tester, dim: int | None = None) -> None:
    """Raise `AssertionError`, naming each promise that the tester breaks.

    The checks run a copy of the tester on small 3-way episodes with uneven classes, in float64.
    `dim` is the features' width. By default it is what the tester was trained on, or else 64.
    """
    if not isinstance(tester, Tester):
        raise InputError("Give check_tester a built tester, as in check_tester(MyTester()).")
    trial = _Trial(tester, dim or tester.feature_dim or DIM)
    broken = []
    for promise, check in PROMISES.items():
        try:
            with_gradients_if_needed(check)(trial)
        except AssertionError:
            broken.append(promise)
        except Exception as error:
            broken.append(f"{promise} ({describe(error)})")
    if broken:
        raise AssertionError("\n- ".join([f"{type(tester).__name__} breaks its promise:", *broken]))


class _FirstChannel(nn.Module):
    """A backbone that reads the features off an image's first channel. See `with_pixels`."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.ones(dim, dtype=torch.float64))

    def forward(self, images: Tensor) -> Tensor:
        return images[:, 0].flatten(1)[:, : len(self.gain)] * self.gain


class _Trial:
    """Makes the tasks for the checks, and runs a fresh copy of the tester on each."""

    def __init__(self, tester: Tester, dim: int) -> None:
        self.tester, self.dim = tester, dim

    def fresh(self) -> Tester:
        return copy.deepcopy(self.tester).to("cpu", torch.float64).eval()

    def task(self, sizes: Sequence[int] = (4, 2, 5), episodes: int = 2, seed: int = 0) -> Task:
        """Make a task with `sizes` supports for each label, shuffled, and some of them wrong."""
        rng, ways = torch.Generator().manual_seed(seed), len(sizes)
        given = torch.arange(ways).repeat_interleave(torch.tensor(sizes))
        given = given[torch.rand(episodes, len(given), generator=rng).argsort()]
        strays = torch.randint(ways, given.shape, generator=rng)
        truth = torch.where(torch.rand(given.shape, generator=rng) < 1 / 3, strays, given)
        classes = torch.cat([truth, torch.randint(ways, (episodes, 4), generator=rng)], 1)
        centres = torch.randn(episodes, ways, self.dim, generator=rng).double() + 1
        points = one_hot(classes, ways).double() @ centres
        points += torch.randn(points.shape, generator=rng)
        support, query = points.tensor_split([given.shape[1]], 1)
        return Task(support, one_hot(given, ways).double(), query)

    def with_pixels(self, task: Task) -> Task:
        """Add images that hold the task's features, for a tester that needs images."""
        side = math.ceil(math.sqrt(self.dim))
        support, query = (
            pad(part, (0, side**2 - self.dim)).unflatten(-1, (1, side, side)).repeat(1, 1, 3, 1, 1)
            for part in (task.support, task.query)
        )
        return replace(task, pixels=Pixels(support, query, _FirstChannel(self.dim)))

    def predict(self, task: Task) -> Prediction:
        return self.fresh()(copy.deepcopy(self.with_pixels(task)))


def _require(holds: object) -> None:
    if not holds:
        raise AssertionError


def _require_close(actual: Tensor | None, expected: Tensor | None) -> None:
    torch.testing.assert_close(actual, expected, rtol=1e-5, atol=1e-5)


def _shapes(trial: _Trial) -> None:
    prediction = trial.predict(task := trial.task())
    _require(prediction.logits.shape == (*task.query.shape[:2], task.labels.shape[-1]))
    if prediction.support_logits is not None:
        _require(prediction.support_logits.shape == task.labels.shape)
    if (quality := prediction.label_quality(task.labels)) is not None:
        _require(quality.shape == task.labels.shape[:2] and ((quality >= 0) & (quality <= 1)).all())


def _queries_apart(trial: _Trial) -> None:
    if trial.tester.transductive:
        return
    together = trial.predict(task := trial.task())
    alone = trial.predict(replace(task, query=task.query[:, 2:3]))
    _require_close(alone.logits, together.logits[:, 2:3])
    _require_close(alone.support_logits, together.support_logits)


def _episodes_apart(trial: _Trial) -> None:
    tasks = trial.task((4, 2, 5), 1), trial.task((3, 7, 1), 1, seed=1)
    parts = zip(*((task.support, task.labels, task.query) for task in tasks), strict=True)
    looped = torch.cat([trial.predict(task).logits for task in tasks])
    support, labels, query = map(torch.cat, parts)
    _require_close(trial.predict(Task(support, labels, query)).logits, looped)


def _padding(trial: _Trial) -> None:
    plain = trial.predict(task := trial.task())
    support, labels = pad(task.support, (0, 0, 2, 1), value=7), pad(task.labels, (0, 0, 2, 1))
    padded = trial.predict(Task(support, labels, task.query))
    _require_close(padded.logits, plain.logits)
    if padded.support_logits is not None:
        _require_close(padded.support_logits[:, 2:-1], plain.support_logits)


def _no_state(trial: _Trial) -> None:
    tester = trial.fresh()
    first, _, again = (tester(trial.with_pixels(trial.task(seed=seed))) for seed in (0, 1, 0))
    _require(torch.equal(first.logits, again.logits))


def _inputs_kept(trial: _Trial) -> None:
    task, pristine = trial.with_pixels(trial.task()), trial.task()
    trial.fresh()(task)
    for name in "support", "labels", "query":
        _require(torch.equal(getattr(task, name), getattr(pristine, name)))
    _require(task.pixels and all((gain == 1).all() for gain in task.pixels.backbone.parameters()))


def _finite(trial: _Trial) -> None:
    task = trial.task((2, 2, 2))
    along = torch.tensor([-1e3, -1e3, -999, 999, 1e3, 1e3]).view(1, 6, 1)
    in_order = torch.eye(3).double().repeat_interleave(2, 0).repeat(2, 1, 1)
    for case in (
        trial.task((1, 1, 1)),
        replace(task, support=task.labels @ task.query[:, :3]),
        replace(task, support=0 * task.support, query=0 * task.query),
        Task(along * task.support[:, :1], in_order, task.query),  # The middle cluster empties.
    ):
        prediction = trial.predict(case)
        answers = prediction.logits, prediction.support_logits
        _require(all(answer is None or answer.isfinite().all() for answer in answers))


PROMISES: dict[str, Callable[[_Trial], None]] = {
    "answers have the right shapes, and qualities lie from 0 to 1": _shapes,
    "a query doesn't depend on the other queries": _queries_apart,
    "an episode doesn't depend on the others in its batch": _episodes_apart,
    "padding changes nothing": _padding,
    "the same task always gets the same answer": _no_state,
    "the task is left as it was": _inputs_kept,
    "answers stay finite with one shot, duplicates or all-zero features": _finite,
}

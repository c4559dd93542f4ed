"""What every tester promises."""

from dataclasses import replace

import pytest
import torch
from torch import nn
from torch.nn.functional import pad

from rnnp.episode import Pixels
from rnnp.testers import TESTERS
from support import random_task

# Their definitions pick partners, or draw random numbers, by position.
BY_POSITION = {"rnnp_across", "rnnp_gaussian", "rnnp_cutmix", "coteaching_plus", "jocor"}
# Also a learned token per class number.
BY_CLASS_NUMBER = {"rnnp_across", "tranfs"}
# Their temperatures are absolute.
BY_SCALE = {"rnnp_official"}
DIM = 64

pytestmark = pytest.mark.usefixtures("no_gradients")


@pytest.fixture(params=TESTERS)
def name(request):
    return request.param


class Channel(nn.Module):
    """A backbone whose features are the first channel, so that any features have images."""

    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(DIM, dtype=torch.float64))

    def forward(self, images):
        return images[:, 0].flatten(1) * self.gain


def predict(name, task):
    images = (part.unflatten(-1, (1, 8, 8)) for part in (task.support, task.query))
    return TESTERS[name]().double()(replace(task, pixels=Pixels(*images, Channel())))


def task_of(sizes=(4, 2, 5), **options):
    return random_task(sizes, dim=DIM, **options)


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-5, atol=1e-5)


def test_shapes_and_probabilities(name):
    task = task_of()
    prediction = predict(name, task)
    assert prediction.logits.shape == (2, 4, 3)
    assert prediction.support_logits.shape == task.labels.shape
    quality = prediction.label_quality(task.labels)
    assert ((quality >= 0) & (quality <= 1)).all()


def test_a_query_does_not_depend_on_the_others(name):
    task = task_of()
    alone = predict(name, replace(task, query=task.query[:, 2:3]))
    together = predict(name, task)
    assert_close(alone.logits, together.logits[:, 2:3])
    assert_close(alone.support_logits, together.support_logits)


def test_a_batch_equals_a_loop(name):
    tasks = task_of((4, 2, 5), episodes=1), task_of((3, 7, 1), episodes=1, seed=1)
    parts = {k: torch.cat([getattr(t, k) for t in tasks]) for k in ("support", "labels", "query")}
    looped = torch.cat([predict(name, task).logits for task in tasks])
    assert_close(predict(name, replace(tasks[0], **parts)).logits, looped)


def test_padding_changes_nothing(name):
    task = task_of()
    padded = replace(
        task,
        support=pad(task.support, (0, 0, 2, 1), value=7),
        labels=pad(task.labels, (0, 0, 2, 1)),
    )
    plain, with_padding = predict(name, task), predict(name, padded)
    assert_close(with_padding.logits, plain.logits)
    assert_close(with_padding.support_logits[:, 2:-1], plain.support_logits)


@pytest.mark.parametrize("name", sorted(TESTERS.keys() - BY_POSITION))
def test_the_order_of_supports_changes_nothing(name):
    task = task_of()
    flipped = replace(task, support=task.support.flip(1), labels=task.labels.flip(1))
    assert_close(predict(name, flipped).logits, predict(name, task).logits)


@pytest.mark.parametrize("name", sorted(TESTERS.keys() - BY_CLASS_NUMBER))
def test_the_numbering_of_classes_changes_nothing(name):
    task = task_of()
    renumbered = predict(name, replace(task, labels=task.labels.flip(2)))
    assert_close(renumbered.logits.flip(2), predict(name, task).logits)


@pytest.mark.parametrize("name", sorted(TESTERS.keys() - BY_SCALE - {"coteaching_plus", "jocor"}))
def test_the_scale_of_features_changes_no_answer(name):
    task = task_of(queries=20)
    scaled = replace(task, support=task.support * 1e4, query=task.query * 1e4)
    assert torch.equal(
        predict(name, scaled).logits.argmax(-1), predict(name, task).logits.argmax(-1)
    )


def test_it_keeps_no_state_and_changes_no_input(name):
    task, pristine = task_of(), task_of()
    images = (part.unflatten(-1, (1, 8, 8)) for part in (task.support, task.query))
    task = replace(task, pixels=Pixels(*images, Channel()))
    tester = TESTERS[name]().double()
    first = tester(task).logits
    assert torch.equal(tester(task).logits, first)
    assert torch.equal(task.support, pristine.support)
    assert torch.equal(task.labels, pristine.labels)
    assert torch.equal(task.query, pristine.query)
    assert (task.pixels.backbone.gain == 1).all()


@pytest.mark.parametrize("case", ["one shot", "duplicates", "all zero", "emptied cluster"])
def test_output_stays_finite(name, case):
    task = task_of((1, 1, 1) if case == "one shot" else (2, 2, 2))
    first = task.support[:, :1]
    if case == "duplicates":
        task = replace(task, support=task.labels @ task.query[:, :3])
    elif case == "all zero":
        task = replace(task, support=0 * task.support, query=0 * task.query)
    elif case == "emptied cluster":
        along = torch.tensor([-1e3, -1e3, -999, 999, 1e3, 1e3]).double().view(1, 6, 1)
        labels = torch.eye(3).double().repeat_interleave(2, 0).expand(2, -1, -1)
        task = replace(task, support=along * first, labels=labels)
    prediction = predict(name, task)
    assert prediction.logits.isfinite().all()
    assert prediction.support_logits.isfinite().all()

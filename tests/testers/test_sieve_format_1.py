"""Sieves that release 0.1.0 stored still give the answers that it gave."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from photo_support import make_checkpoint
from rnnp.errors import InputError
from rnnp.nets.checkpoint import read_checkpoint
from rnnp.testers import Sieve
from support import random_task, read_json, rnnp

RELEASED = Path(__file__).parents[1] / "released/sieve"
ANSWERS = read_json(RELEASED / "answers.json")


def test_a_trained_sieve():
    prediction = Sieve(RELEASED / "run").double()(random_task((4, 2, 5), episodes=1))
    expected = ANSWERS["run"]
    np.testing.assert_allclose(prediction.logits[0].softmax(-1), expected["chances"], atol=1e-5)
    np.testing.assert_allclose(prediction.support_quality[0], expected["label_quality"], atol=1e-5)


def test_weights_of_a_later_format_are_refused(here):
    content = torch.load(RELEASED / "run/best.ckpt")
    content["rnnp"]["network"]["format"] = 4
    torch.save(content, "later.ckpt")
    with pytest.raises(InputError, match="upgrade rnnp"):
        Sieve("later.ckpt")


def test_its_run_resumes(here):
    shutil.copytree(RELEASED / "run", "run")
    make_checkpoint(here / "conv4.ckpt")
    assert rnnp("train", "resume=run", "trainer.max_epochs=2") == 0
    before, after = (read_checkpoint(run / "last.ckpt") for run in (RELEASED / "run", Path("run")))
    assert after.metadata["network"] == {"format": 3, "rounds": 2, "width": 6}
    name = "network.rounds.0.gather.weight"
    assert 0 < (after.weights[name] - before.weights[name]).abs().max() < 0.1

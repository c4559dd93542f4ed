"""`rnnp.evaluate`, and the noise model that reads features."""

import numpy as np
import pytest
import torch

from rnnp import evaluate
from rnnp.data.sampler import EpisodeSampler, EpisodeSpec
from rnnp.errors import InputError
from rnnp.results import read_result
from rnnp.testers import RNNP
from support import blobs, rnnp


@pytest.mark.parametrize(("tester", "corruption"), [("rnnp", "lookalike"), ("oracle", "paired")])
def test_it_gives_the_commands_result(tester, corruption, features_file, here):
    settings = {"noise": 0.4, "episodes": 30, "corruption": corruption, "seed": 3}
    words = [f"{key}={value}" for key, value in settings.items()]
    words += [f"tester={tester}", "tester.name=x", "data=features", f"data.path={features_file}"]
    assert rnnp("test", *words, "logger=csv", "wandb.mode=disabled", "hydra.run.dir=out") == 0
    result, expected = evaluate(tester, *blobs(noise=1.5), **settings), read_result("out")
    assert result.logged() | {"test/seconds": 0} == expected.logged() | {"test/seconds": 0}
    assert result.fingerprints == expected.fingerprints
    assert result.gain != 0
    assert "test/accuracy" in (here / "out/csv/version_0/metrics.csv").read_text()


def test_it_takes_a_name_a_class_or_an_instance_and_tensors():
    features, labels = blobs(noise=2)
    settings = {"noise": 0.4, "episodes": 10}
    named = evaluate("rnnp", features, labels, tester_params={"alpha": 0.6}, **settings)
    tensors = torch.tensor(features, requires_grad=True), torch.tensor(labels)
    assert evaluate(RNNP(alpha=0.6), *tensors, **settings).accuracy == named.accuracy
    assert evaluate(RNNP, features, labels, **settings).accuracy != named.accuracy
    with pytest.raises(InputError, match="one class for each"):
        evaluate("nnp", features, labels[1:])


def test_a_huge_constant_column_changes_nothing():
    features, labels = blobs(noise=2)
    plain, shifted = (
        evaluate("matching", np.c_[features, np.full(len(labels), value)], labels, episodes=10)
        for value in (0, 1e7)
    )
    assert shifted.accuracy == plain.accuracy


def test_lookalike_sends_hard_images_to_the_class_that_they_resemble():
    features, labels = blobs(noise=1.5)
    means = np.stack([features[labels == own].mean(0) for own in range(8)])
    sampler = EpisodeSampler(
        EpisodeSpec(ways=8, noise=0.4, corruption="lookalike"), "abcdefgh", labels, None, features
    )
    drawn = sampler.sample(range(100))
    assert torch.equal(sampler.sample([7]).given[0], drawn.given[7])
    assert ((drawn.given != drawn.truth).sum(1) == 16).all()
    margins, to_nearest = {True: [], False: []}, []
    for rows, given, truth in zip(*(part.numpy() for part in drawn[1:4]), strict=True):
        classes = dict(zip(truth, labels[rows], strict=True))
        for row, label in zip(rows, given, strict=True):
            distances = ((features[row] - means) ** 2).sum(1)
            own, distances[labels[row]] = distances[labels[row]], np.inf
            margins[is_wrong := classes[label] != labels[row]].append(distances.min() - own)
            to_nearest += [classes[label] == distances.argmin()] if is_wrong else []
    assert np.mean(margins[True]) < np.mean(margins[False]) - np.std(margins[False]) / 2
    assert np.mean(to_nearest) > 0.5  # By chance, 1 in 7.

"""What the shipped Sieve does, and the pieces that it trains on."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.functional import one_hot

from rnnp import pretrained
from rnnp.data.features import Features, read_features
from rnnp.data.noisy_mix import NoisyMix, Pool, human_like_labels
from rnnp.data.sampler import EpisodeSampler, EpisodeSpec
from rnnp.episode import Task
from rnnp.evaluation.metrics import auroc, calibration_gaps
from rnnp.nets.prototypes import normalised
from rnnp.testers import NNP, RNNP, Sieve
from rnnp.testers.sieve.geometry import measure
from support import blobs, random_task

pytestmark = pytest.mark.usefixtures("no_gradients")


def episodes_of(features, count, **spec):
    sampler = EpisodeSampler(EpisodeSpec(**spec), features.classes, features.labels)
    drawn = sampler.sample(range(count))
    return Task(features[drawn.support], one_hot(drawn.given).float(), features[drawn.query]), drawn


def accuracy(tester, task, drawn):
    return 100 * (tester(task).logits.argmax(-1) == drawn.target).float().mean()


def blob_features(**options):
    values, labels = blobs(**options)
    return Features(torch.from_numpy(values), labels, tuple(map(str, np.unique(labels))), "")


@pytest.fixture(scope="module")
def validation():
    return read_features(pretrained.features_path("protonet", "val"))


def test_both_views_equal_products_of_explicit_features():
    task = random_task(episodes=1)
    mean = task.support.mean(1, keepdim=True)
    views = (
        (task.support - mean, task.query - mean),
        normalised(task.support, task.present, task.query),
    )
    geometry, different = measure(task), ~torch.eye(15, dtype=torch.bool)
    for view, (support, query) in enumerate(views):
        between = (support @ support.mT)[0] * different
        unit = between.norm() / geometry.between[0, view].norm()
        torch.testing.assert_close(geometry.between[0, view] * unit, between, atol=1e-4, rtol=1e-4)
        torch.testing.assert_close(
            geometry.query[:, view] * unit, query @ support.mT, atol=1e-4, rtol=1e-4
        )


def test_it_sees_only_similarities():
    task = random_task(dim=8)
    lift = 30 * torch.linalg.qr(torch.randn(100, 8, dtype=torch.float64)).Q.T
    lifted = replace(task, support=task.support @ lift, query=task.query @ lift)
    torch.testing.assert_close(Sieve()(lifted).logits, Sieve()(task).logits, atol=1e-4, rtol=1e-4)


def test_it_beats_rnnp_under_noise_and_leaves_clean_labels_alone(validation):
    noisy, clean = (episodes_of(validation, 300, noise=noise) for noise in (0.4, 0))
    assert accuracy(Sieve(), *noisy) > accuracy(RNNP(), *noisy) + 1
    assert accuracy(Sieve(), *clean) > accuracy(NNP(), *clean) - 1


def test_its_probabilities_are_calibrated_over_unknown_noise_rates(validation):
    queries, labels = [], []
    for noise in 0, 0.2, 0.4:
        task, drawn = episodes_of(validation, 200, noise=noise, corruption="flip")
        prediction = Sieve()(task)
        confidence, answer = prediction.logits.softmax(-1).max(-1)
        queries.append(calibration_gaps(confidence, answer == drawn.target))
        labels.append(calibration_gaps(prediction.support_quality, drawn.given == drawn.truth))
    for gaps in queries, labels:
        assert torch.cat(gaps).mean(0).abs().sum() < 0.05


@pytest.mark.parametrize(("ways", "shots"), [(2, 10), (5, 5), (80, 6), (3, 150)])
def test_it_finds_wrong_labels_at_any_shape(ways, shots):
    features = blob_features(classes=90, per_class=160, dim=128, noise=1.5)
    task, drawn = episodes_of(features, 3, ways=ways, shots=shots, queries=1, noise=0.2)
    assert auroc(Sieve()(task).support_quality, drawn.given == drawn.truth).mean() > 0.97


def test_human_like_noise_sends_hard_images_to_look_alikes(validation):
    affinity, labels = Pool.of(validation).affinity, validation.labels
    given = human_like_labels(np.random.default_rng(0), affinity, labels, 0.25)
    wrong, rows = given != labels, np.arange(len(labels))
    assert wrong.mean() == pytest.approx(0.25, abs=0.001)
    assert affinity[rows, labels][wrong].mean() < affinity[rows, labels][~wrong].mean()
    assert affinity[rows, given][wrong].mean() > affinity[wrong].mean() + 0.3


def test_the_training_mix_is_wide_and_repeatable():
    mix = NoisyMix([blob_features(classes=60, per_class=90)], 150, size=4, seed=0, distort=True)
    batches = [mix[number] for number in range(len(mix))]
    sizes = [batch.labels.sum(1) for batch in batches]
    assert min(size.min() for size in sizes) == 1
    assert max(size.max() for size in sizes) > 35
    assert {2, 5} < {size.shape[1] for size in sizes}
    assert max(size.shape[1] for size in sizes) > 35
    assert any((batch.labels.sum(-1) == 0).any() for batch in batches)
    assert any((batch.truth == -1).any() for batch in batches)
    assert any(torch.equal(batch.truth, batch.labels.argmax(-1)) for batch in batches)
    assert torch.equal(mix[7].support, batches[7].support)

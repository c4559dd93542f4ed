"""What the shipped Sieve does, and its parts against naive loops."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.functional import normalize, one_hot

from rnnp import pretrained
from rnnp.data.features import Features, read_features
from rnnp.data.mix.batches import NoisyMix
from rnnp.data.sampler import EpisodeSampler, EpisodeSpec
from rnnp.episode import Task
from rnnp.evaluation.scores import auroc, calibration_gaps
from rnnp.testers import NNP, RNNP, Sieve
from rnnp.testers.sieve.inputs import CellInputs, Labels
from rnnp.testers.sieve.loss import sieve_loss
from rnnp.testers.sieve.network import SieveNetwork
from rnnp.testers.sieve.similarities import Similarities
from support import blobs, random_task

pytestmark = pytest.mark.usefixtures("no_gradients")


def episodes_of(features, count, **spec):
    sampler = EpisodeSampler(EpisodeSpec(**spec), features.classes, features.labels)
    drawn = sampler.sample(range(count))
    return Task(features[drawn.support], one_hot(drawn.given).float(), features[drawn.query]), drawn


def measure(task):
    return Similarities.of(task, torch.float64, 100)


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
    support, query = (normalize(points, dim=-1) for points in (task.support, task.query))
    views = (
        (task.support - mean, task.query - mean),
        [normalize(points - support.mean(1), dim=-1) for points in (support, query)],
    )
    measured, different = measure(task), ~torch.eye(15, dtype=torch.bool)
    queries = torch.stack(measured.anchors.compare(task.query).views, 1)
    to_queries = queries @ measured.views.mT / measured.anchors.contrast
    for view, (support, query) in enumerate(views):
        between = (support @ support.mT)[0] * different
        unit = between.norm() / measured.pairs.between[0, view].norm()
        torch.testing.assert_close(measured.pairs.between[0, view] * unit, between)
        torch.testing.assert_close(to_queries[:, view] * unit, query @ support.mT)


def test_a_cells_inputs_follow_their_formulas():
    task = random_task((4, 2, 3), episodes=1)
    measured = measure(task)
    labels, rng = Labels.of(task, measured), torch.Generator().manual_seed(0)
    belief, voice = (torch.rand(1, 9, n, generator=rng).double() for n in (3, 1))
    inputs = CellInputs.of(measured, labels, belief, voice)
    s, y, b, w = measured.pairs.between[0, 1], task.labels[0], belief[0], (belief * voice)[0]
    points, contrast = measured.anchors.views[0, 0], measured.anchors.contrast[0, 0].item()
    for i in range(9):
        others, label = [j for j in range(9) if j != i], y[i].argmax()
        distances = []
        for c in range(3):
            m, n = sum(w[j, c] for j in others), y[:, c].sum()
            ties = sum(w[j, c] * s[j, k] * w[k, c] for j in others for k in others)
            expected = {
                "similarity": sum(s[i, j] * w[j, c] for j in others) / (m + 0.5),
                "coherence": ties / (m**2 + 1),
                "excess": (m + 1 - n) / (n + 1).sqrt(),
                "outflow": sum(y[j, label] * b[j, c] for j in others) / y[:, label].sum(),
                "inflow": sum(y[j, c] * b[j, label] for j in others) / n,
                "kept": (y[:, c] * b[:, c]).sum() / n,
                "usual_vote": sum(w[j, c] * inputs.vote[0, -1, j, c] for j in others) / (m + 0.5),
            }
            vote, outside = inputs.vote[0, 1, :, c], 1 - b[:, c]
            lead = vote - outside @ vote / (outside.sum() + 0.5)
            deviation = (outside @ lead**2 / (outside.sum() + 0.5) + 0.05**2).sqrt()
            expected["surprise"] = (lead[i] / deviation).asinh()
            expected["prior"] = ((m + 1) / (y[:, label].sum() + 1)).log() / 2
            for name, value in expected.items():
                torch.testing.assert_close(getattr(inputs, name)[0, -1, i, c], value, msg=name)
            mean = sum(w[j, c] * points[j] for j in others) / (m + 0.05)
            distances.append((points[i] - mean).square().sum() + measured.anchors.spacing.item())
        distances = torch.stack(distances)
        closeness = -(distances / distances.min()).log() / (2 * contrast)
        torch.testing.assert_close(inputs.closeness[0, 0, i], closeness.clamp_min(-8))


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
        queries.append(calibration_gaps(confidence, answer == drawn.target, drawn.target >= 0))
        right = drawn.given == drawn.truth
        labels.append(calibration_gaps(prediction.support_quality, right, drawn.given >= 0))
    for gaps in queries, labels:
        assert torch.cat(gaps).mean(0).abs().sum() < 0.05


@pytest.mark.parametrize(("ways", "shots"), [(2, 10), (5, 5), (80, 6), (3, 150)])
def test_it_finds_wrong_labels_at_any_shape(ways, shots):
    features = blob_features(classes=90, per_class=160, dim=128, noise=1.5)
    task, drawn = episodes_of(features, 3, ways=ways, shots=shots, queries=1, noise=0.2)
    right = drawn.given == drawn.truth
    assert auroc(Sieve()(task).support_quality, right, ~right).mean() > 0.97


def test_training_learns_to_find_wrong_labels():
    torch.manual_seed(0)
    network, features = SieveNetwork(rounds=2, width=8), blob_features(classes=12, dim=32)
    mix, optimiser = (
        NoisyMix([features], None, 1, 8, seed=0),
        torch.optim.Adam(network.parameters(), 0.005),
    )
    task, drawn = episodes_of(blob_features(dim=32, seed=1), 50, noise=0.4)

    def mistakes():
        return (network(task).logits[-1].argmax(-1) != drawn.truth).float().mean()

    before, untrained = mistakes(), copy.deepcopy(network)
    with torch.enable_grad():
        for number in range(60):
            batch = mix[number]
            optimiser.zero_grad()
            seen = Task(batch.support, batch.labels, batch.query, checked=batch.checked)
            sieve_loss(network, seen, batch.truth, batch.target, support_weight=0.5)[0].backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
            optimiser.step()
    assert not any(map(torch.equal, network.parameters(), untrained.parameters()))
    assert mistakes() < 0.6 * before

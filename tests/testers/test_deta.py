"""DETA's weights and losses, against loops."""

import math

import pytest
import torch
from torch import nn
from torch.nn.functional import cosine_similarity

from rnnp.episode import Pixels, Task
from rnnp.testers import deta

GIVEN = [0, 0, 0, 1, 1, 2]
LABELS = torch.eye(3).double()[GIVEN]
REGIONS = torch.randn(12, 5, generator=torch.Generator().manual_seed(0)).double()
ALL = range(12)


def label(region):
    return GIVEN[region % 6]


def cosine(region, other):
    return cosine_similarity(REGIONS[region], other, 0).item()


def test_relevance_is_the_ratio_of_two_softmaxes_within_the_label():
    def share(region, counts):
        def score(i):
            others = [cosine(i, REGIONS[j]) for j in ALL if counts(i, j)]
            return math.exp(sum(others) / max(len(others), 1) / deta.RELEVANCE_TEMPERATURE)

        return score(region) / sum(score(i) for i in ALL if label(i) == label(region))

    ratios = [
        share(region, lambda i, j: label(i) == label(j) and i % 6 != j % 6)
        / share(region, lambda i, j: label(i) != label(j))
        for region in ALL
    ]
    assert deta.relevance(REGIONS, LABELS).tolist() == pytest.approx(
        [r / max(ratios) for r in ratios]
    )


def test_the_losses_weigh_each_region():
    weights, prototypes = torch.linspace(0.2, 1, 12).double(), REGIONS[:3] + 1
    local = overall = 0
    for i in ALL:
        likeness = {j: weights[i] * weights[j] * (cosine(i, REGIONS[j]) - 1) for j in ALL if j != i}
        scores = {j: math.exp(value / deta.LOCAL_TEMPERATURE) for j, value in likeness.items()}
        partners = [scores[j] / sum(scores.values()) for j in scores if label(j) == label(i)]
        local -= sum(map(math.log, partners)) / len(partners) / 12
        scores = [math.exp(weights[i] * cosine(i, p) / deta.GLOBAL_TEMPERATURE) for p in prototypes]
        overall -= math.log(scores[label(i)] / sum(scores)) / 12
    labels = LABELS.repeat(2, 1)
    assert deta.local_loss(REGIONS, labels, weights).item() == pytest.approx(local)
    assert deta.global_loss(REGIONS, prototypes, labels, weights).item() == pytest.approx(overall)


def test_a_wrong_support_counts_less_and_tuning_changes_only_a_copy():
    colours = torch.eye(3)[[0, 0, 0, 1, 1, 1, 1, 1]]  # The fourth is labelled 0.
    images, labels = colours[None, :, :, None, None].repeat(1, 1, 1, 4, 4), torch.eye(2)
    labels = labels.repeat_interleave(4, 0)[None]
    backbone = nn.Sequential(nn.Conv2d(3, 3, 1, bias=False), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    nn.init.dirac_(backbone[0].weight)
    task = Task(colours[None], labels, colours[None], pixels=Pixels(images, images, backbone))
    with torch.no_grad():
        frozen, tuned = (deta.DETA(3, rate)(task).logits[0] for rate in (1e-9, 0.1))
    unweighted = cosine_similarity(colours[3], colours[:4].mean(0), 0) / deta.GLOBAL_TEMPERATURE
    assert frozen[3, 0] < unweighted / 4
    assert not torch.allclose(frozen, tuned, atol=0.1)
    assert torch.equal(backbone[0].weight[..., 0, 0], torch.eye(3))

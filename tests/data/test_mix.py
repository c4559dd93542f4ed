"""Sieve's training mix is what its table says."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from rnnp.data.features import Features
from rnnp.data.mix import shapes
from rnnp.data.mix.batches import NoisyMix
from rnnp.data.mix.labelling import with_human_labels, with_noise_model
from rnnp.data.mix.piles import PileMix
from rnnp.data.mix.pool import Pool, human_like_labels
from rnnp.data.mix.shapes import Shape
from rnnp.errors import InputError
from support import blobs


def features_of(**options):
    values, labels = blobs(**options)
    return Features(torch.from_numpy(values), labels, tuple(map(str, np.unique(labels))), "")


@pytest.fixture(scope="module")
def features():
    return features_of(classes=60, per_class=120)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_the_docs_give_the_shares():
    page = (Path(__file__).parents[2] / "docs/sieve.md").read_text().partition("## Training")[2]
    families = re.findall(r"^\| ([a-z-]+) \| (\d+)% \| \d", page, re.M)
    noises = re.findall(r"`?(none|\w+(?=`))`? \((\d+)%\)", page)
    assert {name.replace("-", "_"): int(n) / 100 for name, n in families} == shapes.FAMILIES
    assert {name.replace("none", "clean"): int(n) / 100 for name, n in noises} == shapes.NOISES


def test_the_shares_of_families_and_of_noises_hold_at_every_size(rng):
    names = [shapes.choose(rng, shapes.FAMILIES) for _ in range(6000)]
    drawn = [shapes.draw_shape(rng, family, 63, 80) for family in names]
    families = Counter(shape.family for shape in drawn)
    assert {k: n / len(drawn) for k, n in families.items()} == pytest.approx(
        shapes.FAMILIES, abs=0.02
    )
    for fewest, most in (0, 100), (400, 700):
        sized = [s for s in drawn if s.family == "any" and fewest < s.sizes.sum() <= most]
        noises = Counter(shapes.draw_noise(rng, sized[n % len(sized)])[0] for n in range(4000))
        assert {k: n / 4000 for k, n in noises.items()} == pytest.approx(shapes.NOISES, abs=0.025)


@pytest.mark.parametrize("kind", ["permute", "symmetric", "paired", "outlier", "flip"])
@pytest.mark.parametrize(("ways", "shots"), [(2, 50), (12, 50), (50, 12)])
def test_every_noise_model_reaches_the_largest_episodes(
    features, rng, monkeypatch, kind, ways, shots
):
    monkeypatch.setattr(shapes, "NOISES", {kind: 1})
    monkeypatch.setattr(shapes, "RATES", (0.25, 0.25))
    drawn = with_noise_model(
        rng, Pool.of(features, rng), Shape("any", np.full(ways, shots), 0), 4, 2
    )
    assert (drawn.given != drawn.truth).mean() == pytest.approx(0.25, abs=0.06)
    assert (drawn.truth == -1).any() == (kind == "outlier")
    for support, query in zip(drawn.support, drawn.query, strict=True):
        assert not set(support) & set(query)


def test_human_episodes_carry_the_crowds_own_labels_or_the_true_ones(features, rng):
    crowd = np.where(rng.random(len(features.labels)) < 0.3, features.labels ^ 1, features.labels)
    pool, rates = Pool.of(replace(features, given_labels=crowd), rng), []
    for _ in range(40):
        drawn = with_human_labels(rng, pool, Shape("human", np.full(20, 10), 0), 1, 2)
        named = dict(zip(drawn.target[0], features.labels[drawn.query[0]], strict=True))
        given, rows = np.array([named[way] for way in drawn.given[0]]), drawn.support[0]
        assert ((given == crowd[rows]) | (given == features.labels[rows])).all()
        assert ((drawn.given == drawn.truth)[0] == (given == features.labels[rows])).all()
        rates.append((drawn.given != drawn.truth).mean())
    assert min(rates) == 0
    assert max(rates) > 0.25


def test_imitated_mistakes_send_hard_images_to_look_alikes(rng):
    labels, rows = np.arange(2000) % 10, np.arange(2000)
    affinity = rng.normal(size=(2000, 10)) + 2 * np.eye(10)[labels]
    given = human_like_labels(rng, affinity, labels, 0.25)
    wrong = given != labels
    assert wrong.mean() == pytest.approx(0.25, abs=0.001)
    assert affinity[rows, labels][wrong].mean() < affinity[rows, labels][~wrong].mean()
    assert affinity[rows, given][wrong].mean() > affinity[wrong].mean() + 0.3


def test_batches_are_wide_and_repeatable(features):
    mix = NoisyMix([features], None, 150, size=4, seed=0)
    batches = [mix[number] for number in range(len(mix))]
    sizes = [batch.labels.sum(1) for batch in batches]
    assert min(size.min() for size in sizes) == 1
    assert max(size.max() / size.min() for size in sizes) > 15
    assert {2, 5} < {size.shape[1] for size in sizes}
    assert max(size.shape[1] for size in sizes) > 100
    assert max(size.max() / size.min() for size in sizes) > 100
    assert any(batch.support.shape[1] > max(1000, batch.anchors) for batch in batches)
    assert min(batch.support[0].any(0).sum() for batch in batches) <= 2  # Few dimensions.
    assert any(batch.checked.any() for batch in batches)
    for batch in batches:
        assert (batch.truth == batch.labels.argmax(-1))[batch.checked].all()
        assert batch.support.isfinite().all()
    assert torch.equal(mix[7].support, batches[7].support)


def test_a_pile_is_apart_from_the_supports_and_holds_all_that_people_bring(features):
    mix = PileMix([features], None, 120, size=1, seed=0)
    batches = [mix[number] for number in range(len(mix))]
    for batch in batches:
        assert (batch.truth == batch.labels.argmax(-1))[batch.checked].all()
        assert batch.pile.shape[:2] == batch.pile_truth.shape
        assert (batch.pile_truth >= 0).all() or not batch.only_members
        if batch.pile.shape[-1] > 8:
            assert (batch.pile[0, :, None] != batch.support[0]).any(-1).all()
    strangers = [(batch.pile_truth < 0).float().mean() for batch in batches]
    assert (min(strangers), max(strangers)) == (0, 1)
    assert any(batch.checked.any() for batch in batches)
    assert any(batch.descriptions is not None for batch in batches)


def test_too_little_data_is_refused():
    with pytest.raises(InputError, match="use a larger data set"):
        NoisyMix([features_of(per_class=4)], None, 1, 4, 0)

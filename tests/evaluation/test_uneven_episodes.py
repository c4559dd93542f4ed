"""Ranges of ways and of queries, and wrong labels with one shot."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from rnnp import evaluate
from rnnp.data.batches import DrawnBatches, EpisodeBatches
from rnnp.data.corruption import CORRUPTIONS
from rnnp.data.features import features_of
from rnnp.data.sampler import EpisodeSampler, EpisodeSpec
from rnnp.errors import InputError
from rnnp.testers import NNP, RNNP
from support import blobs

VALUES, LABELS = blobs(noise=2)
FEATURES = features_of({"features": VALUES, "labels": LABELS, "given_labels": LABELS}, "blobs")


def one_by_one(spec, episodes):
    batches = DrawnBatches(FEATURES, spec, episodes, 4)
    drawn = [each for number in range(len(batches)) for each in zip(*batches[number].episodes)]  # noqa: B905
    return sorted(drawn, key=lambda episode: episode[0])


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_an_episode_is_the_even_one_of_its_ways_with_fewer_queries(corruption):
    spec = EpisodeSpec("3-5", 5, "1-4", 0.4 * (corruption != "given"), corruption)
    even = {ways: one_by_one(replace(spec, ways=ways, queries=4), 40) for ways in (3, 4, 5)}
    uneven = one_by_one(spec, 40)
    assert [episode[0] for episode in uneven] == list(range(40))
    for number, support, given, truth, query, target in uneven:
        whole = even[int(given.max()) + 1][number]
        assert all(map(torch.equal, (support, given, truth), whole[1:4]))
        pairs = set(zip(query.tolist(), target.tolist(), strict=True))
        assert len(pairs) == len(query)
        assert pairs <= set(zip(whole[4].tolist(), whole[5].tolist(), strict=True))
        assert set(target.tolist()) == set(given.tolist())


def test_ways_and_queries_are_drawn_evenly_and_apart():
    counts = [episode[-1].bincount() for episode in one_by_one(EpisodeSpec("2-4", 1, "1-3"), 900)]
    np.testing.assert_allclose(np.bincount(list(map(len, counts)))[2:], 300, rtol=0.15)
    pairs = np.bincount([3 * (own[0] - 1) + own[1] - 1 for own in counts])
    np.testing.assert_allclose(pairs, [100] * 9, rtol=0.3)


def test_a_tester_meets_no_class_or_query_that_is_padding():
    asked, checked = [], []

    class Watching(NNP):
        def check(self, ways, shots):
            checked.append(ways)

        def forward(self, task):
            assert task.labels.sum(1).min() > 0
            asked.extend(len(query.unique(dim=0)) for query in task.query)
            return super().forward(task)

    result = evaluate(Watching, VALUES, LABELS, ways="2-5", queries="1-6", episodes=50)
    episodes, features = one_by_one(EpisodeSpec("2-5", 5, "1-6"), 50), FEATURES.values
    assert sorted(asked[:50]) == sorted(len(episode[-1]) for episode in episodes)
    assert checked == [2, 5]

    accuracies = []
    for _, support, given, _, query, target in episodes:
        means = torch.stack([features[support[given == way]].mean(0) for way in given.unique()])
        accuracies.append((torch.cdist(features[query], means).argmin(1) == target).float().mean())
    assert result.accuracy == pytest.approx(100 * np.mean(accuracies))


def test_a_training_batch_shares_one_shape_and_the_next_has_another():
    spec = EpisodeSpec("2-6", 2, "1-9")
    batches = EpisodeBatches(FEATURES, spec, 8, 4)
    assert len({batches[number].query.shape for number in range(9)}) > 4
    with pytest.raises(ValueError, match="differ in shape"):
        batches.sampler.sample(range(8))


@pytest.mark.parametrize("corruption", ["symmetric", "paired", "outlier"])
@pytest.mark.parametrize(("noise", "counts"), [(0.2, {1}), (0.5, {2, 3})])
def test_with_one_shot_a_share_of_the_classes_get_a_wrong_support(corruption, noise, counts):
    spec = EpisodeSpec(5, 1, 2, noise, corruption)
    drawn = EpisodeSampler(spec, FEATURES.classes, LABELS).sample(range(600))
    wrong = (drawn.given != drawn.truth).numpy()
    assert set(wrong.sum(1)) == counts
    np.testing.assert_allclose(wrong.mean(0), noise, atol=0.07)
    assert (drawn.given == torch.arange(5)).all()
    assert all(len(rows.unique()) == 15 for rows in torch.cat([drawn.support, drawn.query], 1))
    result = evaluate(
        "rnnp", VALUES, LABELS, shots=1, noise=noise, corruption=corruption, episodes=9
    )
    assert result.noise_realised == pytest.approx(noise, abs=0.1)


def test_a_range_is_refused_if_the_data_lacks_its_most_ways():
    with pytest.raises(InputError, match="ways=5-10 needs 10 classes"):
        evaluate("nnp", VALUES, LABELS, ways="5-10")


@pytest.mark.parametrize("kind", [NNP, RNNP])
def test_padding_a_built_in_testers_queries_changes_no_figure(kind):
    own = type("Own", (kind,), {"__module__": __name__})
    settings = {"ways": "2-5", "queries": "1-6", "episodes": 30, "noise": 0.2}
    padded, plain = (evaluate(each, VALUES, LABELS, **settings).logged() for each in (kind, own))
    assert padded | {"test/seconds": 0} == pytest.approx(plain | {"test/seconds": 0}, abs=1e-3)


def test_rows_of_zeros_are_refused():
    values, labels = blobs(dim=64)
    values[7] = 0
    with pytest.raises(InputError, match="only zeros in 1 of its rows, the first being row 7"):
        evaluate("nnp", values, labels)

"""Checked labels, groups, familiarity, and doing the supports' work once."""

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, cross_val_score
from torch.utils.flop_counter import FlopCounterMode

from rnnp import FewShotClassifier, pretrained
from rnnp.data.features import read_features
from rnnp.errors import InputError
from support import blobs, falls_short

TESTERS = ["sieve", "nnp", "rnnp", "median", "matching", "nearest_k", "linear", "lda", "ridge"]


def split(classes=4, shots=10, queries=20, **options):
    features, labels = blobs(classes, shots + queries, **{"dim": 64, **options})
    is_support = np.arange(len(labels)) % (shots + queries) < shots
    return features[is_support], labels[is_support], features[~is_support], labels[~is_support]


@pytest.mark.parametrize("tester", TESTERS)
def test_a_checked_label_is_never_doubted(tester):
    support, labels, *_ = split()
    labels[[0, 15]] = 1, 2
    model = FewShotClassifier(tester).fit(support, labels, checked=np.arange(40) == 0)
    assert (model.label_quality_[0], model.flagged_[0], model.suggested_labels_[0]) == (1, False, 1)
    assert model.label_quality_[15] < np.median(model.label_quality_)


@pytest.mark.parametrize("tester", TESTERS)
def test_checked_labels_teach_a_rare_look(tester):
    support, looks, query, target = split(classes=5, shots=15, dim=128)
    kept = (looks < 4) | (np.arange(75) % 15 < 3)
    support, looks = support[kept], looks[kept]
    model = FewShotClassifier(tester).fit(support, looks % 4, checked=looks == 4)
    right = model.predict(query) == target % 4
    assert right[target == 4].mean() >= 0.9
    assert right[target < 4].mean() >= 0.95
    np.testing.assert_allclose(model.predict_proba(query).sum(1), 1, rtol=1e-5)


@pytest.mark.parametrize("tester", ["sieve", "rnnp"])
def test_a_group_counts_as_one(tester):
    support, labels, query, _ = split()
    labels[0] = 1
    rows = np.r_[np.arange(40), [0] * 5, [12] * 9]
    alone = FewShotClassifier(tester).fit(support, labels)
    grouped = FewShotClassifier(tester).fit(support[rows], labels[rows], groups=100 - rows)
    np.testing.assert_allclose(grouped.label_quality_, alone.label_quality_[rows], atol=1e-5)
    np.testing.assert_allclose(grouped.predict_proba(query), alone.predict_proba(query), atol=1e-5)
    assert grouped.flagged_.tolist() == (rows == 0).tolist()


@pytest.mark.parametrize("bursts", [1, 2])
def test_long_bursts_beside_a_varied_session_count_no_more_than_it(bursts):
    support, labels, query, target = split(queries=100, noise=2)

    def accuracy(length):
        rows = np.r_[np.arange(40), np.arange(bursts).repeat(length)]
        shots = support[rows] + np.random.default_rng(0).normal(0, 0.1, (len(rows), 64))
        model = FewShotClassifier("nnp").fit(shots, labels[rows], groups=[*labels, *4 + rows[40:]])
        return model.score(query, target)

    assert accuracy(100) > accuracy(10) - 0.02


def test_a_group_with_two_labels_has_one_of_them_flagged():
    support, labels, *_ = split()
    rows = np.r_[np.arange(40), 0, 0, 12]
    given = np.r_[labels, 3, 3, 0]
    model = FewShotClassifier().fit(support[rows], given, groups=rows)
    assert model.flagged_.nonzero()[0].tolist() == [40, 41, 42]
    assert model.suggested_labels_.tolist() == labels[rows].tolist()


def test_a_splitters_groups_are_not_taken_for_bursts():
    support, labels, *_ = split()
    routed = {"cv": GroupKFold(2), "params": {"groups": np.arange(40) % 2}}
    with config_context(enable_metadata_routing=True):
        assert cross_val_score(FewShotClassifier("nnp"), support, labels, **routed).min() > 0.9


@pytest.mark.parametrize("seed", range(10))
def test_any_groups_keep_every_checked_label_and_leave_one_unchecked_label_each(seed):
    rng = np.random.default_rng(seed)
    labels, groups = rng.integers(4, size=16), rng.integers(6, size=16)
    features, checked = rng.normal(size=(6, 8))[groups], rng.random(16) < 0.2
    features += seed / 10 * rng.normal(size=features.shape)
    model = FewShotClassifier().fit(features, labels, checked=checked, groups=groups)
    assert model.predict_proba(features).shape == (16, len(set(labels)))
    assert (model.label_quality_[checked] == 1).all()
    assert not model.flagged_[checked].any()
    for group in set(groups) - set(groups[checked]):
        assert len(set(labels[(groups == group) & ~model.flagged_])) <= 1


def cameras(seed, frames):
    """Three scenes, each empty or with an animal that looks different every time."""
    rng, scenes = np.random.default_rng(seed), np.random.default_rng(9).normal(size=(4, 64))
    camera, animal = np.tile(np.arange(3), 2 * frames), np.arange(2).repeat(3 * frames)
    looks = 0.25 * scenes[3] + 0.3 * rng.normal(size=(len(camera), 64))
    features = scenes[camera] + animal[:, None] * looks + 0.02 * rng.normal(size=looks.shape)
    return features, animal, camera


@pytest.mark.parametrize("tester", ["sieve", "ridge", "nnp"])
@pytest.mark.parametrize("guess", ["by camera and label", "by camera", "only the empty frames"])
def test_a_wrong_guess_about_groups_costs_no_accuracy(tester, guess):
    (features, labels, camera), held_out = cameras(0, 6), cameras(1, 30)[:2]
    groups = {
        "by camera and label": 2 * camera + labels,
        "by camera": camera,
        "only the empty frames": np.where(labels, 3 + np.arange(36), camera),
    }[guess]
    model = FewShotClassifier(tester)
    alone = model.fit(features, labels).score(*held_out)
    assert model.fit(features, labels, groups=groups).score(*held_out) >= alone > 0.7
    assert (model.familiarity(held_out[0]) < 0.5).mean() <= 0.08


def test_groups_that_are_cameras_cast_no_doubt_on_right_labels():
    features, labels, camera = cameras(0, 6)
    groups = np.where(labels, 3 + np.arange(36), camera)
    assert not FewShotClassifier().fit(features, labels, groups=groups).flagged_.any()


@pytest.mark.parametrize("tester", ["sieve", "ridge", "nnp"])
@pytest.mark.parametrize("jitter", [0.1, 0.4, 1])
def test_shots_of_a_mislabelled_thing_do_not_vouch_for_each_other(tester, jitter):
    support, labels, query, target = split()
    labels[0] = 1
    rows = np.r_[np.arange(40), [0] * 12]
    shots = support[rows] + jitter * np.random.default_rng(0).normal(size=(52, 64))
    model = FewShotClassifier(tester).fit(shots, labels[rows], groups=rows)
    assert model.flagged_[rows == 0].all()
    assert model.flagged_[rows != 0].sum() <= (4 if jitter == 1 else 0)
    assert model.score(query, target) >= 0.95


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"checked": [0, 5, 7]}, "not a mask"),
        ({"checked": np.arange(40)}, "not a mask"),
        ({"checked": ["no"] * 40}, "not a mask"),
        ({"groups": [1, 2]}, "for each of the 40"),
        ({"groups": [1.0] * 39 + [np.nan]}, "number of its own"),
        ({"groups": ["a"] * 39 + [None]}, "number of its own"),
        ({"groups": pd.Series(["a"] * 39 + [None], dtype="string")}, "number of its own"),
    ],
)
def test_bad_masks_and_groups(arguments, message):
    with pytest.raises(InputError, match=message):
        FewShotClassifier().fit(*split()[:2], **arguments)


@pytest.mark.parametrize("tester", ["sieve", "nnp", "ridge"])
@pytest.mark.parametrize("copies", [1, 5])
def test_familiarity_tells_strangers_from_members(tester, copies):
    support, labels, query, target = split(classes=10, queries=60, noise=1.3)
    rows = np.tile(np.arange(50), copies)
    shots = support[rows] + np.random.default_rng(0).normal(0, 0.3, (len(rows), 64)).astype("f4")
    labels[:50:5] = (labels[:50:5] + 1) % 5
    familiarity = FewShotClassifier(tester).fit(shots, labels[rows]).familiarity(query)
    assert roc_auc_score(target < 5, familiarity) > 0.97
    assert (familiarity[target < 5] < 0.5).mean() < 0.1
    assert np.median(familiarity[target >= 5]) < 0.5


@pytest.mark.parametrize("odd_class", ["broad", "catch-all", "small"])
def test_familiarity_keeps_the_members_of_a_class_that_is_unlike_the_others(odd_class):
    rejected = []
    for seed in range(8):
        features, labels = blobs(classes=24, per_class=60, dim=64, noise=0.7, seed=seed)
        rng = np.random.default_rng(seed)
        odd, count = {
            "broad": (features[labels == 4] + rng.normal(size=(60, 64)), 12),
            "catch-all": (rng.permutation(features[labels >= 4])[:60], 12),
            "small": (features[labels == 4], 3),
        }[odd_class]
        rows = np.flatnonzero(labels < 4)[::3]
        model = FewShotClassifier().fit(
            np.r_[features[rows], odd[:count]], [*labels[rows], *[4] * count]
        )
        rejected.append(model.familiarity(odd[count:]) < 0.5)
    assert np.mean(rejected) <= 0.08


@falls_short("it rejects 4.7%")
def test_familiarity_keeps_the_members_of_a_small_catch_all_class_of_real_features():
    features, rejected = read_features(pretrained.features_path("protonet", "val")), []
    values, labels = features.values.float().numpy(), features.labels
    for seed in range(40):
        rng = np.random.default_rng(seed)
        classes = np.minimum(rng.permutation(labels.max() + 1), 8)[labels]
        *ordinary, others = (rng.permutation(np.flatnonzero(classes == c)) for c in range(9))
        rows = np.concatenate([each[:5] for each in (*ordinary, others)])
        model = FewShotClassifier().fit(values[rows], classes[rows])
        rejected.append(model.familiarity(values[others[5:105]]) < 0.5)
    # The limit is 8%, and fine-grained classes such as birds lose about three times as many.
    assert np.mean(rejected) <= 0.08 / 3


def test_a_checked_stray_does_not_draw_every_query_to_its_class():
    support, labels, query, target = split(classes=4, noise=0.3)
    model = FewShotClassifier("nnp").fit(
        support[:31] / 1000, labels[:31] % 3, checked=labels[:31] == 3
    )
    assert model.score(query[target < 3] / 1000, target[target < 3]) == 1


def test_a_checked_rare_look_is_familiar_and_a_stray_example_is_not():
    support, labels, query, target = split(classes=5, shots=15, noise=0.3)
    rows = np.r_[np.flatnonzero(labels < 3), np.flatnonzero(labels == 3)[:3], len(labels) - 1]
    model = FewShotClassifier().fit(support[rows], labels[rows] % 3, checked=labels[rows] == 3)
    assert np.median(model.familiarity(query[target == 3])) > 0.5
    assert np.flatnonzero(model.example_familiarity_ < 0.1).tolist() == [len(rows) - 1]


def test_in_one_dimension_a_query_between_or_beyond_the_classes_is_a_stranger():
    labels = np.arange(20) % 2
    support = 10 + 40 * labels[:, None] + np.random.default_rng(0).normal(size=(20, 1))
    familiarity = FewShotClassifier().fit(support, labels).familiarity([[10], [51], [30], [90]])
    assert (familiarity > 0.5).tolist() == [True, True, False, False]


@pytest.mark.parametrize("features", [np.eye(1), np.eye(3), np.zeros((3, 2))])
def test_familiarity_is_a_chance_however_little_there_is(features):
    model = FewShotClassifier().fit(features, np.arange(len(features)))
    familiarity = model.familiarity(np.r_[features, 5 - features])
    assert (familiarity[: len(features)] > 0.5).all()
    assert ((familiarity >= 0) & (familiarity <= 1)).all()


@pytest.mark.parametrize("tester", ["sieve", "nnp", "median", "linear", "lda", "ridge"])
def test_a_query_does_not_redo_the_supports_work(tester):
    support, labels, query, _ = split(classes=10, shots=20)
    with FlopCounterMode(display=False) as fitting:
        model = FewShotClassifier(tester).fit(support, labels)
    with FlopCounterMode(display=False) as asking:
        model.predict(query[:1])
    assert 0 < asking.get_total_flops() < fitting.get_total_flops() / 50

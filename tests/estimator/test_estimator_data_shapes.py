"""Ordinary shapes of data, on which the default classifier must give the right result."""

import numpy as np
import pytest
from sklearn import datasets
from sklearn.linear_model import LogisticRegression

from rnnp import FewShotClassifier, pretrained
from rnnp.data.features import read_features
from rnnp.errors import InputError
from support import blobs


@pytest.fixture(scope="module", params=["Conv-4", "blobs"])
def pool(request):
    if request.param == "blobs":
        return blobs(classes=12, per_class=80, dim=128, noise=2)
    features = read_features(pretrained.features_path("protonet", "val"))
    return features.values.numpy(), features.labels


def tasks(features, labels, sizes, count=12):
    """Supports, in order of their class, their labels, queries and theirs."""
    rng, ways = np.random.default_rng(0), np.arange(len(sizes))
    for _ in range(count):
        classes = rng.permutation(labels.max() + 1)[ways]
        own = [features[rng.permutation(np.flatnonzero(labels == c))] for c in classes]
        support = np.concatenate([rows[:size] for rows, size in zip(own, sizes, strict=True)])
        query = np.concatenate([rows[-20:] for rows in own])
        yield support, ways.repeat(sizes), query, ways.repeat(20)


def lead_over_the_nearest_mean(features, labels, shots):
    models = FewShotClassifier(), FewShotClassifier("nnp")
    scores = [
        [model.fit(support, given).score(query, target) for model in models]
        for support, given, query, target in tasks(
            features, labels, [shots] * (labels.max() + 1), 20
        )
    ]
    return 100 * np.subtract(*np.mean(scores, 0))


@pytest.mark.parametrize("sizes", [(3, 50), (50, 3, 3, 3), (3, 50, 3, 50, 3)])
def test_uneven_clean_classes_are_left_alone(pool, sizes):
    models = [FewShotClassifier().fit(*task[:2]) for task in tasks(*pool, sizes)]
    probably_wrong = [(model.label_quality_ < 0.5).mean() for model in models]
    assert np.mean(probably_wrong) <= 0.02
    assert max(probably_wrong) <= 0.15
    assert np.mean([model.flagged_.mean() for model in models]) <= 0.1


def test_near_copies_of_a_right_example_cast_no_doubt_on_its_classmates(pool):
    rng, model, flagged = np.random.default_rng(0), FewShotClassifier(), []
    for support, given, *_ in tasks(*pool, [8] * 5):
        burst = support[0] + 0.1 * support.std(0) * rng.normal(size=(10, support.shape[1]))
        flagged.append(model.fit(np.r_[support, burst], np.r_[given, [0] * 10]).flagged_[1:8])
    assert np.mean(flagged) <= 0.1


def test_a_rare_look_is_mostly_believed_and_once_checked_is_recalled(pool):
    model, flagged, recalls = FewShotClassifier(), [], []
    for support, looks, query, target in tasks(*pool, [15, 15, 15, 15, 3], 20):
        flagged.append(model.fit(support, looks % 4).label_quality_[-3:] < 0.5)
        model.fit(support, looks % 4, checked=looks == 4)
        regression = LogisticRegression(max_iter=1000).fit(support, looks % 4)
        recalls.append([(m.predict(query[target == 4]) == 0).mean() for m in (model, regression)])
    assert np.mean(flagged) < 0.25
    assert np.subtract(*np.mean(recalls, 0)) > -0.1


@pytest.mark.parametrize("name", ["iris", "wine", "digits"])
def test_tables_of_few_columns(name):
    features, labels = getattr(datasets, f"load_{name}")(return_X_y=True)
    assert lead_over_the_nearest_mean(features, labels, shots=5) > -2


@pytest.mark.parametrize(("dim", "gap"), [(1, 5), (2, 5), (16, 6), (64, 10)])
def test_classes_along_a_line(dim, gap):
    labels = np.arange(5).repeat(40)
    features = np.random.default_rng(0).normal(size=(200, dim))
    features[:, 0] += gap * labels
    assert lead_over_the_nearest_mean(features, labels, shots=5) > -3


@pytest.mark.parametrize("tester", ["sieve", "nnp", "rnnp", "matching", "ridge"])
@pytest.mark.parametrize("offset", [5000, 3e7 * np.eye(32)[0], 1e14 * np.eye(32)[0]])
def test_an_offset_or_a_huge_constant_column_costs_float32_nothing(tester, offset):
    features, labels = blobs(classes=5, dim=32)
    features[:, 0] = 0
    ((support, given, query, target),) = tasks((features + offset).astype("f4"), labels, [5] * 5, 1)
    assert FewShotClassifier(tester).fit(support, given).score(query, target) >= 0.97


@pytest.mark.parametrize("scale", [1e20, 1e-25])
def test_features_that_float32_cannot_square_are_refused(scale):
    features, labels = blobs(per_class=5)
    with pytest.raises(InputError, match="scale them"):
        FewShotClassifier().fit(features * np.float32(scale), labels)
    assert FewShotClassifier().fit(features * np.float64(scale), labels).flagged_.mean() < 0.1


def test_a_ridge_that_cannot_be_inverted_is_refused():
    features, labels = blobs(per_class=5)
    model = FewShotClassifier("ridge", {"penalty": 1e-12})
    with pytest.raises(InputError, match="penalty"):
        model.fit(features.repeat(3, 0), labels.repeat(3), groups=range(3 * len(labels)))


@pytest.mark.parametrize("tester", ["sieve", "nnp", "ridge", "matching"])
def test_a_class_of_one_is_neither_vouched_for_nor_flagged(tester):
    ((support, given, *_),) = tasks(*blobs(dim=64), [1, 10, 10], 1)
    model = FewShotClassifier(tester).fit(support, given)
    assert model.label_quality_[0] == 0.5
    assert not model.flagged_.any()
    assert model.fit(support, given, checked=np.arange(21) == 0).label_quality_[0] == 1

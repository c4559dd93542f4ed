import numpy as np
import pytest

from rnnp import FewShotClassifier
from rnnp.errors import InputError
from rnnp.estimator import neighbours
from support import blobs

FEATURES, LABELS = blobs(classes=3, per_class=8, noise=1.5)
ROWS = np.arange(len(LABELS))
GROUPS = ROWS // 2


@pytest.fixture(scope="module")
def model():
    return FewShotClassifier().fit(FEATURES, LABELS, groups=GROUPS)


def by_likeness(query, rows):
    def distance(row):
        ours, theirs = np.linalg.norm(query), np.linalg.norm(FEATURES[row])
        return np.square(query / ours - FEATURES[row] / theirs).sum() + np.log(ours / theirs) ** 2

    return sorted(rows, key=distance)


@pytest.mark.parametrize("pairs", [1, 2**25])
def test_they_are_those_of_a_naive_search(model, pairs, monkeypatch):
    monkeypatch.setattr(neighbours, "PAIRS_AT_A_TIME", pairs)
    queries, rivals = FEATURES + 0.7, (LABELS + 1) % 3
    assert model.neighbours(queries).tolist() == [by_likeness(q, ROWS)[:3] for q in queries]
    pairs = zip(queries, rivals, strict=True)
    expected = [by_likeness(query, ROWS[rival == LABELS])[:2] for query, rival in pairs]
    assert model.neighbours(queries, 2, of_class=rivals).tolist() == expected


def test_an_example_is_left_out_with_its_group_and_gaps_are_minus_one(model):
    assert model.neighbours(FEATURES, 1)[:, 0].tolist() == ROWS.tolist()
    found = model.neighbours(FEATURES, 9, of_class=LABELS, leave_out=ROWS)
    for row in ROWS:
        others = ROWS[(LABELS[row] == LABELS) & (GROUPS[row] != GROUPS)]
        assert found[row].tolist() == [*by_likeness(FEATURES[row], others), -1, -1, -1]


def test_rows_count_within_x_and_are_never_of_the_pile():
    model = FewShotClassifier().fit(FEATURES, np.where(ROWS % 4, LABELS, -1))
    labelled = ROWS[ROWS % 4 > 0]
    expected = [by_likeness(FEATURES[row], labelled[labelled != row])[:3] for row in ROWS]
    assert model.neighbours(FEATURES, leave_out=ROWS).tolist() == expected


def test_a_view_of_loud_noise_does_not_choose_them():
    noise = np.random.default_rng(0).normal(0, 100, (len(LABELS), 64))
    clean = blobs(classes=3, per_class=8, noise=0.5)[0]
    model = FewShotClassifier(views=[clean.shape[1], 64]).fit(both := np.c_[clean, noise], LABELS)
    assert (LABELS[model.neighbours(both, leave_out=ROWS)] == LABELS[:, None]).all()


@pytest.mark.parametrize(
    "bad", [{"count": 0}, {"of_class": 7}, {"of_class": [0]}, {"leave_out": ROWS + 1}], ids=str
)
def test_bad_arguments_are_named(model, bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        model.neighbours(FEATURES, **bad)

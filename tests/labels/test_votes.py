import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.special import softmax

from rnnp import FewShotClassifier
from rnnp.errors import InputError
from rnnp.labels import crowd as votes
from rnnp.labels.record import Record, Vote
from rnnp.labels.votes import numbered_votes, settled_by_votes
from rnnp.photos.example_set import ExampleSet
from rnnp.photos.judging import judge
from support import blobs


def voted(*cast):
    return Record(cast[0][0], tuple(Vote(*vote) for vote in cast))


def weigh_votes(records, classes, looks=None):
    known = np.array([classes.index(each.label) if each.checked else -1 for each in records])
    cast = numbered_votes((each.votes for each in records), classes)
    return votes.class_chances(cast, known, len(classes), looks)


def crowd(truth, accuracies, seed=0):
    """Each worker votes on every photo, and at random when not right."""
    rng, classes = np.random.default_rng(seed), truth.max() + 1
    return [
        voted(
            *(
                (str(label if rng.random() < accuracy else rng.integers(classes)), f"w{worker}")
                for worker, accuracy in enumerate(accuracies)
            )
        )
        for label in truth
    ]


def test_careful_workers_outweigh_more_careless_ones():
    truth = np.arange(300) % 3
    records = crowd(truth, [0, 0, 0, 0.9, 0.9])
    majority = [np.bincount([int(vote.label) for vote in r.votes]).argmax() for r in records]
    weighed = [int(record.label) for record in settled_by_votes(records)]
    assert np.mean(weighed == truth) > 0.9 > np.mean(majority == truth)


def test_checked_photos_show_whom_to_trust():
    gold = [Record(a, (Vote(a, "good"), Vote(b, "bad")), checked=True) for a, b in ["xy", "yx"] * 9]
    for good, bad in "xy", "yx":
        assert settled_by_votes([*gold, voted((bad, "bad"), (good, "good"))])[-1].label == good


def test_the_likelihoods_against_a_loop():
    rng = np.random.default_rng(0)
    truth, labels, workers = rng.dirichlet([1] * 3, 20), *rng.integers(3, size=(2, 20))
    found = votes._Crowd(workers, labels, np.tile(range(3), (20, 1)), 3).likelihoods(truth)

    def share(count, total, guess, worth):
        return (count + worth * guess) / (total + worth)

    chance = truth.mean(0)[labels]
    lead, room = truth[range(20), labels] - chance, 1 - chance
    crowd = share(max(lead.sum(), 0), room.sum(), 1 / 2, 2)
    for vote, true in np.ndindex(20, 3):
        others = [v for v in range(20) if v != vote]
        own = [v for v in others if workers[v] == workers[vote]]
        wrong = [v for v in others if labels[v] != true]
        (alike, seen), (mistaken, mistakes) = (
            (
                truth[[v for v in among if labels[v] == labels[vote]], true].sum(),
                truth[among, true].sum(),
            )
            for among in (own, wrong)
        )
        ability = share(max(lead[own].sum(), 0), room[own].sum(), crowd, votes.WORTH_OF_ABILITY)
        is_said, worth = labels[vote] == true, votes.WORTH_OF_MISTAKES
        usual = 1 / 3 if is_said else share(2 / 3 * mistaken, mistakes, 1 / 3, worth)
        habit = share(sum(labels[own] == labels[vote]), len(own), usual, worth)
        expected = share(alike, seen, ability * is_said + (1 - ability) * habit, worth)
        assert found[vote, true] == pytest.approx(expected)


@pytest.mark.parametrize("has_looks", [False, True])
def test_weighing_only_the_likeliest_classes_changes_little(has_looks, monkeypatch):
    rng, truth = np.random.default_rng(0), np.arange(800) % 40
    records, classes = crowd(truth, [0.4, 0.6, 0.8]), [*map(str, range(40))]
    records[0] = Record("7", records[0].votes, checked=True)
    looks = softmax(rng.normal(size=(800, 40)) + 3 * np.eye(40)[truth], 1)
    looks = csr_array(looks) if has_looks else None
    some = weigh_votes(records, classes, looks)
    monkeypatch.setattr(votes, "MOST_CANDIDATES", 40)
    whole = weigh_votes(records, classes, looks)
    assert (whole.nnz, some.nnz, some[0, 7]) == (800 * 40, 800 * 12, 1)
    right, sure = np.mean(some.argmax(1) == truth), some.toarray().max(1).mean()
    assert right > np.mean(whole.argmax(1) == truth) - 0.01
    assert abs(sure - right) < abs(whole.toarray().max(1).mean() - right) + 0.02


def test_more_votes_make_a_class_likelier():
    others = [voted((name, "")) for name in "xy" * 5]
    chances = [
        weigh_votes([voted(*[("x", "")] * count, *[("y", "")] * (10 - count)), *others], "xy")[0, 0]
        for count in (1, 4, 5, 6, 9)
    ]
    assert chances == sorted(chances)
    assert (chances[0] < 0.01, chances[2], chances[-1] > 0.99) == (True, pytest.approx(0.5), True)


def test_the_features_break_a_tie_and_judging_changes_nothing_given():
    features, truth = blobs(classes=3, per_class=6, noise=0.5)
    records = [voted((str(label), "")) for label in truth]
    records[6] = voted(("0", ""), ("1", ""))
    records[7] = Record("2", (Vote("1"), Vote("1")), checked=True)
    examples, unfitted = ExampleSet.of_features(features, records), FewShotClassifier()
    judged, fitted, verdicts = judge(examples, unfitted)
    assert [verdicts[row].label for row in (6, 7)] == [*judged.labels[6:8]] == ["1", "2"]
    assert (verdicts[6].flagged, verdicts[7].flagged, fitted.given_[6]) == (False, False, 1)
    assert (examples.labels[6], hasattr(unfitted, "classes_")) == ("0", False)


@pytest.mark.parametrize("tester", ["sieve", "nnp"])
def test_votes_and_features_together_beat_either(tester):
    features, truth = blobs(classes=4, per_class=25, noise=2)
    cast = [[(int(label), name) for label, name in each.votes] for each in crowd(truth, [0.7] * 2)]
    first = [each[0][0] for each in cast]
    both = FewShotClassifier(tester).fit(features, first, votes=cast).suggested_labels_
    by_features = FewShotClassifier(tester).fit(features, first).suggested_labels_
    by_votes = [int(each.label) for each in settled_by_votes(crowd(truth, [0.7] * 2))]
    assert np.mean(both == truth) > max(np.mean([by_features, by_votes] == truth, 1)) + 0.03


def test_a_second_vote_helps_though_it_makes_many_ties():
    gains = []
    for seed in range(4):
        features, truth = blobs(classes=2, per_class=75, noise=5, seed=seed)
        cast = [each.votes for each in crowd(truth, [0.5, 0.5], seed)]
        first = [each[0].label for each in cast]
        one, two = (FewShotClassifier().fit(features, first, votes=v) for v in (None, cast))
        assert np.mean(two.suggested_labels_ == "0") == pytest.approx(0.5, abs=0.15)
        gains.append([m.score(features, truth.astype(str)) for m in (one, two)])
    assert np.diff(np.mean(gains, 0)) > 0


def fitted_to_votes(features, records):
    return FewShotClassifier().fit(
        features, [each.label for each in records], votes=[each.votes for each in records]
    )


@pytest.mark.parametrize("seed", range(3))
def test_most_plain_mistakes_are_found_though_all_workers_share_them(seed):
    features, truth = blobs(classes=4, per_class=40, noise=1, seed=seed)
    is_misleading = np.arange(len(truth)) % 8 == 0
    flagged = fitted_to_votes(features, crowd((truth + is_misleading) % 4, [1] * 3)).flagged_
    assert flagged[is_misleading].mean() > 0.5
    assert not flagged[~is_misleading].any()


def test_workers_who_always_agree_are_believed_where_the_features_say_little():
    features, truth = blobs(classes=4, per_class=10, noise=8)
    assert FewShotClassifier().fit(features, truth).flagged_.any()
    assert not fitted_to_votes(features, crowd(truth, [1] * 4)).flagged_.any()


@pytest.mark.parametrize("cast", [[[(0, "a")]], [[0, 1]] * 12, [[("0", "a")]] * 12, [0] * 12])
def test_votes_of_another_form_are_refused(cast):
    with pytest.raises(InputError, match=r"\(label, worker\) pairs for each of the 12"):
        FewShotClassifier("nnp").fit(*blobs(classes=3, per_class=4), votes=cast)


def judged_by_one_vote(features, labels, workers, tester="sieve"):
    records = [voted((str(label), str(name))) for label, name in zip(labels, workers, strict=True)]
    verdicts = judge(ExampleSet.of_features(features, records), FewShotClassifier(tester)).verdicts
    return np.array([verdict.label_quality for verdict in verdicts.values()])


@pytest.mark.parametrize("sizes", [[3] * 6, [40, 15, 4, 4, 4, 4]])
def test_naming_equal_workers_leaves_a_single_votes_quality(sizes):
    features, truth = blobs(classes=6, per_class=40, noise=1.2)
    rows = np.arange(240) % 40 < np.array(sizes)[truth]
    features, labels = features[rows], truth[rows]
    unnamed = judged_by_one_vote(features, labels, [""] * len(labels))
    for workers in labels, np.arange(len(labels)) % 3:
        assert judged_by_one_vote(features, labels, workers) == pytest.approx(unnamed, abs=0.05)


def test_names_do_not_move_a_testers_mere_scores():
    features, labels = blobs(classes=4, per_class=10)
    named = judged_by_one_vote(features, labels, np.arange(40) % 3, "nnp")
    assert [*named] == [*judged_by_one_vote(features, labels, [""] * 40, "nnp")]


def test_a_careless_workers_single_votes_are_doubted():
    features, truth = blobs(classes=4, per_class=20, noise=1.8)
    workers = np.arange(80) % 4
    labels = np.where(workers == 0, np.random.default_rng(0).integers(4, size=80), truth)
    named, unnamed = (
        np.mean((judged_by_one_vote(features, labels, each) - (labels == truth)) ** 2)
        for each in (workers, [""] * 80)
    )
    assert named < 0.7 * unnamed


@pytest.mark.parametrize("has_a_class_each", [False, True])
def test_names_that_say_nothing_of_ability_change_no_chance(has_a_class_each):
    truth, classes = np.arange(120) % 4, [*"0123"]
    cast = [record.votes for record in crowd(truth, [0.8, 0.8])]
    named = [voted(*((v.label, v.worker + v.label * has_a_class_each) for v in c)) for c in cast]
    unnamed = [voted(*((vote.label, "") for vote in each)) for each in cast]
    assert (weigh_votes(named, classes) != weigh_votes(unnamed, classes)).nnz == 0

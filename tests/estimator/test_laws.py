"""Laws that the default classifier obeys at every size: more right data never makes it worse.

Each sweeps the sizes past the anchors and the cells, which are shrunk so that the sets stay small.
"""

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from rnnp import FewShotClassifier
from rnnp.estimator import unlabelled
from rnnp.estimator.copies import first_copies
from rnnp.estimator.cross_validation import cross_validate
from rnnp.estimator.guessed_groups import guessed_groups
from rnnp.labels.record import Record, Vote
from rnnp.labels.votes import settled_by_votes
from rnnp.photos.example_set import ExampleSet
from rnnp.photos.judging import judge
from support import falls_short

ANCHORS, DIM = 300, 96
every_seed = pytest.mark.parametrize("seed", range(2))


class World:
    """Classes that come in kinds, and that vary more in some directions, as real features do."""

    def __init__(self, seed, spread, classes=200):
        self.rng, self.spread = np.random.default_rng(seed), spread
        kinds, means = self.rng.normal(size=(2, classes, DIM))
        self.means = 0.6 * kinds[self.rng.integers(20, size=classes)] + 0.8 * means

    def draw(self, labels, hardness=1):
        noise = hardness * self.spread * self.rng.normal(size=(len(labels), DIM))
        points = self.means[labels] + noise
        return (points / np.arange(10, 10 + DIM) ** 0.5 + 0.1).astype("f")


def fit(features, labels, **evidence):
    model = FewShotClassifier(tester_params={"most_at_once": ANCHORS})
    return model.fit(features, labels, **evidence)


def rejected(model, rows):
    return np.mean(model.familiarity(rows) < 0.5)


@every_seed
def test_a_rare_class_survives_beside_a_large_one(seed):
    world, recalls = World(seed, spread=2), []
    rare, common = world.draw([0] * 210), world.draw(1 + np.arange(3200) % 5)
    for size in 100, ANCHORS - 10, ANCHORS - 9, 1000, 3000:
        model = fit(np.r_[rare[:10], common[:size]], np.arange(10 + size) < 10)
        recalls.append([model.predict(rare[10:]).mean(), 1 - model.predict(common[3000:]).mean()])
        assert model.flagged_.mean() < 0.05
    assert np.min(recalls) > 0.7
    assert np.mean(recalls, 1).min() > np.mean(recalls[0]) - 0.05
    np.testing.assert_allclose(recalls[1], recalls[2], atol=0.02)


@every_seed
@pytest.mark.parametrize("shots", [5, pytest.param(1, marks=falls_short("it is too unsure"))])
def test_confidence_is_honest_at_any_size(seed, shots):
    world, gaps = World(seed, spread=1.6 if shots == 1 else 2.2), []
    for ways in 12, 13, 40, 80, 81, 160:
        labels, target = np.arange(ways).repeat(shots), np.arange(800) % ways
        chances = fit(world.draw(labels), labels).predict_proba(world.draw(target))
        gaps.append(chances.max(1).mean() - np.mean(chances.argmax(1) == target))
    if max(gaps) >= 0.1:
        pytest.fail(f"It is too sure: {gaps}")
    assert min(gaps) > -0.12  # It errs on this side for round clouds, and on the other for photos.


@every_seed
def test_more_rows_rank_no_worse(seed):
    world, truth, found = World(seed, spread=1.7), np.arange(2400) % 30, []
    features, is_flipped = world.draw(truth), world.rng.random(2400) < 0.1
    given = np.where(is_flipped, world.rng.permutation(truth), truth)
    for size in ANCHORS, ANCHORS + 1, 600, 1200, 2400:
        doubt = 1 - fit(features[:size], given[:size]).label_quality_[:ANCHORS]
        found.append(average_precision_score((given != truth)[:ANCHORS], doubt))
    assert (found >= np.maximum.accumulate(found) - 0.01).all()
    assert found[-1] > 0.95


@pytest.mark.parametrize("confirmed", [5, 15, 25])
def test_right_labels_never_hurt(confirmed):
    found = []
    for seed in range(4):
        world, truth = World(seed, spread=2), np.arange(250) % 5
        # Some photos are harder than others, so the surest ones are also the most typical.
        features = world.draw(truth, hardness=world.rng.lognormal(0, 0.2, (250, 1)))
        is_labelled = np.arange(250) < 10

        def fitted(rows, features=features, truth=truth):
            return fit(features[rows], truth[rows], checked=rows[rows], unlabelled=features[~rows])

        chances = np.r_[np.eye(5)[truth[:10]], fitted(is_labelled).unlabelled_proba_]
        was_right = chances.argmax(1) == truth
        is_labelled = np.isin(range(250), np.argsort(-chances, 0)[: 2 + confirmed]) & was_right
        after, rest = fitted(is_labelled), ~is_labelled
        is_right = after.unlabelled_proba_.argmax(1) == truth[rest]
        found.append([is_right.mean() - was_right[rest].mean(), rejected(after, features[rest])])
    gain, members_rejected = np.mean(found, 0)
    assert gain > -0.01
    assert members_rejected < 0.08


def test_strangers_never_push_members_out():
    found, labels, counts = [], np.arange(50) % 5, (0, 3, 30, 300, 3000)
    for seed in range(6):
        world = World(seed, spread=1.5)
        examples, members = world.draw(labels), world.draw(np.arange(300) % 5)
        others = world.draw(5 + np.arange(3300) % 10)
        models = [fit(examples, labels, strangers=others[:count]) for count in counts]
        found.append([[rejected(m, members), rejected(m, others[3000:])] for m in models])
        for model in models:
            np.testing.assert_array_equal(*(m.predict_proba(members) for m in (model, models[0])))
            assert model.flagged_.mean() <= 0.02
    members, strangers = np.mean(found, 0).T
    assert members.max() < 0.08
    assert (np.diff(strangers) > -0.02).all()
    assert strangers[-1] > max(strangers[0], 0.9)


@every_seed
@pytest.mark.parametrize("ways", [10, 40, 150])
def test_strangers_are_caught_among_many_classes(seed, ways):
    world, labels = World(seed, spread=1.2), np.arange(10 * ways) % ways
    rows = (world.draw(each) for each in (labels, np.arange(600) % ways, 150 + np.arange(600) % 50))
    examples, members, strangers = (each / np.linalg.norm(each, axis=1)[:, None] for each in rows)
    least = np.quantile(np.sort(examples @ examples.T)[:, -2], 0.04)
    model = fit(examples, labels)
    # The limit is read from the examples, so its own standard error is allowed for.
    assert rejected(model, members) < 0.05 + max(0.03, 2 * np.sqrt(0.05 * 0.95 / len(labels)))
    assert rejected(model, strangers) > np.mean((strangers @ examples.T).max(1) < least) - 0.05


@pytest.mark.parametrize("size", [60, 240])
@pytest.mark.parametrize(
    ("ways", "abilities", "laziness"),
    [(2, [0.95, 0, 0], 0), (4, [0.9, 0.9, 0, 0, 0], 0.9), (3, [0.5] * 3, 0)],
)
def test_naming_the_workers_never_hurts(size, ways, abilities, laziness):
    for seed in range(2):
        world, truth = World(seed, spread=1.5), np.arange(size) % ways
        features, rng = world.draw(truth), world.rng
        guesses = rng.integers(ways, size=(size, len(abilities)))
        guesses *= (rng.random(guesses.shape) >= laziness) | (np.array(abilities) > 0)
        cast = np.where(rng.random(guesses.shape) < abilities, truth[:, None], guesses)
        right = []
        for is_named in True, False:
            votes = (tuple(Vote(str(v), str(w) * is_named) for w, v in enumerate(r)) for r in cast)
            alone = settled_by_votes([Record(each[0].label, each) for each in votes])
            judged = judge(ExampleSet.of_features(features, alone), FewShotClassifier()).examples
            found = [[int(record.label) for record in each] for each in (alone, judged.records)]
            right.append(np.mean(found == truth, 1))
        assert (right[0] >= right[1] - 0.05).all()


@pytest.mark.parametrize("size", [60, ANCHORS + 20, 1200])
def test_cross_validation_tells_what_the_model_does(size):
    world, labels = World(0, spread=2), np.r_[[0] * 20, 1 + np.arange(size) % 2]
    model, target = fit(world.draw(labels), labels), np.arange(900) % 3
    is_right = model.predict(world.draw(target)) == target
    for label, recall in cross_validate(model).recall.items():
        assert recall == pytest.approx(is_right[target == label].mean(), abs=0.15)


def test_the_pile_fades_out_as_the_labels_grow_many(monkeypatch):
    monkeypatch.setattr(unlabelled, "MOST_LANDMARKS", 200)
    world, labels = World(0, spread=3), np.arange(200) % 4
    features, pile = world.draw(labels), world.draw(labels)
    changes = []
    for size in 100, 199, 200:
        with_pile, alone = (fit(features[:size], labels[:size], unlabelled=p) for p in (pile, None))
        changes.append(np.abs(with_pile.predict_proba(pile) - alone.predict_proba(pile)).mean())
    assert changes[0] > 3 * changes[1] > changes[2] == 0


@pytest.mark.parametrize("is_grouped", [False, True])
@pytest.mark.parametrize("things", [3, 10])
def test_more_shots_of_the_same_things_reject_no_more_members(things, is_grouped):
    world, labels = World(0, spread=1.2), np.arange(5 * things) % 5
    features, members = world.draw(labels), world.draw(np.arange(500) % 5)
    rows = np.arange(len(labels)).repeat(3)
    shots = features[rows] + 0.01 * world.rng.normal(size=(len(rows), DIM)).astype("f")
    bursts = fit(shots, labels[rows], groups=rows if is_grouped else None)
    assert rejected(bursts, members) < rejected(fit(features, labels), members) + 0.03


def test_strangers_that_are_copies_of_examples_change_nothing():
    world, labels = World(0, spread=1.2), np.arange(100) % 5
    features, others = world.draw(labels), world.draw(5 + labels)
    plain, contradicted = (fit(features, labels, strangers=s) for s in (None, features[:20]))
    assert rejected(contradicted, others) == rejected(plain, others) > 0.9


@pytest.mark.parametrize("looseness", [0.2, 0.4, 0.6, 0.8])
def test_loose_copies_of_the_examples_push_few_members_out(looseness):
    world, labels = World(0, spread=1.2), np.arange(50) % 5
    features, members = world.draw(labels), world.draw(np.arange(500) % 5)
    rows = np.arange(len(labels)).repeat(3)
    shakes = world.draw(labels[rows], looseness) - world.draw(labels[rows], 0)
    assert rejected(fit(features[rows] + shakes, labels[rows]), members) < 0.2


@pytest.mark.parametrize("strangers", [30, 100, 400])
def test_a_pile_full_of_strangers_does_not_hide_them(strangers):
    caught = []
    for seed in range(4):
        world, labels = World(seed, spread=1.2), np.arange(150) % 5
        features, others = world.draw(labels), world.draw(5 + np.arange(600) % 50)
        model = fit(features[:50], labels[:50], unlabelled=np.r_[features[50:], others[:strangers]])
        caught.append(rejected(model, others[400:]))
    assert np.mean(caught) > 0.85


@pytest.mark.parametrize("members", [0, 10])
@pytest.mark.parametrize("known", [0, 30])
def test_a_pile_with_hardly_a_member_does_not_hide_its_strangers(members, known):
    caught, labels = [], np.arange(50) % 5
    for seed in range(4):
        world = World(seed, spread=2)
        features, others = world.draw(labels), world.draw(5 + np.arange(630) % 10)
        pile = np.r_[world.draw(labels[:members]), others[:400]]
        models = (
            fit(features, labels, unlabelled=rows, strangers=others[400 : 400 + known])
            for rows in (None, pile)
        )
        caught.append([rejected(model, others[430:]) for model in models])
    without_pile, with_pile = np.mean(caught, 0)
    assert with_pile > without_pile - 0.1 > 0.3


@pytest.mark.parametrize(("size", "looseness"), [(1, 1), (10, 0.2), (400, 0.4), (400, 0.7)])
def test_a_lone_or_tight_class_does_not_hide_the_strangers_from_the_rest(size, looseness):
    found, labels = [], np.r_[1 + np.arange(40) % 4, [0] * size]
    for seed in range(4):
        world = World(seed, spread=1.2)
        model = fit(world.draw(labels, np.where(labels == 0, looseness, 1)[:, None]), labels)
        members, others = world.draw(1 + np.arange(400) % 4), world.draw(5 + np.arange(400) % 50)
        found.append([rejected(model, members), rejected(model, others)])
    members, strangers = np.mean(found, 0)
    assert members < 0.08
    assert strangers > 0.7  # A class that is known so little rightly claims some of them.


@pytest.mark.parametrize("rounding", [0, 1e-6])
def test_copies_of_the_examples_change_nothing(rounding):
    world, truth = World(0, spread=1.5), np.arange(50) % 5
    features, labels = world.draw(truth), (truth + (np.arange(50) < 7)) % 5
    rows, queries = np.r_[np.arange(50), world.rng.integers(50, size=100)], world.draw(truth)
    copies = features[rows] * world.rng.normal(1, rounding, (150, DIM)).astype("f")
    once, copied = fit(features, labels), fit(copies, labels[rows])
    np.testing.assert_allclose(copied.label_quality_, once.label_quality_[rows], atol=1e-3)
    np.testing.assert_allclose(*(m.predict_proba(queries) for m in (copied, once)), atol=1e-3)


def test_copies_whose_labels_differ_are_votes():
    world, truth = World(0, spread=0), np.arange(100) % 5
    labels = np.where(np.arange(100) < 20, (truth + 1 + np.arange(100) // 5) % 5, truth)
    model = fit(world.draw(truth), labels)
    assert (model.suggested_labels_ == truth).all()


@pytest.mark.parametrize(
    ("looseness", "is_told"), [(0.1, True), (0.4, True), (0.6, True), (0.1, False), (0.4, False)]
)
@pytest.mark.parametrize("shots", [2, 6])
def test_more_shots_of_each_thing_cost_neither_answers_nor_flags(shots, looseness, is_told):
    world, truth = World(0, spread=2), np.arange(50) % 5
    features, labels = world.draw(truth), (truth + (np.arange(50) < 7)) % 5
    rows, target = np.tile(np.arange(50), shots), np.arange(500) % 5
    shaken = features[rows] + world.draw(truth[rows], looseness) - world.draw(truth[rows], 0)
    once, grouped = (
        fit(features, labels),
        fit(shaken, labels[rows], groups=rows if is_told else None),
    )
    queries = world.draw(target)
    assert grouped.score(queries, target) > once.score(queries, target) - 0.03
    assert np.mean(grouped.flagged_ == once.flagged_[rows]) > 0.95


@pytest.mark.parametrize("size", [1, 3])
def test_a_tiny_pile_does_not_hide_the_strangers(size):
    for seed in range(6):
        world, labels = World(seed, spread=1.2), np.arange(50) % 5
        features, others = world.draw(labels), world.draw(5 + np.arange(200) % 50)
        models = (fit(features, labels, unlabelled=p) for p in (None, world.draw(labels[:size])))
        without_pile, with_pile = (rejected(model, others) for model in models)
        assert with_pile > without_pile - 0.05


@pytest.mark.parametrize(("ways", "described"), [(8, 7), (8, 4), (100, 50), (100, 100)])
def test_describing_some_classes_does_not_starve_the_others(ways, described):
    found, labels = [], np.arange(ways)
    for seed in range(800 // ways // 8):
        world, target = World(seed, spread=1.3), labels.repeat(10)
        features, queries = world.draw(labels), world.draw(target)
        texts = dict(enumerate(world.draw(labels[:described], hardness=0.5)))
        plain, named = (
            FewShotClassifier(descriptions=t).fit(features, labels) for t in (None, texts)
        )
        found.append([model.predict(queries) == target for model in (plain, named)])
        assert named.flagged_.mean() < 0.05
        assert rejected(named, queries) < 0.08
    plain, named = np.mean(found, 0)
    assert named.mean() > plain.mean()
    assert described == ways or named[target >= described].mean() > plain.mean() / 2


@pytest.mark.parametrize("spread", [0.02, 0.3, 2])
@pytest.mark.parametrize("shots", [3, 5, 12, 40])
def test_tight_classes_and_their_looks_are_not_taken_for_copies(shots, spread):
    world, looks = World(0, spread), np.arange(6).repeat([shots] * 5 + [shots // 3])
    labels = np.where(world.rng.random(len(looks)) < 0.3, looks + 1, looks) % 5
    assert len({*guessed_groups(world.draw(looks), labels)}) == len(labels)


@pytest.mark.parametrize("wrong", [0, 0.03])
@pytest.mark.parametrize("kind", ["cells of a table", "tight looks", "a plane", "one wild row"])
def test_rows_that_are_alike_by_nature_are_not_taken_for_copies(kind, wrong):
    rng, cells = np.random.default_rng(0), np.arange(200) % 25
    labels = rng.permutation(np.arange(25) % 3)[cells]
    features = {
        "cells of a table": np.c_[np.eye(5)[cells // 5], np.eye(5)[cells % 5]],
        "tight looks": rng.normal(size=(25, 32))[cells] + rng.normal(0, 0.15, (200, 32)),
        "a plane": (5 * labels[:, None] + rng.normal(size=(200, 2))) @ rng.normal(size=(2, 16)),
        "one wild row": np.r_[[[1e9] * 16], (labels[:, None] + rng.normal(size=(200, 16)))[1:]],
    }[kind]
    labels = (labels + (rng.random(200) < wrong)) % 3
    assert len({*guessed_groups(features, labels)}) == 200
    assert len({*first_copies(features)}) == (25 if kind == "cells of a table" else 200)


def test_the_order_of_a_groups_shots_does_not_matter():
    world, things = World(0, spread=1.5), np.arange(120) % 30
    labels, order = things % 3, world.rng.permutation(120)
    shots = world.draw(np.arange(30) % 3)[things] + world.draw(labels, 0.9) - world.draw(labels, 0)
    models = (fit(shots[rows], labels[rows], groups=things[rows]) for rows in (order, slice(None)))
    np.testing.assert_allclose(*(model.predict_proba(shots) for model in models), atol=1e-4)


@pytest.mark.parametrize("frames", [1, 12])
def test_a_pile_of_bursts_still_shows_that_the_examples_are_too_typical(frames):
    world, labels = World(0, spread=2), np.arange(75) % 5
    examples, members = world.draw(labels, 0.7), world.draw(labels)
    pile = members.repeat(frames, 0) + 0.01 * world.rng.normal(size=(75 * frames, DIM)).astype("f")
    assert rejected(fit(examples, labels), members) > 0.3
    assert rejected(fit(examples, labels, unlabelled=pile), members) < 0.1

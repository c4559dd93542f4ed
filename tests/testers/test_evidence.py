"""Views, descriptions and the pile: each helps where it can, and never hurts where it can't."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.functional import normalize, one_hot, pad

from rnnp import pretrained
from rnnp.data.features import read_features
from rnnp.episode import Task
from rnnp.testers import TESTERS, Sieve
from rnnp.testers.evidence import fit_with_evidence, predict_with_evidence
from rnnp.testers.evidence.views import KNEE, Blend, View
from support import falls_short

pytestmark = pytest.mark.usefixtures("no_gradients")

EPISODES, WAYS, QUERIES = 40, 5, 20
TARGET = torch.arange(WAYS).repeat_interleave(QUERIES)


class Draws:
    """Episodes of real features. A class's description is the mean of images that none draws."""

    def __init__(self, shots, noise):
        features = read_features(pretrained.features_path("protonet", "val"))
        by_class = features.values.float()[np.argsort(features.labels, kind="stable")]
        self.by_class = by_class.unflatten(0, (features.labels.max() + 1, -1))
        self.rng = torch.Generator().manual_seed(shots)
        self.classes = torch.rand(EPISODES, len(self.by_class), generator=self.rng).argsort()
        self.rows = torch.rand(EPISODES, self.by_class.shape[1] - 100, generator=self.rng).argsort()
        self.shots, self.used = shots, 0
        given = torch.arange(WAYS).repeat_interleave(shots).expand(EPISODES, -1)
        is_wrong = torch.rand(given.shape, generator=self.rng) < noise
        shift = torch.randint(1, WAYS, given.shape, generator=self.rng)
        self.is_right = ~is_wrong
        support = self.of((given + is_wrong * shift) % WAYS)
        self.task = Task(support, one_hot(given).float(), self.of(TARGET))
        means = normalize(self.by_class[:, -100:].mean(1), dim=-1)
        self.names = means[self.classes]

    def of(self, ways):
        """New images of those ways. Ways from `WAYS` on are strangers."""
        ways = ways.expand(EPISODES, -1)
        rows = self.rows[:, self.used : self.used + ways.shape[1]]
        self.used += ways.shape[1]
        return self.by_class[self.classes.gather(1, ways), rows]

    def with_noise(self, views, place, width):
        """The task cut into `views`, with a view of noise put in at `place`."""

        def joined(points):
            blocks = list(points.split(views, -1))
            blocks.insert(place, 50 * torch.randn(*points.shape[:2], width, generator=self.rng))
            return torch.cat(blocks, -1)

        support, query = joined(self.task.support), joined(self.task.query)
        views = *views[:place], width, *views[place:]
        return replace(self.task, support=support, query=query, views=views)


@pytest.fixture(params=[(1, 0), (3, 0.2), (10, 0)], ids=str)
def draws(request):
    return Draws(*request.param)


def accuracy(logits, target=TARGET):
    return 100 * (logits.argmax(-1) == target)[:, target < WAYS].float().mean().item()


def gain(task, plain, tester="sieve"):
    built = TESTERS[tester]()
    return accuracy(predict_with_evidence(built, task).logits) - accuracy(built(plain).logits)


@pytest.mark.parametrize("place", [0, 1], ids=["first", "last"])
@pytest.mark.parametrize("width", [8, 64, 300])
def test_a_view_of_pure_noise_costs_under_a_point(draws, width, place):
    # Five of Conv-4's features are no different from noise. Larger networks have a clear profile.
    profile = 0.5 * (torch.arange(draws.task.support.shape[-1]) % 2 * 2 - 1) * (place == 0)
    support, query = draws.task.support + profile, draws.task.query + profile
    draws.task = replace(draws.task, support=support, query=query)
    task = draws.with_noise([draws.task.support.shape[-1]], place, width)
    assert gain(task, draws.task) > -1


@pytest.mark.parametrize("place", [0, 1, 2])
def test_noise_among_a_networks_layers_leaves_their_shares_alone(place):
    draws = Draws(10, 0)
    support, labels = draws.task.support, draws.task.labels
    halves = [support.shape[-1] // 2] * 2
    task = draws.with_noise(halves, place, 100)
    shares = Blend.fit(task.support, labels, task.views).shares[:, torch.arange(3) != place]
    torch.testing.assert_close(shares, Blend.fit(support, labels, halves).shares, atol=0.01, rtol=0)


@pytest.mark.parametrize("kind", ["numbers", "another language", "two swapped", "all swapped"])
def test_names_that_say_nothing_or_mislead_cost_under_a_point(draws, kind):
    own, noise = draws.names[:, :WAYS], torch.randn(draws.names.shape, generator=draws.rng)
    names = {
        "numbers": own.mean(1, keepdim=True) + 0.01 * noise[:, :WAYS],
        "another language": noise[:, :WAYS],
        "two swapped": own[:, [1, 0, 2, 3, 4]],
        "all swapped": own.roll(1, 1),
    }[kind]
    assert gain(replace(draws.task, descriptions=names), draws.task) > -1


@pytest.mark.parametrize("kind", ["one class", "strangers", "copies"])
def test_an_awkward_pile_costs_under_a_point(draws, kind):
    ways = {
        "one class": torch.tensor([0] * 152 + [1, 2, 3, 4] * 2),
        "strangers": torch.cat([TARGET[::3], torch.arange(130) % 10 + WAYS]),
        "copies": TARGET[::2],
    }[kind]
    pile = members = draws.of(ways)
    if kind == "copies":
        pile = torch.cat([members, draws.task.support.repeat(1, 3, 1)], 1)
    informed = fit_with_evidence(Sieve(), replace(draws.task, unlabelled=pile))
    plain = Sieve().fit_head(draws.task).logits
    on_pile = accuracy(informed.unlabelled_logits[:, : len(ways)], ways)
    assert on_pile - accuracy(plain(members), ways) > -1
    assert accuracy(informed.logits(draws.task.query)) - accuracy(plain(draws.task.query)) > -1


def test_a_pile_of_nothing_but_strangers_costs_under_a_point():
    cells, ways = [Draws(1, 0), Draws(3, 0.2), Draws(5, 0), Draws(10, 0)], WAYS + TARGET % 2
    gains = [gain(replace(each.task, unlabelled=each.of(ways)), each.task) for each in cells]
    assert np.mean(gains) > -1


def test_a_pile_from_another_source_is_all_but_ignored():
    draws = Draws(5, 0)
    members = draws.of(TARGET)
    assert abs(gain(replace(draws.task, unlabelled=members.flip(-1)), draws.task)) < 0.5


@pytest.mark.parametrize("tester", ["sieve", "nnp", "rnnp", "ridge", "nearest_k", "linear"])
def test_every_tester_gains_from_each_kind(tester):
    draws = Draws(3, 0.2)
    task = draws.task
    assert gain(replace(task, descriptions=draws.names[:, :WAYS]), task, tester) > 4
    assert gain(replace(task, unlabelled=draws.of(TARGET.repeat(2))), task, tester) > 0
    first_half = replace(task, support=task.support[..., :24], query=task.query[..., :24])
    assert gain(replace(task, views=(24, task.support.shape[-1] - 24)), first_half, tester) > 2


def test_a_pile_does_not_hurt_where_cosines_cannot_tell_the_classes_apart():
    rng = torch.Generator().manual_seed(0)
    support, query, pile = (torch.randn(10, len(TARGET), 64, generator=rng) for _ in range(3))
    for points in support, query, pile:
        points[..., 0] += 5 * TARGET
    task = Task(support[:, ::5], one_hot(TARGET[::5]).float().expand(10, -1, -1), query)
    assert gain(replace(task, unlabelled=pile), task) > -1


@pytest.mark.parametrize("tester", ["sieve", "sieve_transductive"])
def test_a_pile_leaves_the_chances_honest(draws, tester, request):
    if (draws.shots, tester) == (1, "sieve_transductive"):
        request.applymarker(falls_short("it is 7 points too unsure"))
    task = replace(draws.task, unlabelled=draws.of(TARGET))
    logits = predict_with_evidence(TESTERS[tester](), task).logits
    assert 100 * logits.softmax(-1).amax(-1).mean() == pytest.approx(accuracy(logits), abs=6)


def test_names_help_to_find_wrong_labels():
    draws = Draws(3, 0.3)
    named = replace(draws.task, descriptions=draws.names[:, :WAYS])
    before, after = (
        (predict_with_evidence(Sieve(), task).support_quality - 1.0 * draws.is_right)
        .square()
        .mean()
        for task in (draws.task, named)
    )
    assert after < 0.9 * before


def test_transductive_sieve_beats_sieve_on_uneven_queries():
    draws, ways = (
        Draws(5, 0.2),
        torch.arange(WAYS).repeat_interleave(torch.tensor([30, 2, 8, 22, 13])),
    )
    task = replace(draws.task, query=draws.of(ways))
    ours, plain = (TESTERS[name]()(task).logits for name in ("sieve_transductive", "sieve"))
    assert accuracy(ours, ways) > accuracy(plain, ways) + 1


@pytest.mark.parametrize("tester", ["sieve", "nnp"])
def test_padding_and_the_other_episodes_change_nothing(tester):
    draws = Draws(3, 0.2)
    support, labels, query = (
        x[:3].double() for x in (draws.task.support, draws.task.labels, draws.task.query)
    )
    names, views = draws.names[:3, :WAYS, -24:].double(), (20, 20, support.shape[-1] - 64, 24)
    views = tuple(width for width in views if width)
    alone = Task(
        support[:1],
        labels[:1],
        query[:1],
        views=views,
        descriptions=names[:1],
        unlabelled=query[:1, ::2],
    )
    padded = pad(support, (0, 0, 2, 1), value=7), pad(labels, (0, 0, 2, 1))
    batch = Task(*padded, query, views=views, descriptions=names, unlabelled=query[:, ::2])
    expected, actual = (
        predict_with_evidence(TESTERS[tester]().double(), t) for t in (alone, batch)
    )
    torch.testing.assert_close(actual.logits[:1], expected.logits)
    torch.testing.assert_close(actual.support_logits[:1, 2:-1], expected.support_logits)


def test_a_view_damps_each_direction_by_its_share_of_the_variance():
    points = torch.randn(1, 30, 6, generator=torch.Generator().manual_seed(0)).double().cumsum(-1)
    view = View.fit(points, torch.ones_like(points[..., :1]), torch.ones(1, 1, 1))
    standardised = ((points - view.mean) * view.scale)[0]
    standardised /= standardised.square().sum(1).mean().sqrt()
    shares, axes = torch.linalg.eigh(standardised.T @ standardised / 30)
    expected = standardised @ axes * (1 - shares / (shares + KNEE)) @ axes.T
    torch.testing.assert_close(view(points)[0], expected / expected.square().sum(1).mean().sqrt())

"""RNNP and its variants against a naive float64 loop over the paper's equations."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from rnnp.episode import Pixels, Task, identity
from rnnp.nets.adapter import SetAttention
from rnnp.testers import NNP, RNNP, TESTERS, mixture
from rnnp.testers.hybrids import AcrossClasses, Gaussian, Hybrids
from rnnp.testers.image_hybrids import CutMix, Mixup
from rnnp.testers.rnnp import feat, spaces
from rnnp.testers.rnnp import tester as rnnp
from support import random_task

pytestmark = pytest.mark.usefixtures("no_gradients")


def feat_adapter(dim):
    torch.manual_seed(0)
    adapter = SetAttention(dim).double().eval()
    torch.nn.init.xavier_normal_(adapter.output.weight)
    for vector in adapter.output.bias, adapter.norm.weight, adapter.norm.bias:
        torch.nn.init.normal_(vector)
    return adapter


def naive_rnnp(support, given, queries, adapt, tester, hard=False):
    """One episode: the logits of the queries, and those of the supports."""
    ways = range(given.max() + 1)
    means = [support[given == way].mean(0) for way in ways]
    temperature = tester.temperature
    if temperature == "auto":
        distances = [((z - means[way]) ** 2).sum() for z, way in zip(support, given, strict=True)]
        temperature = rnnp.AUTO_TEMPERATURE * np.mean(distances)

    unlabelled = list(support)
    for i, z in enumerate(support):
        following = [j % len(support) for j in range(i + 1, i + len(support))]
        for j in [j for j in following if given[j] == given[i]][: tester.beta]:
            unlabelled.append(tester.alpha * z + (1 - tester.alpha) * support[j])

    def adapted(centres):
        return adapt(torch.tensor(np.array(centres))).numpy()

    def logits(point, centres):
        return np.array([-((point - centre) ** 2).sum() / temperature for centre in centres])

    def refine(points):
        centres = adapted(means)
        for _ in range(tester.iterations):
            scores = np.array([logits(point, centres) for point in points])
            weights = np.exp(scores - scores.max(1, keepdims=True))
            weights = weights == 1 if hard else weights / weights.sum(1, keepdims=True)
            centres = adapted([np.average(points, 0, weights[:, way]) for way in ways])
        return centres

    answers = [logits(q, refine(unlabelled + [q] * tester.include_query)) for q in queries]
    without_query = refine(unlabelled)
    return np.array(answers), np.array([logits(z, without_query) for z in support])


def assert_matches_the_loop(tester, task, hard=False):
    prediction = tester(task)
    for episode in range(len(task.support)):
        arrays = task.support[episode], task.labels[episode].argmax(-1), task.query[episode]
        queries, supports = naive_rnnp(*(a.numpy() for a in arrays), task.adapt, tester, hard)
        np.testing.assert_allclose(prediction.logits[episode], queries, rtol=1e-8)
        np.testing.assert_allclose(prediction.support_logits[episode], supports, 1e-8, 1e-8)


@pytest.mark.parametrize("with_feat", [False, True])
@pytest.mark.parametrize("dim", [6, 32], ids=["explicit centres", "inner products"])
@pytest.mark.parametrize("sizes", [(5, 5, 5), (1, 3, 6, 2)])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"alpha": 0.6, "beta": 2, "iterations": 1},
        {"temperature": 7.0, "include_query": False},
        {"beta": 0, "iterations": 0},
    ],
)
def test_equals_the_naive_loop(settings, sizes, dim, with_feat):
    task = random_task(sizes, dim=dim, adapt=feat_adapter(dim) if with_feat else identity)
    assert_matches_the_loop(RNNP(**settings), task)


@pytest.mark.parametrize("with_feat", [False, True])
def test_among_many_classes_a_query_moves_only_the_near_centres_as_in_the_naive_loop(
    monkeypatch, with_feat
):
    monkeypatch.setattr(rnnp, "MOST_MOVED", 3)
    task = random_task(
        (3, 1, 4, 2, 3, 2, 2), queries=6, adapt=feat_adapter(32) if with_feat else identity
    )
    joined, apart = (RNNP(temperature=30.0, include_query=joins) for joins in (True, False))
    head = joined.fit_head(task)
    logits = head.logits(task.query)
    torch.testing.assert_close(joined(task).logits, logits)
    for episode, (support, queries) in enumerate(zip(task.support, task.query, strict=True)):
        support, given = support.numpy(), task.labels[episode].argmax(-1).numpy()
        means = np.array([support[given == way].mean(0) for way in range(7)])
        expected, of_supports = naive_rnnp(support, given, queries.numpy(), task.adapt, apart)
        for query, row in zip(queries.numpy(), expected, strict=True):
            ways = np.sort(np.square(means - means[row.argmax()]).sum(1).argsort()[:3])
            near = np.isin(given, ways)
            part = support[near], ways.searchsorted(given[near]), [query], task.adapt
            row[ways] += naive_rnnp(*part, joined)[0][0] - naive_rnnp(*part, apart)[0][0]
        np.testing.assert_allclose(logits[episode], expected, rtol=1e-8)
        np.testing.assert_allclose(head.support_logits[episode], of_supports, 1e-8, 1e-8)


def test_padding_the_queries_for_speed_changes_nothing():
    assert_matches_the_loop(RNNP(), random_task((2, 3), episodes=1, queries=spaces.LANES + 3))


def test_hard_k_means_equals_the_naive_loop():
    assert_matches_the_loop(TESTERS["rnnp_hard"](), random_task(), hard=True)


@pytest.mark.parametrize("with_feat", [False, True])
def test_a_gpus_dense_mixing_and_queries_in_turns_give_the_same_answer(monkeypatch, with_feat):
    monkeypatch.setattr(mixture, "suits_sparse", lambda *_: False)
    monkeypatch.setattr(rnnp, "LARGEST_ARRAY", 1)
    adapt = feat_adapter(32) if with_feat else identity
    assert_matches_the_loop(RNNP(), random_task((4, 2, 5), adapt=adapt))


@pytest.mark.parametrize("cached", [1, 1000, 2000])
def test_episodes_that_go_a_few_at_a_time_get_the_same_answer(monkeypatch, cached):
    monkeypatch.setattr(mixture, "CACHED_ELEMENTS", cached)
    assert_matches_the_loop(RNNP(), random_task((2, 3, 4), episodes=5, queries=3))


@pytest.mark.parametrize("seed", range(5))
def test_a_sparse_matrix_multiplies_and_passes_gradients_as_a_dense_one_does(seed):
    """Some rows are empty, and some entries are listed twice."""
    torch.manual_seed(seed)
    rows, columns, values = torch.randint(6, (3, 9)), torch.randint(4, (3, 9)), torch.rand(3, 9)
    where = torch.arange(3).unsqueeze(1), rows, columns
    matrix = torch.zeros(3, 6, 4).index_put_(where, values, accumulate=True)
    factor, answers = torch.rand(3, 4, 2, 5, requires_grad=True), []
    for kind in mixture.Sparse(rows, columns, values, 6, 4), mixture.Dense(matrix):
        with torch.enable_grad():
            product = torch.cat([f(x) for f, x in zip(kind.split(2), factor.split(2), strict=True)])
            answers.append((product, *torch.autograd.grad(product.square().sum(), factor)))
    torch.testing.assert_close(*answers)


def test_it_can_be_differentiated_twice_as_meta_learning_needs():
    task = random_task((3, 2), episodes=1, queries=2, dim=6)

    def logits(support, query):
        return RNNP()(replace(task, support=support, query=query)).logits

    with torch.enable_grad():
        features = task.support.requires_grad_(), task.query.requires_grad_()
        assert torch.autograd.gradgradcheck(logits, features, fast_mode=True)


@pytest.mark.parametrize("name", [name for name in TESTERS if name.startswith("rnnp")])
def test_feat_on_inner_products_equals_any_adapter_on_explicit_centres(name):
    """With an empty class, padding, padded columns, and in the head that the estimator keeps."""
    adapter, tester = feat_adapter(192), TESTERS[name]()
    task = random_task((5, 2, 3, 1), queries=spaces.LANES, dim=192, adapt=adapter)
    task = with_flat_pixels(replace(task, labels=task.labels * torch.tensor([1, 1, 1, 0])), size=8)
    explicit = replace(task, adapt=lambda centres: adapter(centres))
    kinds = [tester._prepare(each)[-1].func for each in (task, explicit)]
    assert kinds == [feat.AdaptedProducts, spaces.ExplicitCentres]
    expected, head = tester(explicit), tester.fit_head(task)
    torch.testing.assert_close(vars(tester(task)), vars(expected))
    torch.testing.assert_close(head.logits(task.query), expected.logits)
    torch.testing.assert_close(head.support_logits, expected.support_logits)
    torch.testing.assert_close(tester.trajectory(task), tester.trajectory(explicit))


def test_a_changed_or_training_adapter_is_called_itself():
    class Doubled(SetAttention):
        def forward(self, members):
            return 2 * members

    assert_matches_the_loop(RNNP(), random_task(adapt=Doubled(32).double().eval()))
    task = random_task(adapt=feat_adapter(32).train())
    assert not torch.equal(RNNP()(task).logits, RNNP()(task).logits)


def test_known_projections_serve_only_the_tensors_that_they_were_made_from():
    task, projector = random_task(), feat.Projector(feat_adapter(32))
    known = projector.project(task.query)
    projector = projector.knowing((task.query, known))
    assert projector.project(task.query) is known
    assert_matches_the_loop(RNNP(), replace(task, query=task.query + 1, adapt=projector))


class Reads(TorchDispatchMode):
    """Counts the operations that would make the host wait for a GPU."""

    NAMES = ("_local_scalar_dense", "nonzero", "masked_select", "equal", "lift_fresh")
    count = 0

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        self.count += operation.__name__.split(".")[0] in self.NAMES
        return operation(*arguments, **(options or {}))


@pytest.mark.parametrize("dim", [6, 32])
@pytest.mark.parametrize("with_feat", [False, True])
@pytest.mark.parametrize("name", ["rnnp", "rnnp_official", "rnnp_hard", "rnnp_across", "nnp"])
def test_only_the_largest_class_size_is_read_back(name, with_feat, dim):
    task = random_task(dim=dim, adapt=feat_adapter(dim) if with_feat else identity)
    tester = TESTERS[name]()
    head = tester.fit_head(task)
    with Reads() as in_all:
        tester(task)
    with Reads() as for_queries:
        head.logits(task.query)
    assert (in_all.count, for_queries.count) == (getattr(tester, "beta", 0) is None, 0)


@pytest.mark.parametrize("scale", [1e-3, 1, 1e3])
def test_feat_in_float32_is_as_accurate_as_rounding_allows(scale):
    task = random_task(dim=64, adapt=feat_adapter(64))
    task = replace(task, support=scale * (task.support + 3), query=scale * (task.query + 3))
    expected = RNNP(temperature=64 * max(1, scale**2))(task).logits
    single = Task(task.support.float(), task.labels.float(), task.query.float(), task.adapt.float())
    logits = RNNP(temperature=64 * max(1, scale**2))(single).logits
    np.testing.assert_allclose(logits, expected, rtol=1e-5)


def test_float32_stays_accurate_far_from_the_origin():
    task = random_task()
    far = replace(
        task,
        support=(task.support + 1000).float(),
        labels=task.labels.float(),
        query=(task.query + 1000).float(),
    )
    np.testing.assert_allclose(RNNP()(far).logits, RNNP()(task).logits, rtol=2e-3)


@pytest.mark.parametrize("sizes", [(5, 5, 5), (1, 1, 1)])
@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_automatic_temperature_is_free_of_scale(scale, sizes):
    task = random_task(sizes)
    scaled = replace(task, support=task.support * scale, query=task.query * scale)
    torch.testing.assert_close(RNNP()(scaled).logits, RNNP()(task).logits)


def test_an_emptied_cluster_keeps_its_mean():
    task = random_task((2, 2, 2), episodes=1, dim=1)
    support = torch.tensor([[[-10.0], [-10], [-9], [9], [10], [10]]]).double()
    labels = torch.eye(3).double().repeat_interleave(2, 0)[None]
    steps = TESTERS["rnnp_hard"](beta=0).trajectory(replace(task, support=support, labels=labels))
    assert steps[0, -1, :, 0].tolist() == pytest.approx([-29 / 3, 0, 29 / 3])


@pytest.mark.parametrize("with_feat", [False, True])
def test_labelled_hybrids_equal_nnp(with_feat):
    task = random_task((3, 5, 2), adapt=feat_adapter(32) if with_feat else identity)
    labelled = TESTERS["rnnp_labelled"](temperature=1)
    torch.testing.assert_close(labelled(task).logits, NNP()(task).logits)


@pytest.mark.parametrize(("part", "within"), [(Hybrids(), True), (AcrossClasses(), False)])
@pytest.mark.parametrize("beta", [None, 2])
def test_each_support_gets_distinct_partners_from_the_right_classes(part, within, beta):
    task = random_task((1, 4, 6, 3), episodes=1)
    given = task.labels[0].argmax(-1)
    first, second, valid = (side[0] for side in part.pairs(task, beta))
    for support, label in enumerate(given):
        partners = second[valid & (first == support)].tolist()
        classmates = int((given == label).sum()) - 1
        assert len(set(partners) - {support}) == len(partners) == min(classmates, beta or 99)
        assert all((given[partner] == label) == within for partner in partners)


def test_gaussian_points_have_the_supports_mean_and_the_scaled_deviation():
    task = random_task((30, 30), episodes=1, dim=4)
    points = Gaussian(scale=2)(task, 0.8, None).basis[0, 60:]
    torch.testing.assert_close(points.mean(0), task.support[0].mean(0), atol=0.3, rtol=0)
    torch.testing.assert_close(points.std(0), 2 * task.support[0].std(0), atol=0, rtol=0.1)


def with_flat_pixels(task, size):
    """The task, with images whose features are their own pixels."""
    images = (part.unflatten(-1, (3, size, size)).float() for part in (task.support, task.query))
    return replace(task, pixels=Pixels(*images, torch.nn.Flatten()))


def test_mixup_through_a_linear_backbone_equals_hybrids():
    task = with_flat_pixels(random_task(dim=48), size=4)
    mixed = RNNP(hybrids=Mixup())(task).logits
    torch.testing.assert_close(mixed, RNNP()(task).logits, rtol=1e-4, atol=0)


def test_cutmix_pastes_a_square_of_the_partner():
    task = with_flat_pixels(random_task((2, 2), episodes=1, dim=192), size=8)
    pairs = CutMix().pairs(task, None)
    images = task.pixels.support[0]
    for mixed, first, second in zip(
        CutMix().features(task, pairs, alpha=0.75)[0], pairs.first[0], pairs.second[0], strict=True
    ):
        mixed = mixed.view(3, 8, 8).float()
        pasted = (mixed == images[second]).all(0)
        assert pasted.sum() == 16
        assert pasted.any(0).sum() == pasted.any(1).sum() == 4
        assert (mixed == images[first]).all(0).sum() == 48

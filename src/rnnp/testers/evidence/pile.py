"""A small trained network that learns from unlabelled points, whose classes may be uneven.

The supports and the pile are the *landmarks*. In each round, every point is scored by the *other*
landmarks' chances: through a kernel ridge, the class means, and its neighbours' votes. The network
decides how much each score counts beside the tester's own answer, and how much each landmark
counts in the next round. A query is scored as the last round scores a landmark.
"""

from enum import IntEnum
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot, relu

from rnnp.nets.frame import directions
from rnnp.nets.kernel_ridge import KernelRidge
from rnnp.nets.prototypes import squared_norms, weighted_means
from rnnp.pretrained import BUNDLED
from rnnp.testers.learned import PREFIX, read_weights
from rnnp.testers.sieve.inputs import LEAST_CONTRAST, NEAR_ZERO, log_count

LEAST_LOG_CHANCE = -12  # The network reads a lower one as this.
PENALTY_RANGE = 3.5  # A landmark's penalty in the ridge lies within e to this power of 1.
SAME_POINT = 1e-3  # How far another device or precision may move a point, as a squared distance.


class Kind(IntEnum):
    """What a point is. A query need not have the pile's mix of classes."""

    QUERY, UNLABELLED, LABELLED, CHECKED = range(4)


class Scores(NamedTuple):
    """What is known of a point and a class. Each is [episodes, points, ways]."""

    tester: Tensor  # The logarithm of the tester's own chance.
    ridge: Tensor
    nearness: Tensor  # To the class's mean.
    near_votes: Tensor  # The logarithm of the class's share among the very nearest landmarks.
    far_votes: Tensor  # The same among more of them.
    share: Tensor  # The logarithm of the class's share of the pile, times the number of classes.
    weight: Tensor  # The same for its share of all the landmarks' targets.


SCORES = len(Scores._fields)


class Landmarks(NamedTuple):
    centre: Tensor  # [episodes, 1, dim]: the mean of the pile's directions.
    points: Tensor  # [episodes, landmarks, dim]: their directions from that centre.
    is_support: Tensor  # [episodes, landmarks, 1]
    in_pile: Tensor  # [episodes, landmarks, 1]. Padding is neither.
    contrast: Tensor  # [episodes, 1, 1]: the root mean square of the cosines between them.
    # [episodes, 1, 1]: from 0 to 1. A pile counts for little beside very many more supports.
    reach: Tensor


class Lesson(NamedTuple):
    """What one round has learned from the landmarks."""

    targets: Tensor  # [episodes, landmarks, ways]: their chances, as far as each one counts.
    dual: Tensor  # [episodes, landmarks, ways]: of the ridge.
    lengths: Tensor  # [episodes, 1, ways]: the squared length of each class's sum of landmarks.
    episode: Tensor  # [episodes, 1, width]
    gains: Tensor  # [episodes, SCORES + 1, 1, ways]: a class's factors on the scores, and a bias.


class Seen(NamedTuple):
    """Some points, as the landmarks see them. A landmark doesn't see itself."""

    log_chances: Tensor  # [episodes, points, ways]: the tester's.
    cosines: Tensor  # [episodes, points, landmarks]
    neighbours: Tensor  # [episodes, 2, points, landmarks]: the weights of both kinds of vote.
    traits: Tensor  # [episodes, points, TRAITS]: its kind, and how near its neighbours are.


TRAITS = len(Kind) + 2


class LearnedPile(NamedTuple):
    """All that a query needs of a pile. Nothing in it grows with the landmarks' square."""

    landmarks: Landmarks
    lesson: Lesson
    before: Tensor  # [episodes, landmarks, ways]: the tester's chances.
    after: Tensor  # [episodes, landmarks, ways]: the last round's logits.

    def recalled(self, cosines: Tensor, log_chances: Tensor, logits: Tensor) -> Tensor:
        """Give a point that is a row of the pile that row's logits, which it took no part in.

        The network sees only a point's direction and the tester's chances, so both must agree.
        """
        cosine, row = (cosines * self.landmarks.in_pile.mT).max(-1, keepdim=True)
        before, after = (
            each.gather(1, row.expand_as(logits)) for each in (self.before, self.after)
        )
        change = squared_norms(log_chances.exp() - before).unsqueeze(-1)
        return torch.where(1 - cosine + change <= SAME_POINT, after, logits)


class PileNetwork(nn.Module):
    def __init__(self, rounds: int, width: int) -> None:
        super().__init__()
        self.log_curvature = nn.Parameter(torch.tensor(-1.0))  # It shapes the ridge's kernel.
        # These decide how fast the near and the far votes fall off with distance.
        self.log_closeness = nn.Parameter(torch.tensor([1.5, 0.5]).view(2, 1, 1))
        self.first_voice = nn.Linear(TRAITS + 2, 2)
        self.rounds = nn.ModuleList(PileRound(width) for _ in range(rounds))

    def forward(
        self, points: Tensor, logits: Tensor, kinds: Tensor, mass: Tensor, only_members: bool
    ) -> tuple[LearnedPile, list[Tensor]]:
        """Learn from the landmarks, and return their logits after each round.

        Args:
            points: [episodes, landmarks, dim].
            logits: [episodes, landmarks, ways]: the tester's, which for a support weigh its label.
            kinds: [episodes, landmarks]: each one's `Kind`.
            mass: [episodes, landmarks, 1]: its chance of being of any class, or 0 for padding.
            only_members: Whether the pile is known to hold no strangers.
        """
        in_pile = (kinds == Kind.UNLABELLED).unsqueeze(-1).to(mass)
        is_support, points = (mass > 0).to(mass) - in_pile, directions(points)
        centre = weighted_means(points, in_pile)
        points = directions(points - centre) * (is_support + in_pile)
        cosines = points @ points.mT
        is_self = torch.eye(cosines.shape[1], dtype=torch.bool, device=cosines.device)
        labelled, size = (each.sum(1, keepdim=True) for each in (is_support, in_pile))
        squares = squared_norms(cosines.masked_fill(is_self, 0)).sum(-1)[:, None, None]
        contrast = (squares.sqrt() / (labelled + size)).clamp_min(LEAST_CONTRAST)
        reach = size / (size + labelled.sqrt())
        landmarks = Landmarks(centre, points, is_support, in_pile, contrast, reach)
        seen = self._seen(landmarks, cosines, logits, kinds, is_self)

        ways = torch.full_like(size, logits.shape[-1])
        shift = squared_norms(weighted_means(points, is_support)).unsqueeze(-1) + NEAR_ZERO**2
        sizes = *map(log_count, (size.sqrt(), labelled / ways, ways)), contrast.log(), shift.log()
        setting = torch.cat([*sizes, torch.full_like(size, only_members)], -1)
        kernel, chances, of_rounds = self._kernel(cosines), logits.softmax(-1), []
        is_checked = (kinds == Kind.CHECKED).unsqueeze(-1)
        masses = _log_shares(chances * mass)
        cues = chances.amax(-1, keepdim=True), (chances * masses).sum(-1, keepdim=True)
        voice = self.first_voice(torch.cat([seen.traits, *cues], -1))
        for step in self.rounds:
            lesson, logits, voice = step(landmarks, seen, kernel, chances * mass, voice, setting)
            chances = torch.where(is_checked, chances, logits.softmax(-1))
            of_rounds.append(logits)
        return LearnedPile(landmarks, lesson, seen.log_chances.exp(), logits), of_rounds

    def answer(self, pile: LearnedPile, points: Tensor, logits: Tensor, kind: Kind) -> Tensor:
        """Revise the tester's `logits` for `points`, each on its own."""
        landmarks, lesson = pile.landmarks, pile.lesson
        cosines = directions(directions(points) - landmarks.centre) @ landmarks.points.mT
        kinds = torch.full(logits.shape[:2], int(kind), device=logits.device)
        seen = self._seen(landmarks, cosines, logits, kinds, None)
        means = _nearness(cosines @ lesson.targets, lesson.lengths, lesson.targets.sum(1, True))
        ridge = self._kernel(cosines) @ lesson.dual
        last: PileRound = self.rounds[-1]  # type: ignore[assignment]
        scores = last.scores(landmarks, seen, lesson.targets, ridge, means)
        revised, _ = last.weigh(landmarks, seen, lesson, scores, last.describe(seen, scores))
        return pile.recalled(cosines, seen.log_chances, revised)

    def _seen(
        self,
        landmarks: Landmarks,
        cosines: Tensor,
        logits: Tensor,
        kinds: Tensor,
        is_self: Tensor | None,
    ) -> Seen:
        is_absent = (landmarks.is_support + landmarks.in_pile).mT == 0
        is_absent = is_absent if is_self is None else is_absent | is_self
        likeness = cosines.masked_fill(is_absent, -1) / landmarks.contrast
        closeness = self.log_closeness.exp() * (likeness - likeness.amax(-1, True)).unsqueeze(1)
        # The floor keeps the weights from becoming subnormal numbers, which are slow.
        weights = closeness.clamp_min(2 * LEAST_LOG_CHANCE).exp() * ~is_absent.unsqueeze(1)
        nearest = [
            (likeness.clamp_min(0) * kind.mT).amax(-1, keepdim=True).log1p()
            for kind in (landmarks.is_support, landmarks.in_pile)
        ]
        traits = torch.cat([one_hot(kinds, len(Kind)).to(cosines), *nearest], -1)
        return Seen(logits.log_softmax(-1), cosines, weights / weights.sum(-1, True), traits)

    def _kernel(self, cosines: Tensor) -> Tensor:
        return (self.log_curvature.exp() * (cosines - 1) - self.log_curvature).exp()


class PileRound(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.log_floor = nn.Parameter(torch.full((2, 1, 1), -1.0))  # It is added to the votes.
        self.of_point = nn.Linear(3 * SCORES + TRAITS, width)
        self.of_episode = nn.Linear(2 * width + 6, width)
        self.of_class = nn.Linear(3 * width + 2, width)
        self.class_gains = nn.Linear(width, SCORES + 1)
        self.in_context = nn.Linear(width, width)
        self.point_gains = nn.Linear(width, SCORES + 2)
        for weights in *self.class_gains.parameters(), *self.point_gains.parameters():
            nn.init.zeros_(weights)

    def forward(
        self,
        landmarks: Landmarks,
        seen: Seen,
        kernel: Tensor,
        chances: Tensor,
        voice: Tensor,
        setting: Tensor,
    ) -> tuple[Lesson, Tensor, Tensor]:
        """Return the lesson, the landmarks' new logits, and their voices in the next round.

        A `voice` has two numbers: how much its landmark counts as a target, and in the ridge.
        """
        present = landmarks.is_support + landmarks.in_pile
        targets = 2 * voice[..., :1].sigmoid() * chances
        penalty = (PENALTY_RANGE * (voice[..., 1:] / PENALTY_RANGE).tanh()).exp()
        # `KernelRidge.fit` works in place, which leaves no gradient for the penalties.
        matrix = kernel * present * present.mT + torch.diag_embed(penalty[..., 0])
        ridge = KernelRidge(torch.linalg.inv_ex(matrix).inverse)
        centred = targets - targets.mean(-1, keepdim=True)
        dual = ridge.dual(centred)

        dots = seen.cosines @ targets
        lengths = (targets * dots).sum(1, keepdim=True)
        # Each landmark is taken out of the sums that it is compared with.
        own = seen.cosines.diagonal(dim1=1, dim2=2).unsqueeze(-1) * targets
        without = lengths - targets * (2 * dots - own)
        means = _nearness(dots - own, without, targets.sum(1, keepdim=True) - targets)
        scores = self.scores(landmarks, seen, targets, centred - dual / ridge.precision, means)

        state, kinds = self.describe(seen, scores), (landmarks.is_support, landmarks.in_pile)
        pooled = [weighted_means(state, kind) for kind in kinds]
        episode = relu(self.of_episode(torch.cat([*pooled, setting], -1)))
        members = [chances * kind for kind in kinds]
        of_class = [each.mT @ state / (each.sum(1).unsqueeze(-1) + 1) for each in members]
        of_class += [episode.expand_as(of_class[0]), scores[:, -2:, 0].mT]
        gains = self.class_gains(relu(self.of_class(torch.cat(of_class, -1)))).mT.unsqueeze(2)
        lesson = Lesson(targets, dual, lengths, episode, gains)
        return lesson, *self.weigh(landmarks, seen, lesson, scores, state)

    def scores(
        self, landmarks: Landmarks, seen: Seen, targets: Tensor, ridge: Tensor, means: Tensor
    ) -> Tensor:
        """Return the `Scores` as [episodes, SCORES, points, ways], each with a mean of zero."""
        votes = targets.shape[-1] * (seen.neighbours @ targets.unsqueeze(1)) + self.log_floor.exp()
        near_votes, far_votes = votes.log().unbind(1)
        parts = Scores(
            tester=seen.log_chances.clamp_min(LEAST_LOG_CHANCE) / 2,
            ridge=4 * ridge,
            nearness=means / landmarks.contrast,
            near_votes=near_votes,
            far_votes=far_votes,
            share=_log_shares(targets * landmarks.in_pile),
            weight=_log_shares(targets),
        )
        scores = torch.stack(torch.broadcast_tensors(*parts), 1)
        return scores - scores.mean(-1, keepdim=True)

    def describe(self, seen: Seen, scores: Tensor) -> Tensor:
        """Sum up each point's scores: for the tester's class, for the ridge's, and the best."""
        by_tester, by_ridge = seen.log_chances.exp(), (2 * scores[:, 1]).softmax(-1)
        summary = [(scores * chances.unsqueeze(1)).sum(-1) for chances in (by_tester, by_ridge)]
        inputs = torch.cat([*summary, scores.amax(-1), seen.traits.mT], 1).mT
        return relu(self.of_point(inputs))

    def weigh(
        self, landmarks: Landmarks, seen: Seen, lesson: Lesson, scores: Tensor, state: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the points' revised logits, and their voices."""
        own = self.point_gains(relu(self.in_context(state) + lesson.episode))
        gains = own[..., :SCORES].mT.unsqueeze(-1) + lesson.gains[:, :-1]
        revision = (gains * scores).sum(1) + lesson.gains[:, -1]
        return seen.log_chances + landmarks.reach * revision, own[..., SCORES:]


def _nearness(dots: Tensor, lengths: Tensor, sizes: Tensor) -> Tensor:
    """Return `x . mean - mean . mean / 2`, from the products and lengths of the classes' sums."""
    sizes = sizes.clamp_min(0) + 1
    return dots / sizes - lengths / sizes.square() / 2


def _log_shares(weights: Tensor) -> Tensor:
    """Return the logarithm of each class's total weight over the mean one, [episodes, 1, ways]."""
    totals = weights.sum(1, keepdim=True) + 1
    return (totals / totals.mean(-1, keepdim=True)).log()


@cache
def bundled_network(dtype: torch.dtype, device: torch.device) -> PileNetwork:
    checkpoint = read_weights(BUNDLED, "pile")
    shape = checkpoint.metadata["network"]
    with torch.random.fork_rng(devices=[]), torch.inference_mode(False):
        network = PileNetwork(shape["rounds"], shape["width"])
        checkpoint.load_into(network, PREFIX)
        return network.to(device, dtype).requires_grad_(False)

"""Sieve's network. docs/sieve.md explains the method.

A cell is one (support, class) pair. No weight belongs to a particular support, class or feature
dimension, so one network serves episodes of any shape.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, relu

from rnnp.episode import Task
from rnnp.testers.sieve.geometry import POINT_TRAITS, VIEWS, Geometry, measure

LARGEST_TRAINED = 50  # Ways and shots. Counts above this look like it to the network.
EPISODE_TRAITS = VIEWS + 3
CELL_TRAITS = 3 * VIEWS + 7
QUERY_SCORES = 3 * VIEWS


class Verdict(NamedTuple):
    logits: Tensor  # [episodes, queries, ways]
    # After each round, [episodes, supports, ways + 1] logits; the last class is "none of these".
    beliefs: list[Tensor]


class Labels(NamedTuple):
    """The given labels, with the counts and the means over them that every round needs."""

    given: Tensor  # [episodes, supports, ways]
    present: Tensor  # [episodes, supports, 1]
    sizes: Tensor  # [episodes, 1, ways]

    def class_mean(self, per_support: Tensor) -> Tensor:
        """[episodes, supports, ...] to [episodes, ways, ...], over each label's supports."""
        return (self.given / self.sizes.clamp_min(1)).mT @ per_support

    def episode_mean(self, per_support: Tensor) -> Tensor:
        return (self.present / self.present.sum(1, keepdim=True)).mT @ per_support


class SieveNetwork(nn.Module):
    def __init__(self, rounds: int, width: int) -> None:
        super().__init__()
        self.start = nn.Linear(POINT_TRAITS + EPISODE_TRAITS, width)
        self.rounds = nn.ModuleList(Round(width) for _ in range(rounds))
        self.answer = Answer(width)

    def forward(self, task: Task) -> Verdict:
        dtype = self.start.weight.dtype
        geometry = Geometry(*(part.to(dtype) for part in measure(task)))
        given = task.labels.to(dtype)
        labels = Labels(given, given.sum(-1, keepdim=True), given.sum(1, keepdim=True))
        episode = _episode_traits(geometry, labels).expand(-1, given.shape[1], -1)

        state = self.start(torch.cat([geometry.support_traits, episode], -1))
        belief, beliefs = given, []
        for step in self.rounds:
            logits, state = step(geometry, labels, belief, state)
            belief = logits.softmax(1)[:, :-1].mT * labels.present
            beliefs.append(logits.mT)
        return Verdict(self.answer(geometry, labels, belief, state), beliefs)


class Round(nn.Module):
    """Judge each support against every class as the *other* supports now define it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.cell = nn.Linear(CELL_TRAITS, width)
        self.from_state = nn.Linear(width, width, bias=False)
        self.gather = nn.Linear(3 * width, width)
        self.from_class = nn.Linear(width, 2 * width, bias=False)
        self.from_episode = nn.Linear(width, width, bias=False)
        self.from_neighbours = nn.Linear(width, width, bias=False)
        self.norm = nn.LayerNorm(width)
        self.gains = nn.Linear(width, CELL_TRAITS + width + 1)
        # Start as a plain leave-one-out vote: similarity to the class, plus a bonus for the label.
        nn.init.zeros_(self.gains.weight)
        nn.init.zeros_(self.gains.bias)
        with torch.no_grad():
            self.gains.bias[: VIEWS + 1] = torch.tensor([2.0, *[1.0] * VIEWS])

    def forward(
        self, geometry: Geometry, labels: Labels, belief: Tensor, state: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Logits, [episodes, ways + 1, supports], and each support's new state."""
        traits = _cell_traits(geometry, labels, belief)
        cells = self.cell(traits.flatten(0, 2)).unflatten(0, belief.shape)
        cells = cells.add_(self.from_state(state).unsqueeze(2)).relu_()

        # Each support hears of its given class, of its likeliest classes, and of its peers.
        likely = traits[..., 1 : VIEWS + 1].sum(-1).mT.softmax(1).mT
        heard = torch.stack([labels.given, likely], 2) @ cells
        own = relu(self.gather(torch.cat([heard.flatten(2), state], -1)))
        peers, rivals = self.from_class(labels.class_mean(own)).chunk(2, -1)
        context = (
            labels.given @ peers + likely @ rivals + self.from_episode(labels.episode_mean(own))
        )
        state = self.norm(state + own + context + self.from_neighbours(geometry.neighbours @ own))

        # The state decides how much each trait of a cell counts: this is where trust is set.
        on_traits, on_cells, outsider = self.gains(state).split(
            [CELL_TRAITS, cells.shape[-1], 1], -1
        )
        logits = (traits * on_traits.unsqueeze(2)).sum(-1)
        logits = logits + (on_cells.unsqueeze(2) @ cells.mT).squeeze(2)
        return torch.cat([logits.mT, outsider.mT], 1), state


class Answer(nn.Module):
    """Score each query, on its own, against prototypes that weigh the supports by trust."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weights = nn.Linear(width, 2)
        self.summary = nn.Sequential(nn.Linear(2 * width + 2 * VIEWS + 1, width), nn.ReLU())
        self.gains = nn.Linear(width, QUERY_SCORES + 1)
        self.from_query = nn.Linear(POINT_TRAITS + QUERY_SCORES + 1, width)
        self.from_episode = nn.Linear(width, width, bias=False)
        self.confidence = nn.Linear(width, 2)
        nn.init.zeros_(self.gains.weight)
        nn.init.constant_(self.gains.bias, 0.3)

    def forward(self, geometry: Geometry, labels: Labels, belief: Tensor, state: Tensor) -> Tensor:
        by_belief, by_label = self.weights(state).sigmoid().split(1, -1)
        weights = belief * by_belief + labels.given * (0.2 * by_label + 1e-4)
        mass = weights.sum(1, keepdim=True).clamp_min(1e-6)
        weights = (weights / mass).unsqueeze(1)

        coherence = (weights * (geometry.between @ weights)).sum(2)
        length = (coherence + (weights.square() * geometry.own).sum(2)).clamp_min(0)
        dots = weights.mT @ geometry.query.mT  # [episodes, views, ways, queries]
        each = length.unsqueeze(-1)
        scores = torch.cat([dots, dots - each / 2, dots * (each + 0.1).rsqrt()], 1)

        states = weights[:, 0].mT @ state
        episode = labels.episode_mean(state)
        shape = torch.cat([coherence, length.log1p(), _log_count(mass)], 1).mT
        gains = self.gains(
            self.summary(torch.cat([states, episode.expand_as(states), shape], -1))
        ).mT.unsqueeze(-1)
        logits = (scores * gains[:, :-1]).sum(1) + gains[:, -1]

        # A class's wrong labels may have taken it over, and then even a clear query is misnamed.
        # A floor under every class's chance allows for that, without blunting the clear cases.
        lead = logits.log_softmax(1).amax(1, keepdim=True)
        query = torch.cat([geometry.query_traits, scores.amax(2).mT, lead.mT], -1)
        hidden = relu(self.from_query(query) + self.from_episode(episode))
        sharpness, floor = self.confidence(hidden).mT.split(1, 1)
        sharpened = (logits * (0.2 + 3 * sharpness.sigmoid())).log_softmax(1)
        return sharpened.logaddexp(logsigmoid(floor - 2) - math.log(logits.shape[1])).mT


def _cell_traits(geometry: Geometry, labels: Labels, belief: Tensor) -> Tensor:
    """[episodes, supports, ways, CELL_TRAITS]. Class statistics leave the support itself out."""
    weights = belief.unsqueeze(1)
    mass = weights.sum(2, keepdim=True)
    others = (mass - weights).clamp_min(0)
    votes = geometry.between @ weights
    similarity = votes / (others + 0.5)
    ties = (weights * votes).sum(2, keepdim=True) - 2 * weights * votes
    coherence = ties / (others.square() + 1)
    lead = similarity - similarity.amax(-1, keepdim=True)

    # Where the supports of each label seem to belong: this shows which classes get confused.
    flows = labels.given.mT @ belief
    size = (labels.given * labels.sizes).sum(-1, keepdim=True).clamp_min(1)
    outflow = (labels.given @ flows - belief) / size
    inflow = (labels.given @ flows.mT - labels.given * belief) / labels.sizes.clamp_min(1)
    excess = (others[:, 0] + 1 - labels.sizes) / (labels.sizes + 1).sqrt()
    kept = flows.diagonal(dim1=1, dim2=2).unsqueeze(1) / labels.sizes.clamp_min(1)
    plain = [belief, _log_count(others[:, 0]), excess, outflow, inflow, kept.expand_as(belief)]
    per_view = torch.cat([similarity, coherence, lead], 1).unbind(1)
    return torch.stack([labels.given, *per_view, *plain]).movedim(0, -1)  # Quicker than dim=-1.


def _episode_traits(geometry: Geometry, labels: Labels) -> Tensor:
    """[episodes, 1, EPISODE_TRAITS]."""
    shots = labels.sizes.mean(-1, keepdim=True)
    ways = torch.full_like(shots, labels.sizes.shape[-1])
    unevenness = labels.sizes.std(-1, keepdim=True, correction=0) / shots
    contrast = geometry.contrast.clamp_min(0.03).log().unsqueeze(1) + 2
    return torch.cat([contrast, _log_count(ways), _log_count(shots), unevenness.clamp_max(1)], -1)


def _log_count(count: Tensor) -> Tensor:
    return count.clamp_max(LARGEST_TRAINED).log1p() - 1.5

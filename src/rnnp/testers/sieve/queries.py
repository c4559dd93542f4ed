"""Scoring each query, on its own, against the classes that the rounds arrived at.

`p_c` is class c's prototype: the mean of the supports, weighted by trust. `q` is a query.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, pad, relu

from rnnp.nets.prototypes import TINY
from rnnp.testers.sieve.anchors import RIDGES, VIEWS, Anchors, Compared
from rnnp.testers.sieve.inputs import (
    RIDGE_SCALE,
    Labels,
    by_name,
    channels,
    closeness,
    log_count,
    log_lengths,
    log_ratio,
)
from rnnp.testers.sieve.landmarks import Tall
from rnnp.testers.sieve.similarities import Similarities

# The most and the least that a support counts for its label, however it is doubted.
LABEL_WEIGHT, LEAST_WEIGHT = 0.2, 1e-4
SHARPNESS = 0.2, 3.2  # The range of the factor on a query's logits.
LEAST_TARGET = 0.5  # The factor on a belief as a ridge's target lies between this and 1 more.
SHORTEST = 0.1  # Added to p_c . p_c, which is near zero for a class at the supports' mean.
FLOOR_START = -2  # The logit of the floor under the chances, before any training.


class Classes(NamedTuple):
    """All that queries need of the supports. Nothing in it grows with their square."""

    anchors: Anchors
    prototypes: Tensor  # [episodes, views, ways, dim]: p_c, over the view's contrast.
    length: Tensor  # [episodes, views, 1, ways]: p_c . p_c
    duals: Tensor  # [episodes, ridges, anchors, ways]
    gains: Tensor  # [episodes, QUERY_SCORES + 1, 1, ways]: on each score, and a bias.
    episode: Tensor  # [episodes, 1, width]: the supports' mean state.


class ClassInputs(NamedTuple):
    """With the supports' states, these set a class's gains: [episodes, channels, 1, ways]."""

    coherence: Tensor  # Per view: p_c . p_c, without any support's product with itself.
    length: Tensor  # Per view: log(1 + p_c . p_c)
    members: Tensor  # log(1 + the supports' total weight)
    usual_vote: Tensor  # Per ridge: the members' mean held-out score for the class.
    margin: Tensor  # Per ridge: their mean held-out lead over the best other class.
    share: Tensor  # log(the supports' total weight / that of an average class)


class QueryScores(NamedTuple):
    """A logit is the sum of these, each times its gain. [episodes, channels, queries, ways]."""

    dot: Tensor  # Per view: q . p_c
    nearness: Tensor  # Per view: q . p_c - p_c . p_c / 2, which ranks as distance does.
    cosine: Tensor  # Per view: q . p_c / sqrt(p_c . p_c + SHORTEST)
    closeness: Tensor  # `closeness` to p_c.
    vote: Tensor  # Per ridge: its score, minus the mean over the classes.

    @classmethod
    def of(cls, query: Compared, classes: Classes) -> Self:
        def products(rows: Sequence[Tensor], columns: Tensor) -> Tensor:
            return torch.stack([*map(torch.matmul, rows, columns.unbind(1))], 1)

        dot = products(query.views, classes.prototypes.mT)
        nearness = dot - classes.length / 2
        own = query.lengths.from_mean.unsqueeze(1) / classes.anchors.contrast[:, :1]
        vote = RIDGE_SCALE * products(classes.anchors.kernels(query), classes.duals)
        return cls(
            dot=dot,
            nearness=nearness,
            cosine=dot * (classes.length + SHORTEST).rsqrt(),
            closeness=closeness(own - 2 * nearness[:, :1], classes.anchors),
            vote=vote - vote.mean(-1, keepdim=True),
        )


CLASS_INPUTS = channels(
    ClassInputs, coherence=VIEWS, length=VIEWS, usual_vote=RIDGES, margin=RIDGES
)
QUERY_SCORES = channels(QueryScores, dot=VIEWS, nearness=VIEWS, cosine=VIEWS, vote=RIDGES)


class QueryScorer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weights = nn.Linear(width, 4)
        self.summary = nn.Sequential(nn.Linear(2 * width + len(CLASS_INPUTS), width), nn.ReLU())
        self.gains = nn.Linear(width, len(QUERY_SCORES) + 1)
        self.relative_gains = nn.Linear(width, RIDGES)
        self.from_query = nn.Linear(len(QUERY_SCORES) + 3, width)
        self.from_episode = nn.Linear(width, width, bias=False)
        self.confidence = nn.Linear(width, 2)
        for weights in self.gains.weight, *self.relative_gains.parameters():
            nn.init.zeros_(weights)
        self.gains.bias.data = by_name([*QUERY_SCORES, "bias"], nearness=0.15, cosine=0.1, vote=0.4)

    def describe(
        self, similarities: Similarities, labels: Labels, belief: Tensor, state: Tensor
    ) -> Classes:
        """Sum up each class, trusting a support's belief and label as far as its state says."""
        by_belief, by_label, ridge_by_belief, ridge_by_label = (
            self.weights(state).sigmoid().split(1, -1)
        )
        cells, pairs, anchors = labels.cells, similarities.pairs, similarities.anchors
        weights = belief * by_belief + labels.given * (LABEL_WEIGHT * by_label + LEAST_WEIGHT)
        mass = cells.sums(weights.unsqueeze(1)).clamp_min(TINY)
        weights = weights / cells.pick(mass)[:, 0]
        targets = belief * (LEAST_TARGET + ridge_by_belief)
        targets = targets + labels.given * LABEL_WEIGHT * ridge_by_label

        def mean(values: Tensor) -> Tensor:
            return cells.sums(weights.unsqueeze(1) * values)

        coherence = mean(pairs.pull(cells, weights))
        length = (coherence + mean(weights.unsqueeze(1) * similarities.own)).clamp_min(0)
        vote = RIDGE_SCALE * pairs.held_out(cells, targets)
        inputs = ClassInputs(
            coherence=coherence,
            length=length.log1p(),
            members=log_count(mass),
            usual_vote=mean(vote),
            margin=mean(_lead_over_others(vote)),
            share=log_ratio(mass, mass.mean(-1, keepdim=True)),
        )
        states, episode = cells.totals(weights, state), labels.episode_mean(state)
        summary = [states, episode.expand_as(states), torch.cat(inputs, 1)[:, :, 0].mT]
        described = self.summary(torch.cat(summary, -1))
        # The votes shrink as the classes outnumber the dimensions, so they get a second gain, in
        # units of a member's usual vote. They come last among the scores, before the bias.
        usual_vote = inputs.usual_vote.mean(-1).mT.abs() + SHORTEST
        relative = pad(self.relative_gains(described) / usual_vote, (len(QUERY_SCORES) - RIDGES, 1))
        gains = (self.gains(described) + relative).mT.unsqueeze(2)
        views = similarities.views.unbind(1)
        prototypes = torch.stack([Tall(view).totals(cells, weights) for view in views], 1)
        duals = pairs.duals(cells, targets)
        return Classes(anchors, prototypes / anchors.contrast, length, duals, gains, episode)

    def forward(self, classes: Classes, query: Tensor) -> Tensor:
        """Score queries of [episodes, queries, dim] with logits of [episodes, queries, ways]."""
        compared = classes.anchors.compare(query)
        scores = torch.cat(QueryScores.of(compared, classes), 1)
        logits = ((scores * classes.gains[:, :-1]).sum(1) + classes.gains[:, -1]).mT

        # A class's wrong labels may have taken it over, and then even a clear query is misnamed.
        # A floor under every class's chance allows for that, without blunting the clear cases.
        top_chance = logits.log_softmax(1).amax(1, keepdim=True)
        seen = torch.cat([log_lengths(compared.lengths), scores.amax(-1).mT, top_chance.mT], -1)
        hidden = relu(self.from_query(seen) + self.from_episode(classes.episode))
        sharpness, floor = self.confidence(hidden).mT.split(1, 1)
        low, high = SHARPNESS
        sharpened = (logits * (low + (high - low) * sharpness.sigmoid())).log_softmax(1)
        floor = logsigmoid(floor + FLOOR_START) - math.log(logits.shape[1])
        return sharpened.logaddexp(floor).mT.to(query)


def _lead_over_others(scores: Tensor) -> Tensor:
    """Subtract the best of the other classes' scores from each class's, along the last axis."""
    best, where = scores.max(-1, keepdim=True)
    second = scores.scatter(-1, where, scores.amin(-1, keepdim=True)).amax(-1, keepdim=True)
    return scores - best.expand_as(scores).scatter(-1, where, second)

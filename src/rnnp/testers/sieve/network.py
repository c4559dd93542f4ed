"""Sieve's network: rounds that revise a belief about each support's class.

No weight belongs to a particular support, class or feature dimension, so one network serves
episodes of any shape.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import relu

from rnnp.episode import Task
from rnnp.nets.prototypes import TINY
from rnnp.testers.sieve.cells import Cells
from rnnp.testers.sieve.inputs import (
    CELL_INPUTS,
    SUPPORT_INPUTS,
    CellInputs,
    Labels,
    SupportInputs,
    by_name,
)
from rnnp.testers.sieve.queries import Classes, QueryScorer
from rnnp.testers.sieve.similarities import Similarities

MOST_ANCHORS = 1500


class Verdict(NamedTuple):
    cells: Cells
    # After each round, logits of [episodes, supports, cells + 2]. The last two are for all the
    # classes without a cell together, and for none of the classes.
    logits: list[Tensor]
    classes: Classes  # What `SieveNetwork.answer` scores queries against.


class SieveNetwork(nn.Module):
    def __init__(self, rounds: int, width: int) -> None:
        super().__init__()
        self.start = nn.Linear(len(SUPPORT_INPUTS), width)
        self.rounds = nn.ModuleList(Round(width) for _ in range(rounds))
        self.answer = QueryScorer(width)

    def forward(self, task: Task, most_anchors: int = MOST_ANCHORS) -> Verdict:
        """Judge the supports, and describe the classes. The task's queries are not read."""
        similarities = Similarities.of(task, self.start.weight.dtype, most_anchors)
        labels = Labels.of(task, similarities)
        state = self.start(SupportInputs.of(similarities, labels).joined())
        certain, doubtful = labels.given * labels.checked, labels.present - labels.checked
        belief, of_rounds = labels.given, []
        for step in self.rounds:
            logits, state = step(similarities, labels, belief, state)
            belief = certain + doubtful * logits.softmax(1)[:, :-2].mT
            of_rounds.append(logits.mT)
        classes = self.answer.describe(similarities, labels, belief, state)
        return Verdict(labels.cells, of_rounds, classes)


class Round(nn.Module):
    """Judge each support against every class as the *other* supports now define it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.voice = nn.Linear(width, 1)
        self.cell = nn.Linear(len(CELL_INPUTS), width)
        self.likely = nn.Parameter(by_name(CELL_INPUTS, similarity=0.5, vote=0.5))
        self.from_state = nn.Linear(width, width, bias=False)
        self.gather = nn.Linear(3 * width, width)
        self.from_class = nn.Linear(width, 2 * width, bias=False)
        self.from_episode = nn.Linear(width, width, bias=False)
        self.from_neighbours = nn.Linear(width, width, bias=False)
        self.norm = nn.LayerNorm(width)
        self.gains = nn.Linear(width, len(CELL_INPUTS) + width + 1)
        self.rest = nn.Linear(width, 1)
        # Start as a plain leave-one-out vote, plus a bonus for the given label.
        for weights in *self.voice.parameters(), *self.gains.parameters(), *self.rest.parameters():
            nn.init.zeros_(weights)
        self.gains.bias.data[: len(CELL_INPUTS)] = by_name(
            CELL_INPUTS, given=3, similarity=0.4, vote=0.4
        )

    def forward(
        self, similarities: Similarities, labels: Labels, belief: Tensor, state: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return logits, [episodes, cells + 2, supports], and each support's new state."""
        # A support's voice is its weight in judging others, so that copies can count as one.
        voice = 2 * self.voice(state).sigmoid()
        inputs = CellInputs.of(similarities, labels, belief, voice).joined()
        flat = inputs.flatten(0, 2)
        cells = self.cell(flat).unflatten(0, belief.shape)
        cells = cells.add_(self.from_state(state).unsqueeze(2)).relu_()

        # Each support hears of its given class, of its likeliest classes, and of its peers.
        likely = (flat @ self.likely).view_as(belief).mT.softmax(1).mT
        heard = torch.stack([labels.given, likely], 2) @ cells
        own = relu(self.gather(torch.cat([heard.flatten(2), state], -1)))
        peers, rivals = self.from_class(labels.class_mean(own)).chunk(2, -1)
        context = (
            labels.cells.mixtures(labels.given, peers)
            + labels.cells.mixtures(likely, rivals)
            + self.from_episode(labels.episode_mean(own))
            + self.from_neighbours(similarities.pairs.of_neighbours(own))
        )
        state = self.norm(state + own + context)

        # The state decides how much each input of a cell counts: this is where trust is set.
        on_inputs, on_cells, outsider = self.gains(state).split(
            [len(CELL_INPUTS), cells.shape[-1], 1], -1
        )
        logits = (inputs * on_inputs.unsqueeze(2)).sum(-1)
        logits = (logits + (on_cells.unsqueeze(2) @ cells.mT).squeeze(2)).mT
        # The classes without a cell are together about as likely as the least likely with one.
        is_complete = logits.shape[1] == labels.cells.ways
        lead = math.log(TINY) if is_complete else self.rest(state).mT
        rest = logits.amin(1, keepdim=True) + lead
        return torch.cat([logits, rest, outsider.mT], 1), state

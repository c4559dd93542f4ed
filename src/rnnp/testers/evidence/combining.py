"""Putting a task's views, descriptions and unlabelled pile around any tester.

The way runs once. The views are blended into the features that the tester sees, the descriptions
add to its logits, and the pile's network revises those.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from rnnp.episode import Head, Task, Tester, identity
from rnnp.nets.prototypes import TINY, or_one, weighted_means
from rnnp.nets.samples import turns
from rnnp.testers.evidence.names import Names
from rnnp.testers.evidence.pile import Kind, LearnedPile, PileNetwork, bundled_network
from rnnp.testers.evidence.views import Blend

# Logits that are not chances are scaled so that a support's best class leads the mean by this.
TYPICAL_GAP = 6.0
LABEL_BONUS = 2.0  # Before a pile revises such logits, this is added to each support's own label.

Logits = Callable[[Tensor], Tensor]


class Evidence(NamedTuple):
    """What was learned besides the tester's head. A part is None if the task had no such thing."""

    blend: Blend | None = None
    names: Names | None = None
    scale: Tensor | None = None  # The factor on logits that are not chances.
    pile: LearnedPile | None = None

    def read(self, points: Tensor) -> Tensor:
        """Turn raw features into those that the tester compares."""
        if self.blend is None:
            return points
        parts = [self.blend(points)]
        return torch.cat(parts if self.names is None else [*parts, self.names.features(points)], -1)

    def logits(self, of_tester: Logits, query: Tensor, kind: Kind = Kind.QUERY) -> Tensor:
        """Answer raw queries from all the evidence. No query depends on another."""
        points = self.read(query)
        logits = of_tester(points) if self.scale is None else self.scale * of_tester(points)
        if self.names is not None:
            logits = self.names.added_to(logits, query)
        if self.pile is None:
            return logits
        network = bundled_network(logits.dtype, logits.device)
        return network.answer(self.pile, points, _finite(logits), kind)


class Informed(NamedTuple):
    """A tester's head, and what all the evidence says of the task's own points."""

    of_tester: Logits
    evidence: Evidence
    # [episodes, supports, ways], and [episodes, supports, 1] for none of the classes. A softmax
    # over both together gives a support's beliefs.
    support_logits: Tensor
    none_logits: Tensor
    are_chances: bool  # If not, the tester's logits only rank the classes.
    # [episodes, pile, ways]: each unlabelled point's logits, as all the others judge it.
    unlabelled_logits: Tensor | None = None

    def logits(self, query: Tensor) -> Tensor:
        return self.evidence.logits(self.of_tester, query)

    def label_quality(self, labels: Tensor) -> Tensor | None:
        if not self.are_chances:
            return None
        chances = torch.cat([self.support_logits, self.none_logits], -1).softmax(-1)
        return (chances[..., :-1] * labels).sum(-1)


def fit_with_evidence(
    tester: Tester,
    task: Task,
    fit_head: Callable[[Task], Head] | None = None,
    only_members: bool = False,
) -> Informed:
    """Fit `tester`, or call `fit_head` in its place, with all the evidence that the task has.

    With `only_members`, the pile is known to hold no strangers.
    """
    informed = before_the_pile(tester, task, fit_head or tester.fit_head)
    if task.unlabelled is None:
        return informed
    if tester.reads_evidence:
        return informed._replace(unlabelled_logits=informed.logits(task.unlabelled))
    network = bundled_network(task.support.dtype, task.support.device)
    pile, (*_, logits) = learn_from_pile(network, informed, task, only_members)
    of_supports, of_pile = logits.tensor_split([task.support.shape[1]], 1)
    # The pile says which class a support is of, and not whether it is of any.
    of_any = informed.support_logits.logsumexp(-1, keepdim=True)
    return informed._replace(
        evidence=informed.evidence._replace(pile=pile),
        support_logits=of_supports.log_softmax(-1) + of_any,
        unlabelled_logits=of_pile,
    )


def before_the_pile(tester: Tester, task: Task, fit_head: Callable[[Task], Head]) -> Informed:
    """Fit the tester to the blended views, and add what the descriptions say."""
    evidence, seen = Evidence(), task
    if task.has_evidence and not tester.reads_evidence:
        evidence = _reading(tester, task)
        support, query = map(evidence.read, (task.support, task.query))
        plain = {"views": None, "descriptions": None, "unlabelled": None}
        seen = replace(task, support=support, query=query, **plain)  # type: ignore[arg-type]
    head, supports = fit_head(seen), turns(task.support.shape[1])
    logits, are_chances = head.support_logits, head.support_quality is not None
    if logits is None:
        logits = torch.cat([head.logits(seen.support[:, rows]) for rows in supports], 1)
    is_combined = evidence.names is not None or task.unlabelled is not None
    if is_combined and not (are_chances or tester.reads_evidence):
        evidence = evidence._replace(scale=_scale(head.logits(seen.support), task.present))
        logits = _scale(logits, task.present) * logits

    beliefs, none_logits = torch.empty_like(logits), torch.empty_like(task.present)
    for rows in supports:
        quality = None if head.support_quality is None else head.support_quality[:, rows, None]
        own, none_logits[:, rows] = _with_none(logits[:, rows], task.labels[:, rows], quality)
        named = 0 if evidence.names is None else evidence.names.logits(task.support[:, rows])
        beliefs[:, rows] = own + named
    return Informed(head.logits, evidence, beliefs, none_logits, are_chances)


def learn_from_pile(
    network: PileNetwork, informed: Informed, task: Task, only_members: bool
) -> tuple[LearnedPile, list[Tensor]]:
    """Run the pile's network. The supports come first among the logits of each of its rounds."""
    assert task.unlabelled is not None
    checked = torch.zeros_like(task.present[..., 0], dtype=torch.bool)
    checked = checked if task.checked is None else task.checked
    logits = informed.support_logits
    of_any = (logits.logsumexp(-1, keepdim=True) - informed.none_logits).sigmoid()
    of_any = torch.where(checked.unsqueeze(-1), 1, of_any + TINY) * task.present
    logits = logits if informed.are_chances else logits + LABEL_BONUS * task.labels
    logits = torch.where(checked.unsqueeze(-1), (task.labels + TINY).log(), logits)

    points = informed.evidence.read(torch.cat([task.support, task.unlabelled], 1))
    logits = _finite(torch.cat([logits, informed.logits(task.unlabelled)], 1))
    kinds = torch.full(logits.shape[:2], int(Kind.UNLABELLED), device=logits.device)
    kinds[:, : checked.shape[1]] = Kind.LABELLED + checked.long()
    mass = torch.cat([of_any, torch.ones_like(task.unlabelled[..., :1])], 1)
    return network(points, logits, kinds, mass, only_members)


def _reading(tester: Tester, task: Task) -> Evidence:
    names = None
    if task.descriptions is not None:
        names = Names.fit(task.support, task.labels, task.descriptions)
    # An adapter, a backbone or weights for each feature need the features as they are.
    is_bound = task.adapt is not identity or tester.needs_pixels
    is_bound = is_bound or bool(tester.feature_dim or tester.backbone_fingerprint)
    widths = task.views or (task.support.shape[-1],)
    if is_bound or (len(widths) == 1 and names is None):
        return Evidence(names=names)
    strength = 0 if names is None else names.useful
    return Evidence(Blend.fit(task.support, task.labels, widths, strength), names)


def _with_none(logits: Tensor, labels: Tensor, quality: Tensor | None) -> tuple[Tensor, Tensor]:
    """Return the logarithms of the classes' chances and of none's, given the label's `quality`.

    A softmax of `logits` takes for granted that a support is of some class.
    """
    logs = logits.log_softmax(-1)
    if quality is None:
        return logs, torch.full_like(logs[..., :1], -torch.inf)
    label, quality = labels.argmax(-1, keepdim=True), quality.clamp_min(TINY).log()
    # The rivals keep their ratio to the label, unless that would leave too little room for it.
    rivals = logs.scatter(-1, label, -torch.inf)
    room, of_rivals = (-quality.expm1()).clamp_min(TINY), rivals.logsumexp(-1, keepdim=True)
    factor = (quality - logs.gather(-1, label)).clamp_max(0).minimum(room.log() - of_rivals)
    of_none = (room - (of_rivals + factor).exp()).clamp_min(TINY)
    return (rivals + factor).scatter_(-1, label, quality), of_none.log()


def _scale(logits: Tensor, present: Tensor) -> Tensor:
    """Return the factor that gives the supports' `logits` the typical gap, [episodes, 1, 1]."""
    logits = logits.nan_to_num(neginf=0)
    gaps = (logits.amax(-1, keepdim=True) - logits).mean(-1, keepdim=True)
    return TYPICAL_GAP / or_one(weighted_means(gaps, present))


def _finite(logits: Tensor) -> Tensor:
    """Turn logits into log-chances with a floor, so that they can be mixed."""
    return logits.softmax(-1).clamp_min(TINY).log()

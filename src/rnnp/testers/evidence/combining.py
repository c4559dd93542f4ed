"""Putting a task's views, descriptions and unlabelled pile around any tester."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from rnnp.episode import Head, Task, Tester, identity
from rnnp.nets.prototypes import TINY, or_one, weighted_means
from rnnp.nets.samples import turns
from rnnp.testers.evidence.labels import class_chances
from rnnp.testers.evidence.names import Names
from rnnp.testers.evidence.pile import ANY_PILE, Pile, Settings, learn_from_pile
from rnnp.testers.evidence.views import Blend

# Logits that are not chances are scaled so that a support's best class leads the mean by this.
TYPICAL_GAP = 6.0
LABEL_BONUS = 2.0  # Such a tester's belief in a support's given label gains this much as a logit.
PILE_ON_LABELS = 0.5  # The pile's weight in judging labels. In full, it doubts too many right ones.


class Reader(NamedTuple):
    """Turns raw features into those that the tester compares."""

    blend: Blend | None
    names: Names | None

    def __call__(self, points: Tensor) -> Tensor:
        if self.blend is None:
            return points
        parts = [self.blend(points)]
        if self.names is not None:
            parts.append(self.names.features(points))
        return torch.cat(parts, -1)

    def uncentred(self, points: Tensor) -> Tensor:
        """Read `points` for comparing by their directions, which centring would distort.

        The origin moves from the supports' mean towards the raw features' zero, by at most 1.
        """
        if self.blend is None:
            return points
        zero = self(torch.zeros_like(points[:, :1]))
        return self(points) - zero / zero.norm(dim=-1, keepdim=True).clamp_min(1)


@dataclass(frozen=True)
class Answerer:
    """A query's logits from all the evidence. No query depends on another."""

    reader: Reader
    tester_logits: Callable[[Tensor], Tensor]
    scale: Tensor | float = 1.0
    pile: Pile | None = None

    def __call__(self, query: Tensor) -> Tensor:
        return self.logits(query, self.reader(query))

    def logits(self, query: Tensor, points: Tensor) -> Tensor:
        """`points` is what the reader makes of `query`."""
        logits = self.scale * self.tester_logits(points)
        if self.reader.names is not None:
            logits = self.reader.names.added_to(logits, query)
        return logits if self.pile is None else self.pile.logits(points, _finite(logits))


class Informed(NamedTuple):
    """A head that has seen all the evidence, and what it learned of the pile."""

    head: Head
    reader: Reader = Reader(None, None)
    # [episodes, pile, ways]: each unlabelled point's logits, as all the others judge it.
    unlabelled_logits: Tensor | None = None
    # [episodes, 1, ways]: to add to `head.logits` for more points that come from the same pile.
    log_shares: Tensor | float = 0.0


def fit_with_evidence(
    tester: Tester,
    task: Task,
    fit_head: Callable[[Task], Head] | None = None,
    settings: Settings = ANY_PILE,
) -> Informed:
    """Fit `tester`, or call `fit_head` in its place, with all the evidence that the task has."""
    fit_head = fit_head or tester.fit_head
    if tester.reads_evidence or not task.has_evidence:
        head = fit_head(task)
        pile = None if task.unlabelled is None else head.logits(task.unlabelled)
        return Informed(head, unlabelled_logits=pile)

    reader = _reader(tester, task)
    support = reader(task.support)
    plain = replace(task, views=None, descriptions=None, unlabelled=None)
    head = fit_head(replace(plain, support=support, query=reader(task.query)))
    answerer = Answerer(reader, head.logits)
    if reader.names is None and task.unlabelled is None:
        return Informed(head._replace(logits=answerer), reader)

    beliefs = head.logits(support) if head.support_logits is None else head.support_logits
    if head.support_quality is None:
        # Such a tester's logits are not chances, so they can't tell the pile's mix of classes.
        settings = settings._replace(by_shares=0)
        answerer = replace(answerer, scale=_scale(head.logits(support), task.present))
        beliefs = _scale(beliefs, task.present) * beliefs
    head = head._replace(support_logits=beliefs)
    if reader.names is not None:
        head = _with_names(head, task, reader.names)
    if task.unlabelled is None:
        return Informed(head._replace(logits=answerer), reader)

    points = reader(task.unlabelled)
    logits = _finite(answerer.logits(task.unlabelled, points))
    learned = learn_from_pile(support, _beliefs(head, task), points, logits, settings, task.checked)
    head = _reconsidered(head, task, PILE_ON_LABELS * learned.support_logits)
    head = head._replace(logits=replace(answerer, pile=learned.pile))
    return Informed(head, reader, learned.logits, learned.log_shares)


def _reader(tester: Tester, task: Task) -> Reader:
    names = None
    if task.descriptions is not None:
        names = Names.fit(task.support, task.labels, task.descriptions)
    # An adapter, a backbone or weights for each feature need the features as they are.
    is_bound = task.adapt is not identity or tester.needs_pixels
    is_bound = is_bound or bool(tester.feature_dim or tester.backbone_fingerprint)
    widths = task.views or (task.support.shape[-1],)
    if is_bound or (len(widths) == 1 and names is None):
        return Reader(None, names)
    strength = 0 if names is None else names.useful
    return Reader(Blend.fit(task.support, task.labels, widths, strength), names)


def _beliefs(head: Head, task: Task) -> Tensor:
    """[episodes, supports, ways]: each class's chance. Padding has none."""
    assert head.support_logits is not None
    if head.support_quality is None:
        chances = (head.support_logits + LABEL_BONUS * task.labels).softmax(-1)
    else:
        chances = class_chances(head.support_logits.softmax(-1), task.labels, head.support_quality)
    if task.checked is not None:
        chances = torch.where(task.checked.unsqueeze(-1), task.labels, chances)
    return (chances + TINY) * task.present


def _with_names(head: Head, task: Task, names: Names) -> Head:
    """Revise the head's view of its supports by the descriptions, some supports at a time."""
    assert head.support_logits is not None
    logits, qualities = torch.empty_like(head.support_logits), []
    for rows in turns(logits.shape[1]):
        checked, *opinions = (x if x is None else x[:, rows] for x in (task.checked, *head[1:]))
        some = Task(task.support[:, rows], task.labels[:, rows], task.query, checked=checked)
        revised = _reconsidered(Head(head.logits, *opinions), some, names.logits(some.support))
        assert revised.support_logits is not None
        logits[:, rows] = revised.support_logits
        if revised.support_quality is not None:
            qualities.append(revised.support_quality)
    return Head(head.logits, logits, torch.cat(qualities, 1) if qualities else None)


def _reconsidered(head: Head, task: Task, logits: Tensor) -> Head:
    """Revise the head's view of its supports by Bayes' rule, given further `logits` for them."""
    assert head.support_logits is not None
    quality = head.support_quality
    if quality is not None:
        before = _beliefs(head, task)
        after = before * logits.softmax(-1) * logits.shape[-1]
        of_none = (1 - before.sum(-1)).clamp_min(0)
        quality = (after * task.labels).sum(-1) / (after.sum(-1) + of_none).clamp_min(TINY)
    return Head(head.logits, head.support_logits + logits, quality)


def _scale(logits: Tensor, present: Tensor) -> Tensor:
    """[episodes, 1, 1]: the factor that gives the supports' `logits` the typical gap."""
    logits = logits.nan_to_num(neginf=0)
    gaps = (logits.amax(-1, keepdim=True) - logits).mean(-1, keepdim=True)
    gap = weighted_means(gaps, present)
    return TYPICAL_GAP / or_one(gap)


def _finite(logits: Tensor) -> Tensor:
    """Log-chances with a floor, so that they can be mixed."""
    return logits.log_softmax(-1).clamp_min(-100)

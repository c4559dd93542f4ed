"""The chance that a query is of any of the classes, from any tester's beliefs.

A point's *strangeness* to a class mixes its gaps (1 - cosine) to the class means and to the
nearest member. Features are not centred, because a stranger also lacks what the classes share.
Each member's strangeness among the other members tells how much of it is usual.
"""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from rnnp.nets.frame import directions
from rnnp.nets.prototypes import (
    TINY,
    held_out_distances,
    squared_distances,
    squared_norms,
    weighted_means,
)
from rnnp.nets.samples import rows_by_class, turns

# These were chosen on validation classes.
OWN_MEAN, NEAREST_MEMBER, ALL_MEANS = 0.65, 0.35, -0.3  # Each gap's weight in the strangeness.
RARE_LOOK = 1.5  # Beside a member, a point counts as at most so many times as far from a mean.
EVEN_ODDS, SLOPE = 1.75, 2.0  # The z-score at which the chance is a half, and the logit's slope.
# A class's own norm starts from that of all members, which counts as so many members of it.
PRIOR_EXCESS, PRIOR_VARIANCE = 0.3, 3
FEW = 24  # A class of n members has 1 + FEW / n^2 times the variance that they show.
BROAD = 0.6  # A class's deviation is at least this share of how much stranger than usual it is.
OWN_SLOPE = 0.5  # A class's own norm rests on fewer members, so its logit is less steep.
# Cosines miss a point that is merely far out. The *reach* is the farthest that a member lies from
# a class mean, times a margin; each further reach adds this much to a query's z-score.
REACH_MARGIN, PER_REACH = 1.3, 3.0
COPY = 0.25  # Members nearer than this share of the usual gap in a class are near-copies.
PRIOR = 1e-3  # The weight of all supports in every class, so that a lone member has others.
WIDEST_GAP = 2


class Norms(NamedTuple):
    """How far members exceed the usual strangeness: all of them, and those of each class.

    A point passes by either norm, so a class that is broad or small doesn't lose its members.
    """

    deviation: Tensor  # The root mean square of the excess, over the stranger half of the members.
    class_excess: Tensor  # [ways]
    class_deviation: Tensor  # [ways]

    @classmethod
    def fit(cls, excess: Tensor, belief: Tensor, usual: Tensor) -> Self:
        """`excess` is [members], each one's when it is held out, and `belief` [members, ways]."""
        by_chance = usual / len(excess)  # A few members can be equally strange by chance.
        deviation = (2 * excess.clamp_min(0).square().mean()).sqrt().hypot(by_chance)

        sizes = belief.sum(0)
        class_excess = excess @ belief / (sizes + PRIOR_EXCESS)
        squares = (belief * (excess[:, None] - class_excess).square()).sum(0)
        pooled = squares.sum() / (sizes.sum() - len(sizes)).clamp_min(1)
        variance = (squares + PRIOR_VARIANCE * pooled) / (sizes + PRIOR_VARIANCE)
        variance *= 1 + FEW / sizes.clamp_min(1).square()
        class_deviation = variance.sqrt().hypot(BROAD * class_excess.clamp_min(0))
        return cls(deviation + TINY, class_excess, class_deviation + TINY)

    def logit(self, excess: Tensor, far_out: Tensor | float = 0) -> Tensor:
        """[points]: the log-odds of being a member, for an excess of [points, ways]."""
        z = excess.amin(-1) / self.deviation + far_out
        own_z = ((excess - self.class_excess) / self.class_deviation).amin(-1) + far_out
        return SLOPE * torch.maximum(EVEN_ODDS - z, OWN_SLOPE * (EVEN_ODDS - own_z))


class Familiarity(NamedTuple):
    means: Tensor  # [ways, dim]
    mean_directions: Tensor  # [ways, dim]
    members: Tensor  # [members, dim]: the directions of the supports believed to be of some class.
    usual: Tensor  # The members' median strangeness.
    norms: Norms
    reach: Tensor
    rows: Tensor  # The rows of the supports that were held out.
    held_out: Tensor  # Their chances.

    @classmethod
    def fit(cls, support: Tensor, belief: Tensor, groups: Tensor) -> Self:
        """Learn from [supports, dim], their chances of being of each class, and their groups."""
        chance, dtype = belief.sum(-1), support.dtype
        is_member = chance >= chance.median().clamp_max(0.5)
        support, belief = support[is_member].double(), belief[is_member].double()
        belief += PRIOR / len(belief)
        points, groups = directions(support), groups[is_member]

        # A member held out beside its copies would make every real query look strange.
        first = _is_first_of_its_copies(points, belief.argmax(-1), groups)
        means = weighted_means(support, belief), directions(belief.T @ points)
        belief = belief[first]
        farthest = held_out_distances(support[first], belief).amin(-1).max().sqrt()
        reach, rows = REACH_MARGIN * farthest + TINY, is_member.nonzero()[first, 0]
        strangeness = _held_out_strangeness(points[first], belief, means[1], dtype)
        usual = strangeness.amin(-1).median()
        excess = strangeness.sub_(usual)
        norms = Norms.fit(excess.amin(-1), belief, usual)
        held_out = torch.cat([norms.logit(excess[turn]) for turn in turns(len(excess))]).sigmoid()
        return cls(*means, points.to(dtype), usual, norms, reach, rows, held_out)

    def chance(self, query: Tensor) -> Tensor:
        """The chance that each of [queries, dim] is of any of the classes."""
        points = directions(query.double())
        to_means = 1 - points @ self.mean_directions.T
        to_member = _least_gap(points, self.members, points.to(self.members) @ self.members.T)
        strangeness = _strangeness(to_means, to_member, to_means)
        reaches = squared_distances(query.double(), self.means).amin(-1).sqrt() / self.reach
        far_out = PER_REACH * (reaches - 1).relu()
        return self.norms.logit(strangeness - self.usual, far_out).sigmoid().to(query)


def _strangeness(to_means: Tensor, to_member: Tensor, to_all_means: Tensor) -> Tensor:
    """[points, ways], from the gaps to each class's mean and to the nearest member."""
    to_own = to_means.minimum(RARE_LOOK * to_member)
    to_all = to_all_means.mean(-1, keepdim=True)
    return OWN_MEAN * to_own + NEAREST_MEMBER * to_member + ALL_MEANS * to_all


def _held_out_strangeness(
    points: Tensor, belief: Tensor, mean_directions: Tensor, dtype: torch.dtype
) -> Tensor:
    """[points, ways]: the strangeness of each member, as if it were not one."""
    sums, members, strangeness = belief.T @ points, points.to(dtype), torch.empty_like(belief)
    for rows in turns(len(points)):
        dots, own = points[rows] @ sums.T, belief[rows]
        others = squared_norms(sums) - own * (2 * dots - own)  # |sum without this point|^2
        to_means = 1 - (dots - own) / others.clamp_min(TINY).sqrt()
        # A gap to all the means lowers the strangeness, so holding out would flatter a member.
        to_all_means = 1 - points[rows] @ mean_directions.mean(0)[:, None]
        cosines = members[rows] @ members.T
        cosines.diagonal(rows.start).fill_(-1)
        gaps = _least_gap(points[rows], members, cosines)
        to_member = gaps if len(points) > 1 else torch.full_like(gaps, WIDEST_GAP)
        strangeness[rows] = _strangeness(to_means, to_member, to_all_means)
    return strangeness


def _is_first_of_its_copies(points: Tensor, classes: Tensor, groups: Tensor) -> Tensor:
    of_class = rows_by_class(classes.numpy())
    gaps = [1 - points[rows] @ points[rows].T for rows in of_class]
    earlier = [torch.ones_like(each, dtype=torch.bool).tril_(-1) for each in gaps]
    usual = torch.cat([each[mask] for each, mask in zip(gaps, earlier, strict=True)]).nanmedian()
    is_first = torch.empty(len(points), dtype=torch.bool)
    for rows, each, mask in zip(of_class, gaps, earlier, strict=True):
        is_copy = (each < COPY * usual.nan_to_num()) | (groups[rows, None] == groups[rows])
        is_first[rows] = ~(mask & is_copy).any(-1)
    return is_first


def _least_gap(points: Tensor, members: Tensor, cosines: Tensor) -> Tensor:
    """[points, 1]. Rounded `cosines` are enough to find the nearest member, but not its gap."""
    nearest = directions(members[cosines.argmax(-1)].double())
    return 1 - (points * nearest).sum(-1, keepdim=True)

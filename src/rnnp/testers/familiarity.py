"""The chance that a query is of any of the classes, from any tester's beliefs.

A point's *strangeness* mixes its gaps (1 - cosine) to the class means and to the members. Features
are not centred, because a stranger also lacks what the classes share. Each member's strangeness
among the others makes it a z-score.
"""

from typing import NamedTuple, Self

from torch import Tensor

from rnnp.nets.frame import directions
from rnnp.nets.prototypes import TINY, squared_norms

# These were chosen on validation classes.
NEAREST_MEAN, NEAREST_MEMBER, ALL_MEANS = 0.65, 0.35, -0.3  # The mix.
EVEN_ODDS, SLOPE = 1.85, 2.0  # The z-score at which the chance is a half, and the logit's slope.
# Cosines miss a point that is merely far out. Its z-score rises by this for each span of the
# members' lengths by which its own lies outside them.
PER_SPAN = 3.0
COPY = 0.1  # Of the usual gap to a class mean. A member any nearer is a near-copy, and ignored.
PRIOR = 1e-3  # The weight of all supports in every class, so that a lone member has others.
WIDEST_GAP = 2


class Scale(NamedTuple):
    """The median of some values, and the root mean square by which the upper half exceeds it."""

    usual: Tensor
    deviation: Tensor

    @classmethod
    def of(cls, values: Tensor) -> Self:
        usual = values.median()
        deviation = (2 * (values - usual).clamp_min(0).square().mean()).sqrt()
        # Few values can be close together by chance.
        return cls(usual, deviation.hypot(usual / len(values)) + TINY)

    def z_score(self, values: Tensor) -> Tensor:
        return (values - self.usual) / self.deviation


class Familiarity(NamedTuple):
    means: Tensor  # [ways, dim]: directions, as are the members'.
    members: Tensor  # [members, dim]: the supports that are believed to be of some class.
    strangeness: Scale
    shortest: Tensor
    longest: Tensor

    @classmethod
    def fit(cls, support: Tensor, belief: Tensor) -> Self:
        """Of [supports, dim], and their chances of being of each class, [supports, ways]."""
        support, belief = support.double(), belief.double() + PRIOR / len(belief)
        chance, points = belief.sum(-1), directions(support)
        is_member = chance >= chance.median().clamp_max(0.5)
        sums, members, own = belief.T @ points, points[is_member], belief[is_member]

        dots = members @ sums.T
        others = squared_norms(sums) - own * (2 * dots - own)  # |sum without this member|^2
        to_means = 1 - (dots - own) / others.clamp_min(TINY).sqrt()
        to_members = (members @ members.T).neg_().add_(1).fill_diagonal_(WIDEST_GAP)
        to_members.masked_fill_(to_members < COPY * to_means.amin(-1).median(), WIDEST_GAP)
        scale = Scale.of(_strangeness(to_means, to_members))
        return cls(directions(sums), members, scale, *support[is_member].norm(dim=-1).aminmax())

    def chance(self, query: Tensor) -> Tensor:
        """[queries], for [queries, dim]."""
        points, lengths = directions(query.double()), query.double().norm(dim=-1)
        strangeness = _strangeness(1 - points @ self.means.T, 1 - points @ self.members.T)
        outside = (lengths - lengths.clamp(self.shortest, self.longest)).abs()
        span = (1.1 * self.longest - self.shortest).clamp_min(TINY)  # Wider, as all may be equal.
        z = self.strangeness.z_score(strangeness) + PER_SPAN * outside / span
        return (SLOPE * (EVEN_ODDS - z)).sigmoid().to(query)


def _strangeness(to_means: Tensor, to_members: Tensor) -> Tensor:
    nearest = NEAREST_MEAN * to_means.amin(-1) + NEAREST_MEMBER * to_members.amin(-1)
    return nearest + ALL_MEANS * to_means.mean(-1)

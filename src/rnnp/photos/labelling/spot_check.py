"""A bound on how many guesses or labels are wrong, from a random sample that a person answers.

The page asks about the hardest photos, so its usual answers say little of the rest. A spot check
first freezes what is claimed of every photo, and only then draws. Its bound therefore holds
however the earlier questions were chosen, and whatever the model learns afterwards.
"""

import random
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from scipy.stats import hypergeom

from rnnp.estimator.promise import RISK

GUESSES, LABELS = "guesses", "labels"


class Bound(NamedTuple):
    """At most `wrong` of the `undecided` photos are wrong, 19 times in 20."""

    wrong: int
    undecided: int
    mistakes: int  # How many of the sample's photos a person has corrected.
    unanswered: int  # How many of them have no answer. They count as wrong.
    uncovered: int  # How many photos came or changed after the draw. They count as wrong too.


class SpotCheck(NamedTuple):
    """A drawn sample. It names photos by content, so copies count once and files may move."""

    subject: str  # `GUESSES` or `LABELS`.
    claims: Mapping[str, str]  # Each photo's guess or label at the moment of the draw.
    sample: Sequence[str]

    @classmethod
    def drawn(cls, subject: str, claims: Mapping[str, str], size: int) -> Self:
        return cls(subject, claims, random.sample([*claims], min(size, len(claims))))

    def bound(self, undecided: Mapping[str, str], answers: Mapping[str, str | None]) -> Bound:
        """Bound the mistakes among the `undecided` photos, given what is now claimed of each.

        `answers` has what a person has said of the other photos, with None for a dropped one.
        People skip what is hard, so a photo of the sample that has no answer counts as wrong.
        So does a dropped one. A drop outside the sample doesn't count as a corrected mistake.
        """
        claims = self.claims
        corrected = {photo for photo, label in answers.items() if claims.get(photo, label) != label}
        mistakes = sum(photo in corrected for photo in self.sample)
        unanswered = sum(photo not in answers for photo in self.sample)
        uncovered = sum(claims.get(photo) != claim for photo, claim in undecided.items())
        at_the_draw = most_wrong(len(claims), len(self.sample), mistakes + unanswered)
        mended = mistakes + sum(answers[photo] is not None for photo in corrected - {*self.sample})
        wrong = min(max(at_the_draw - mended, 0) + uncovered, len(undecided))
        return Bound(wrong, len(undecided), mistakes, unanswered, uncovered)


def most_wrong(total: int, drawn: int, mistakes: int) -> int:
    """Return how many of `total` can be wrong, if a random sample of `drawn` has these mistakes.

    With any more, a sample this good would come less than once in 20 draws.
    """

    def is_ruled_out(wrong: int) -> bool:
        return hypergeom.cdf(mistakes, total, wrong, drawn) <= RISK

    return bisect_left(range(total + 1), True, key=is_ruled_out) - 1

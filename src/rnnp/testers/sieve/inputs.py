"""The inputs of Sieve's rounds, each with its name and formula.

For supports i and j and a class c: `s_ij` is their similarity, `y_ic` the given label, `b_ic` the
belief, and `w_ic` the belief times the support's voice. `n_c` counts the supports labelled c, and
`m_ic = sum over j != i of w_jc`. Offsets and factors only bring an input near the range -2 to 2.
"""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from rnnp.episode import Task
from rnnp.nets.samples import turns
from rnnp.testers.sieve.anchors import RIDGES, VIEWS, Anchors, Lengths
from rnnp.testers.sieve.cells import AllCells, Cells, SomeCells
from rnnp.testers.sieve.similarities import Similarities

MOST_CELLS = 12  # A support is weighed against so many classes: its label and its likeliest rivals.
FEW = 50  # `log_count` tells counts apart up to this, and `log_many` from here on.
LARGEST_TRAINED = 1000  # Counts above this look like it to the network.
RIDGE_SCALE = 4  # A ridge's scores lie between 0 and 1.
SHRINKAGE = 0.5  # This is added to a class's size, so that an empty class has a mean.
FARTHEST = -8  # The floor of `closeness`.
NEAR_ZERO = 0.05  # Added to what may be zero, before a logarithm or a division.
LEAST_CONTRAST = 0.03  # Features of about 1,000 dimensions have this. Any less is read as this.
LONGEST = 3  # The ceiling of `log_lengths`.
USUAL_LOG_COUNT, USUAL_LOG_CONTRAST = 1.5, -2  # Subtracted, so that usual inputs are near zero.


class Labels(NamedTuple):
    """The given labels, with what every round needs of them."""

    cells: Cells
    given: Tensor  # [episodes, supports, cells]
    present: Tensor  # [episodes, supports, 1]
    checked: Tensor  # [episodes, supports, 1]
    sizes: Tensor  # [episodes, 1, ways]
    classmates: Tensor  # [episodes, supports, 1]: the size of each support's class.
    held_out: Tensor  # [episodes, ridges, supports, cells]: the ridges' scores from these labels.

    @classmethod
    def of(cls, task: Task, similarities: Similarities) -> Self:
        labels = task.labels.to(similarities.own)
        cells = _cells(labels, similarities)
        given = cells.pick(labels.unsqueeze(1))[:, 0]
        present = given.sum(-1, keepdim=True)
        checked = present * (0 if task.checked is None else task.checked.unsqueeze(-1))
        sizes, held_out = labels.sum(1, keepdim=True), similarities.pairs.held_out(cells, given)
        return cls(cells, given, present, checked, sizes, labels @ sizes.mT, held_out)

    def class_mean(self, per_support: Tensor) -> Tensor:
        """Average [episodes, supports, ...] over each label, into [episodes, ways, ...]."""
        return self.cells.totals(self.given, per_support) / self.sizes.mT.clamp_min(1)

    def episode_mean(self, per_support: Tensor) -> Tensor:
        return (self.present / self.present.sum(1, keepdim=True)).mT @ per_support


class SupportInputs(NamedTuple):
    """What a support's state starts from. Each is [episodes, supports or 1, channels]."""

    lengths: Tensor  # 2: `log_lengths`.
    contrast: Tensor  # Per view: log(the episode's contrast).
    ways: Tensor  # log(1 + the number of classes).
    shots: Tensor  # log(1 + the mean of n_c).
    unevenness: Tensor  # The deviation of n_c over its mean, at most 1.
    spacing: Tensor  # log(the episode's spacing).
    isolation: Tensor  # log(the squared distance to the nearest other support / spacing).
    copies: Tensor  # log(1 + its near-copies).
    novelty: Tensor  # Per ridge: -log(A_ii), the variance that the other supports leave it.
    classmates: Tensor  # log(1 + n_c) of its label.
    checked: Tensor  # 1 if a person confirmed its label.
    many: Tensor  # 3: `log_many` of the number of classes, the mean of n_c, and n_c of its label.
    share: Tensor  # log(n_c of its label / the mean of n_c).

    @classmethod
    def of(cls, similarities: Similarities, labels: Labels) -> Self:
        anchors, shots = similarities.anchors, labels.sizes.mean(-1, keepdim=True)
        ways, ridges = torch.full_like(shots, labels.cells.ways), similarities.pairs.ridges
        counts = torch.cat(
            torch.broadcast_tensors(ways.clamp_max(4 * FEW), shots, labels.classmates), -1
        )
        return cls(
            lengths=log_lengths(similarities.lengths),
            contrast=anchors.contrast.clamp_min(LEAST_CONTRAST).log().flatten(2).mT
            - USUAL_LOG_CONTRAST,
            ways=log_count(ways),
            shots=log_count(shots),
            unevenness=(labels.sizes.std(-1, keepdim=True, correction=0) / shots).clamp_max(1),
            spacing=anchors.spacing.log() / 2,
            isolation=(similarities.nearest / anchors.spacing + NEAR_ZERO).log(),
            copies=similarities.copies.clamp_max(FEW).log1p(),
            novelty=-torch.cat([ridge.precision for ridge in ridges], -1).log(),
            classmates=log_count(labels.classmates),
            checked=labels.checked,
            many=log_many(counts),
            share=log_ratio(labels.classmates, shots),
        )

    def joined(self) -> Tensor:
        """Join the inputs into [episodes, supports, SUPPORT_INPUTS]."""
        return torch.cat([part.expand(-1, self.lengths.shape[1], -1) for part in self], -1)


class CellInputs(NamedTuple):
    """What a round knows of a support and a class, as [episodes, channels, supports, cells]."""

    given: Tensor  # y_ic
    similarity: Tensor  # Per view: sum_j s_ij w_jc / (m_ic + SHRINKAGE).
    coherence: Tensor  # Per view: sum over j, k != i of w_jc s_jk w_kc / (m_ic^2 + 1).
    lead: Tensor  # Per view: `similarity` minus that of the most similar class.
    belief: Tensor  # b_ic
    members: Tensor  # log(1 + m_ic)
    excess: Tensor  # m_ic + 1 - n_c, the believed members beyond the labelled ones, scaled down.
    outflow: Tensor  # The share of the others with i's label that are believed to be of c.
    inflow: Tensor  # The share of the others labelled c that are believed to be of i's label.
    kept: Tensor  # The share of those labelled c that are believed to be of c.
    closeness: Tensor  # `closeness` to the mean of the others, weighted by w_jc.
    vote: Tensor  # Per ridge: i's held-out score for c, with the beliefs as targets.
    vote_lead: Tensor  # Per ridge: `vote` minus that of the best class.
    usual_vote: Tensor  # Per ridge: the mean `vote` for c of its other members, by w_jc.
    label_vote: Tensor  # Per ridge: as `vote`, with the given labels as targets.
    # The next two compare `vote` with that of the supports that are believed not to be of c.
    surprise: Tensor  # Per cosine ridge: asinh(its lead over their mean / their deviation).
    progress: Tensor  # Per cosine ridge: how far it has come from their mean to `usual_vote`.
    prior: Tensor  # log(m_ic / n_c of i's label)
    odds: Tensor  # Per ridge: `vote_lead` as log-odds, by `sharpness`.

    @classmethod
    def of(cls, similarities: Similarities, labels: Labels, belief: Tensor, voice: Tensor) -> Self:
        """Compute the inputs from each cell's `belief`, and each support's `voice`."""
        cells, pairs = labels.cells, similarities.pairs

        def over_all(values: Tensor) -> Tensor:
            return cells.pick(cells.sums(values))

        def over_others(values: Tensor) -> Tensor:
            return over_all(values) - values

        vote, pull = RIDGE_SCALE * pairs.held_out(cells, belief), pairs.pull(cells, belief * voice)
        outflow, inflow, kept = (each.unsqueeze(1) for each in cells.flows(labels.given, belief))
        given, sizes = labels.given.unsqueeze(1), cells.pick(labels.sizes.unsqueeze(1))
        belief, weights = belief.unsqueeze(1), (belief * voice).unsqueeze(1)
        others, classmates = over_others(weights).clamp_min(0), labels.classmates.unsqueeze(1)

        similarity = pull / (others + SHRINKAGE)
        ties = over_all(weights * pull) - 2 * weights * pull
        own, mass = similarities.own[:, :1], others + NEAR_ZERO
        mean_length = (ties[:, :1] + over_others(weights.square() * own)) / mass
        distances = own + (mean_length - 2 * pull[:, :1]) / mass

        usual_vote = over_others(weights * vote) / (others + SHRINKAGE)
        outside = labels.present.unsqueeze(1) - belief
        outsiders = over_all(outside) + SHRINKAGE
        background = over_all(outside * vote[:, :2]) / outsiders
        lead = vote[:, :2] - background
        deviation = (over_all(outside * lead.square()) / outsiders + NEAR_ZERO**2).sqrt()
        shares, vote_lead = sizes.clamp_min(1), vote - vote.amax(-1, keepdim=True)
        return cls(
            given=given,
            similarity=similarity,
            coherence=ties / (others.square() + 1),
            lead=similarity - similarity.amax(-1, keepdim=True),
            belief=belief,
            members=log_count(others),
            excess=(others + 1 - sizes) * (sizes.clamp_max(FEW) + 1).sqrt() / (sizes + 1),
            outflow=(outflow - belief) / classmates.clamp_min(1),
            inflow=(inflow - given * belief) / shares,
            kept=(kept / shares).expand_as(belief),
            closeness=closeness(distances, similarities.anchors),
            vote=vote,
            vote_lead=vote_lead,
            usual_vote=usual_vote,
            label_vote=RIDGE_SCALE * labels.held_out,
            surprise=(lead / deviation).asinh(),
            progress=lead / ((usual_vote[:, :2] - background).abs() + deviation),
            prior=log_ratio(others, classmates),
            odds=(sharpness(vote, belief, outside) * vote_lead).clamp_min(2 * FARTHEST) / 2,
        )

    def joined(self) -> Tensor:
        """Return [episodes, supports, cells, CELL_INPUTS], with the channels first in memory."""
        return torch.cat([part.transpose(0, 1) for part in self]).movedim(0, -1)


def _cells(labels: Tensor, similarities: Similarities) -> Cells:
    """Give each support a cell for its label, and for the classes that the others suggest."""
    supports, ways = labels.shape[1:]
    if ways <= MOST_CELLS:
        return AllCells(ways)
    scores = zip(turns(supports), similarities.pairs.first_scores(labels), strict=True)
    likeliest = [
        own.masked_fill(labels[:, rows] > 0, torch.inf).topk(MOST_CELLS).indices
        for rows, own in scores
    ]
    return SomeCells(ways, torch.cat(likeliest, 1).sort().values)


def channels(inputs: type[NamedTuple], **widths: int) -> list[str]:
    """Name each channel of the joined `inputs`. A field has one, unless it is in `widths`."""
    return [name for name in inputs._fields for _ in range(widths.get(name, 1))]


SUPPORT_INPUTS = channels(SupportInputs, lengths=2, contrast=VIEWS, novelty=RIDGES, many=3)
CELL_INPUTS = channels(
    CellInputs,
    **dict.fromkeys(("similarity", "coherence", "lead"), VIEWS),
    **dict.fromkeys(("vote", "vote_lead", "usual_vote", "label_vote", "odds"), RIDGES),
    **dict.fromkeys(("surprise", "progress"), 2),
)


def by_name(names: list[str], **values: float) -> Tensor:
    """Give each channel in `names` the value of its keyword, or else zero."""
    return torch.tensor([float(values.get(name, 0)) for name in names])


def sharpness(votes: Tensor, inside: Tensor, outside: Tensor) -> Tensor:
    """Return the factor that makes logits of each ridge's votes, [episodes, ridges, 1, 1].

    It is exact if the votes for a support's own class, and those for the others, are normal with
    one variance. `inside` and `outside` weigh each cell as one of the two.
    """

    def moments(weights: Tensor) -> tuple[Tensor, Tensor]:
        weights = weights / (weights.sum((2, 3), keepdim=True) + SHRINKAGE)
        mean = (weights * votes).sum((2, 3), keepdim=True)
        return mean, (weights * votes.square()).sum((2, 3), keepdim=True) - mean.square()

    (high, of_high), (low, of_low) = moments(inside), moments(outside)
    return (high - low).clamp_min(0) / ((of_high + of_low) / 2 + NEAR_ZERO**2)


def closeness(distances: Tensor, anchors: Anchors) -> Tensor:
    """Return `-log((d + spacing) / (the least d + spacing)) / (2 contrast)` for each class.

    `distances` are the squared ones d to each class mean, [episodes, 1, points, ways], in units of
    the centred view's contrast. The logarithm keeps the nearest mean ahead by a useful margin
    however tight the classes are, which inner products don't in few dimensions.
    """
    contrast = anchors.contrast[:, :1]
    logs = (distances.clamp_min(0) + anchors.spacing.unsqueeze(1) / contrast).log()
    return ((logs.amin(-1, keepdim=True) - logs) / (2 * contrast)).clamp_min(FARTHEST)


def log_lengths(lengths: Lengths) -> Tensor:
    """Return log(squared length), from zero and from the supports' mean: [episodes, points, 2]."""
    return (torch.cat(lengths, -1) + NEAR_ZERO).log().clamp_max(LONGEST)


def log_count(count: Tensor) -> Tensor:
    return count.clamp_max(FEW).log1p() - USUAL_LOG_COUNT


def log_many(count: Tensor) -> Tensor:
    return (count.clamp(FEW, LARGEST_TRAINED) / FEW).log() / 2


def log_ratio(count: Tensor, other: Tensor) -> Tensor:
    return ((count + 1) / (other + 1)).clamp(1 / LARGEST_TRAINED, LARGEST_TRAINED).log() / 2

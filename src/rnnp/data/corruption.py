"""The noise models: each decides which image and which label every support slot gets.

Slots form an array [episodes, ways, shots]. Before any noise, slot (c, s) holds the s-th image
of class c, labelled c.
"""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from rnnp.data.draws import Draws
from rnnp.errors import InputError, require_positive
from rnnp.nets.samples import count_earlier
from rnnp.util.arguments import storable


@dataclass(frozen=True)
class Slots:
    """The image and the label of every support slot. Each array is [episodes, ways, shots]."""

    source: np.ndarray  # The image's class. A number of `ways` or more is outside the episode.
    rank: np.ndarray  # Which of that class's images it is. From `shots` up, it is a spare one.
    given: np.ndarray  # The label that a tester sees.


@dataclass(frozen=True)
class Corruption:
    """The base class of the noise models. On its own, it adds no noise.

    A subclass overrides `apply` or `relabel`, and says what it needs in the flags below. Its own
    settings are further fields, and all its randomness must come from the `Draws`.
    """

    uneven: ClassVar[bool] = False  # Whether the labels can end up with different counts.
    reads_features: ClassVar[bool] = False  # Whether `relabel` is called.
    reads_given_labels: ClassVar[bool] = False  # Whether the data's own noisy labels are used.
    allows_one_shot: ClassVar[bool] = False  # Whether a class's only support can be made wrong.
    spare_classes: ClassVar[int] = 0  # How many classes it needs beyond the episode's own.

    ways: int
    shots: int
    noise: float

    def __post_init__(self) -> None:
        if self.shots == 1 and self.noise and not self.allows_one_shot:
            raise InputError(
                f"With shots=1, corruption={type(self).__name__.lower()} can make no label wrong, "
                "since every class must keep a right one. To replace some classes' only support "
                "with another class's image, use corruption=symmetric, paired or outlier."
            )
        if self.most_wrong >= self.shots > 1:
            raise InputError(
                f"noise={self.noise} can leave a class none of its {self.shots} labels right: "
                f"use noise={math.floor(100 * (self.shots - 1) / self.shots) / 100:g} or less, "
                "or more shots."
            )

    @property
    def identity(self) -> object:
        """Its name and its own settings, as plain values for a fingerprint."""
        kind = type(self)
        name = next((name for name, known in CORRUPTIONS.items() if known is kind), repr(kind))
        own = {k: v for k, v in storable(vars(self)).items() if k not in ("ways", "shots", "noise")}
        return [name, own] if own else name

    @property
    def most_wrong(self) -> int:
        """The most wrong supports that a label can have."""
        return math.ceil(self._mean_wrong)

    @property
    def spare_images(self) -> int:
        """The most images that a class may have to give beyond its shots and queries."""
        return 0

    def apply(self, draws: Draws, classes: int) -> Slots:
        """Give each slot its image and its label. `classes` is how many the whole split has."""
        own, rank = np.indices((len(draws), self.ways, self.shots))[1:]
        return Slots(own, rank, own)

    def relabel(self, draws: Draws, support: np.ndarray, means: np.ndarray) -> np.ndarray:
        """Return the slots' labels, given their features and those of the episode's classes.

        `support` is [episodes, ways, shots, dim]. `means`, [episodes, ways, dim], are over all of
        each class's images.
        """
        raise NotImplementedError

    def wrong_count(self, draws: Draws) -> np.ndarray:
        """Draw how many of each class's supports are wrong, as [episodes, 1, 1].

        It is `noise * shots`, rounded up or down at random so that the mean is exact.
        """
        return (self._mean_wrong + draws.uniform("rounding", 1, 1)).astype(np.int64)

    def wrong_slots(self, draws: Draws) -> np.ndarray:
        """Draw which slots are wrong: [episodes, 1, shots], true in `wrong_count` of them.

        With one shot, that would make whole episodes wrong. So `noise * ways` of the classes,
        rounded at random, get a wrong support, and the shape is [episodes, ways, 1].
        """
        if self.shots == 1:
            count = round(self.noise * self.ways, 9) + draws.uniform("rounding", 1)
            return (draws.permutation("wrong classes", self.ways) < count.astype(int))[..., None]
        return self._turns(draws) < self.wrong_count(draws)

    def kept(self, draws: Draws, slots: Slots, sizes: np.ndarray) -> np.ndarray:
        """Choose the slots that stay under a range of shots, as a mask [episodes, ways, shots].

        `sizes`, [episodes, ways], says how many slots each class keeps. A class keeps its share of
        wrong labels, rounded at random, and always at least one right label.
        """
        shuffle = draws.permutation("kept", self.ways, self.shots)
        source, given = (np.take_along_axis(a, shuffle, -1) for a in (slots.source, slots.given))
        is_wrong, sizes = source != given, sizes[..., None]
        wrong = sizes * is_wrong.mean(-1, keepdims=True) + draws.uniform("kept wrong", self.ways, 1)
        right = np.maximum(1, sizes - wrong.astype(np.int64))
        alike = count_earlier(source.reshape(-1, self.shots)).reshape(source.shape)
        may_stay = is_wrong & (alike < self._most_alike(right))
        first_right = ~is_wrong & ((~is_wrong).cumsum(-1) <= right)
        preference = np.select([first_right, may_stay, ~is_wrong], [0, 1, 2], 3)
        stays = preference.argsort(-1, kind="stable").argsort(-1) < sizes
        return np.take_along_axis(stays, shuffle.argsort(-1), -1)

    def _most_alike(self, right: np.ndarray) -> np.ndarray | int:
        """Return how many images of one wrong class a label may have beside `right` right ones."""
        return self.shots

    @property
    def _mean_wrong(self) -> float:
        return round(self.noise * self.shots, 9)  # Or 0.28 * 25 would be just over 7.

    def _turns(self, draws: Draws) -> np.ndarray:
        """Draw the order in which the slots go wrong as noise rises, as [episodes, 1, shots]."""
        return draws.permutation("wrong slots", 1, self.shots)

    def _replace_with_spares(self, draws: Draws, intruder: np.ndarray) -> Slots:
        """Give each wrong slot an unused image of the class that `intruder` names for it."""
        clean = Corruption.apply(self, draws, self.ways)
        wrong = np.broadcast_to(self.wrong_slots(draws), clean.source.shape)
        source = np.where(wrong, intruder, clean.source)
        earlier = count_earlier(np.where(wrong, source, -1).reshape(len(draws), -1))
        rank = np.where(wrong, self.shots + earlier.reshape(source.shape), clean.rank)
        return Slots(source, rank, clean.given)


class Permute(Corruption):
    """In each wrong shot slot, the images rotate across the classes by 1 to ways - 1."""

    def apply(self, draws: Draws, classes: int) -> Slots:
        clean = super().apply(draws, classes)
        shift = self.wrong_slots(draws) * (
            1 + draws.integers("shift", self.ways - 1, 1, self.shots)
        )
        return Slots((clean.source + shift) % self.ways, clean.rank, clean.given)


class Symmetric(Corruption):
    """Wrong images come from the other classes, none of which outnumbers the right one."""

    allows_one_shot = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.most_wrong > (self.ways - 1) * self._cap(self.most_wrong):
            raise InputError(
                f"corruption=symmetric can't make {self.most_wrong} of {self.shots} labels wrong "
                f"with {self.ways} ways, since each other class gives at most "
                f"{self._cap(self.most_wrong)}: lower noise or raise ways."
            )

    @property
    def spare_images(self) -> int:
        counts = math.floor(self._mean_wrong), self.most_wrong
        return (self.ways - 1) * max(min(wrong, self._cap(wrong)) for wrong in counts)

    def _cap(self, wrong: int) -> int:
        return int(self._most_alike(np.array(self.shots - wrong)))

    def _most_alike(self, right: np.ndarray) -> np.ndarray:
        return np.maximum(1, right - 1)

    def apply(self, draws: Draws, classes: int) -> Slots:
        # Each other class puts `cap` tickets in an urn, and the wrong slots draw from it.
        cap = self._most_alike(self.shots - self.wrong_count(draws))
        urn = np.broadcast_to((self.ways - 1) * cap[:, 0], (len(draws), self.ways))
        tickets = draws.distinct("intruders", urn, self.shots)
        shift = 1 + np.take_along_axis(tickets, self._turns(draws), -1) // cap
        return self._replace_with_spares(draws, (np.arange(self.ways)[:, None] + shift) % self.ways)


class Paired(Corruption):
    """All of a label's wrong images come from one other class, which no other label shares."""

    allows_one_shot = True

    @property
    def spare_images(self) -> int:
        return self.most_wrong

    def apply(self, draws: Draws, classes: int) -> Slots:
        partner = np.tile(np.arange(self.ways), (len(draws), 1))
        attempt = 0
        while (redraw := (partner == np.arange(self.ways)).any(-1)).any():
            partner[redraw] = draws.permutation(f"partners {attempt}", self.ways)[redraw]
            attempt += 1
        return self._replace_with_spares(draws, partner[..., None])


class Outlier(Corruption):
    """Wrong images come from the split's classes outside the episode."""

    allows_one_shot = True
    spare_classes = 1

    @property
    def spare_images(self) -> int:
        return self.ways * self.most_wrong

    def apply(self, draws: Draws, classes: int) -> Slots:
        outsider = draws.integers("outsiders", classes - self.ways, self.ways, self.shots)
        return self._replace_with_spares(draws, self.ways + outsider)


class Flip(Corruption):
    """Each label flips on its own to another class, but every class keeps a right label."""

    uneven = True

    def apply(self, draws: Draws, classes: int) -> Slots:
        clean = super().apply(draws, classes)
        luck = draws.uniform("flips", self.ways, self.shots)
        flipped = luck < self._flip_rate()
        flipped &= ~(flipped.all(-1, keepdims=True) & (luck == luck.max(-1, keepdims=True)))
        shift = 1 + draws.integers("shift", self.ways - 1, self.ways, self.shots)
        return Slots(clean.source, clean.rank, (clean.given + flipped * shift) % self.ways)

    def _flip_rate(self) -> float:
        """Solve p - p^shots / shots = noise for p, which makes up for the labels put back."""
        rates = np.linspace(0, 1, 1001)
        return float(np.interp(self.noise, rates - rates**self.shots / self.shots, rates))


@dataclass(frozen=True)
class Lookalike(Corruption):
    """Each class's hardest supports take the label of the class that they most resemble.

    Resemblance is the cosine to a class's mean, measured from the episode's centre and divided by
    its deviation. A support's hardness is how much more it resembles another class than its own.
    Both choices are softmax draws on `sharpness` times the score, so near 0 they are random.
    """

    uneven = reads_features = True

    sharpness: float = 4.0

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive("corruption.sharpness", self.sharpness)

    def relabel(self, draws: Draws, support: np.ndarray, means: np.ndarray) -> np.ndarray:
        centre = means.mean(1, keepdims=True)
        points, directions = _unit(support - centre[:, None]), _unit(means - centre)
        resemblance = points @ directions[:, None].mT  # [episodes, ways, shots, ways]
        resemblance *= self.sharpness / resemblance.std((1, 2, 3), keepdims=True).clip(1e-12)
        is_own = np.eye(self.ways, dtype=bool)[:, None]
        rivals = np.where(is_own, -np.inf, resemblance)
        hardness = rivals.max(-1) - (resemblance * is_own).sum(-1)
        hardness += draws.gumbel("hard", self.ways, self.shots)
        wrong = (-hardness).argsort(-1).argsort(-1) < self.wrong_count(draws)
        mistaken_for = (rivals + draws.gumbel("mistaken", *rivals.shape[1:])).argmax(-1)
        return np.where(wrong, mistaken_for, np.arange(self.ways)[:, None])


class Given(Corruption):
    """Uses the data's own noisy labels: the sampler draws each class's supports by them."""

    reads_given_labels = True

    def __post_init__(self) -> None:
        if self.noise:
            raise InputError("corruption=given takes its noise from the data: leave noise out.")


CORRUPTIONS: dict[str, type[Corruption]] = {
    kind.__name__.lower(): kind
    for kind in (Permute, Symmetric, Paired, Outlier, Flip, Lookalike, Given)
}
"""The built-in noise models by name, for the library. Each has a file in `conf/corruption`."""


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-30)

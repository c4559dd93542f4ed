"""Any tester as a scikit-learn classifier over feature vectors."""

import copy
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data
from torch import Tensor, nn

from rnnp.defaults import DEFAULT_TESTER, MAX_COMPARED, require_size
from rnnp.episode import Tester, identity
from rnnp.errors import InputError, require_choice, require_count
from rnnp.estimator.familiarity import Familiarity
from rnnp.estimator.groups import Supports, judge_in_groups
from rnnp.estimator.inputs import (
    as_descriptions,
    as_groups,
    as_mask,
    as_views,
    require_labels,
    untensored,
    within_range,
)
from rnnp.estimator.judge import Judge
from rnnp.estimator.migration import upgraded
from rnnp.estimator.misnamed import misnamed
from rnnp.estimator.queries import in_turns, require_numbers
from rnnp.estimator.unlabelled import MOST_LANDMARKS, Questions, choose_landmarks, doubt_of
from rnnp.estimator.verdicts import Verdicts
from rnnp.nets.frame import far_offset
from rnnp.nets.samples import even_sample, turns
from rnnp.testers import TESTERS
from rnnp.testers.evidence import Informed

# Of a set too large to compare in full, familiarity and the check of the names learn from a sample.
SAMPLE, SAMPLE_PER_CLASS = 4000, 8  # It has whichever of these sizes is the greater.
MOST_CHECKED = 1000  # So many checked examples join it, since each may show a rare look.


class FewShotClassifier(ClassifierMixin, BaseEstimator):
    """Classify feature vectors from a few examples per class, some of them mislabelled.

    Args:
        tester: A built-in tester's name, or a `Tester` class.
        tester_params: Arguments for its constructor.
        adapter: A module from prototypes to prototypes, such as a FEAT network's `adapter`.
        backbone_fingerprint: Of the backbone that made the features. Only a tester whose weights
            fit one backbone, such as TraNFS, needs it.
        views: The widths of the blocks that make up the features, such as several layers of a
            backbone, its output first. The classifier learns how far to trust each.
        descriptions: For each class's label, a vector in the space of the last view that says what
            its name means. They are trusted as far as the labels bear them out.

    Attributes:
        classes_: The labels, sorted. They name the columns of `predict_proba`.
        label_quality_: Per example given to `fit`, how likely its label is right, from 0 to 1.
        flagged_: Per example, whether its label deserves a second look.
        suggested_labels_: Per example, its likeliest class if it is flagged, else its own label.
        example_familiarity_: Per example, its `familiarity` to the other examples.
        misnamed_: Each class that doesn't look like its description, with the class whose
            description it does look like, or None.
        unlabelled_proba_: [pile, classes]: each unlabelled row's chances, judged by all the others.
        unlabelled_: The rows of the pile that were learned from. Given in the place of the whole
            pile, they make the same model.
    """

    # A splitter's groups, such as patients, need not be shots of one thing.
    __metadata_request__fit: ClassVar = {"groups": False}
    # Cross-validation sets this, so that its fits learn only what `predict_proba` needs.
    _only_predicts = False

    def __init__(
        self,
        tester: str | Callable[..., Tester] = DEFAULT_TESTER,
        tester_params: Mapping[str, Any] | None = None,
        adapter: nn.Module | None = None,
        backbone_fingerprint: str | None = None,
        views: Sequence[int] | None = None,
        descriptions: Mapping[Any, ArrayLike] | None = None,
    ) -> None:
        self.tester = tester
        self.tester_params = tester_params
        self.adapter = adapter
        self.backbone_fingerprint = backbone_fingerprint
        self.views = views
        self.descriptions = descriptions

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        checked: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        unlabelled: ArrayLike | None = None,
        strangers: ArrayLike | None = None,
    ) -> Self:
        """Learn from the examples, [examples, features], and judge their labels.

        Args:
            checked: Per example, whether a person confirmed its label. Those are never doubted.
            groups: Per example, a number. Those with the same one are shots of one thing:
                they can't vouch for each other, or outvote the rest of their class.
            unlabelled: [pile, features]: more rows from the same source, in any mix of classes.
            strangers: [rows, features]: examples of none of the classes.
        """
        tester = build_tester(self.tester, self.tester_params)
        self._check_backbone(tester)
        require_labels(y)
        support, labels = validate_data(
            self, untensored(X), untensored(y), dtype=[np.float64, np.float32], order="C", copy=True
        )
        check_classification_targets(labels)
        classes, given = np.unique(labels, return_inverse=True)
        checked, groups = as_mask(checked, len(given)), as_groups(groups, len(given))
        views = as_views(self.views, support.shape[1])
        texts = as_descriptions(self.descriptions, classes, views[-1])
        pile = self._more_rows("unlabelled", unlabelled, support)
        strangers = self._more_rows("strangers", strangers, support).copy()
        require_size(len(given) + len(strangers), len(classes))
        tester.check_size(len(given) + len(strangers))
        offset = far_offset(support)
        examples = Supports.of(within_range(support - offset), given, checked, groups)
        examples = examples.with_checked_class(strangers - offset)
        tester.check(int(examples.labels.max()) + 1, int(np.bincount(examples.labels).max()))

        dtype = torch.from_numpy(support).dtype
        self.classes_, self.support_, self.given_ = classes, support, given
        self.checked_, self.groups_, self.offset_ = checked, groups, offset
        self.strangers_, self.tester_ = strangers, tester.to(dtype).eval()
        self.adapter_ = copy.deepcopy(self.adapter)
        if self.adapter_ is not None:
            self.adapter_.to("cpu", dtype).eval()
        landmarks, places = choose_landmarks(pile, support, len(classes))
        self.unlabelled_ = pile[landmarks]
        adapter = identity if self.adapter_ is None else self.adapter_
        judge = Judge(self.tester_, adapter, views, texts, self.unlabelled_ - offset)
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            supports, informed, verdicts = judge_in_groups(examples, judge)
            self.head_, self.reader_ = informed.head, informed.reader
            if not self._only_predicts:
                self._keep_verdicts(verdicts, texts)
                self._learn_familiarity(supports, verdicts)
                self._answer_pile(informed, pile, places)
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """[queries, classes]. A query's row never depends on the other queries."""
        return in_turns(lambda rows: self._chances(self._logits(rows)), self._queries(X)).numpy()

    def familiarity(self, X: ArrayLike) -> np.ndarray:
        """[queries]: the chance that each is of any of the classes, and not something else."""
        return in_turns(self._familiarity, self._queries(X)).numpy()

    def predict(self, X: ArrayLike) -> np.ndarray:
        """[queries]: the likeliest of `classes_`."""
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]

    def answer(self, query: Tensor) -> tuple[Tensor, Tensor]:
        """`predict_proba` and `familiarity` as one function of a tensor, which can be traced."""
        logits = self._logits(query)
        return self._chances(logits), self._familiarity(query, logits)

    def next_questions(self, count: int = 10) -> np.ndarray:
        """Up to `count` rows of the unlabelled pile, the most useful to label first."""
        check_is_fitted(self)
        require_count("count", count, 0)
        if self.questions_ is None:
            return np.empty(0, int)
        step = len(self.support_) // MOST_LANDMARKS + 1
        points, support = (
            self.reader_(self._centred(rows))[0]
            for rows in (self.questions_.points, torch.from_numpy(self.support_[::step]))
        )
        return self.questions_.first(count, points, support)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(upgraded(state))

    def _check_backbone(self, tester: Tester) -> None:
        try:
            tester.check_backbone(self.backbone_fingerprint)
        except InputError as error:
            if self.backbone_fingerprint is not None:
                raise
            raise InputError(
                f"tester={self.tester} fits only the backbone that it was trained on: give "
                "backbone_fingerprint=rnnp.nets.network.backbone_fingerprint(BACKBONE) for the "
                f"one that made these features, or choose another tester, such as {DEFAULT_TESTER}."
            ) from error

    def _more_rows(self, name: str, rows: ArrayLike | None, support: np.ndarray) -> np.ndarray:
        if rows is None or np.shape(rows := untensored(rows))[:1] == (0,):
            return support[:0]
        try:
            return validate_data(self, rows, dtype=support.dtype, order="C", reset=False)
        except ValueError as error:
            raise InputError(
                f"`{name}` must be rows of {support.shape[1]} finite numbers, like those of X "
                f"({str(error).splitlines()[0]})"
            ) from error

    def _keep_verdicts(self, verdicts: Verdicts, texts: np.ndarray | None) -> None:
        """Set the attributes that judge the labels. Strangers come last, and are left out."""
        own = verdicts.take(np.arange(len(self.given_)))
        self.label_quality_, self.flagged_, suggested = own.quality, own.flagged, own.suggested
        is_known = suggested < len(self.classes_)
        self.suggested_labels_ = self.classes_[np.where(is_known, suggested, self.given_)]
        names, rows = self.classes_.tolist(), np.unique(self.groups_, return_index=True)[1]
        rows = rows[~self.flagged_[rows]]
        found = {}
        if texts is not None:
            rows = rows[_sample(self.support_[rows], self.given_[rows], self.checked_[rows])]
            found = misnamed(self.support_[rows], self.given_[rows], texts)
        self.misnamed_ = {names[c]: None if to is None else names[to] for c, to in found.items()}

    def _learn_familiarity(self, supports: Supports, verdicts: Verdicts) -> None:
        ways = len(self.classes_)
        own = slice(np.count_nonzero(supports.labels < ways))  # Strangers come last.
        verdicts = verdicts.take(np.unique(supports.of_example, return_index=True)[1][own])
        points = self.reader_.uncentred(torch.from_numpy(supports.features[own])[None])[0]
        rows = _sample(supports.features[own], supports.labels[own], supports.checked[own])
        belief, groups = verdicts.take(rows).belief(ways), supports.groups[rows]
        self.familiarity_ = Familiarity.fit(points[rows], *map(torch.from_numpy, (belief, groups)))
        members = rows[self.familiarity_.rows.numpy()]
        others = np.setdiff1d(np.arange(len(points)), members)
        chance = points.new_empty(len(points))
        chance[members] = self.familiarity_.held_out.to(chance)
        for turn in turns(len(others)):
            chance[others[turn]] = self.familiarity_.chance(points[others[turn]])
        familiar = chance.numpy() * (1 - verdicts.chance_of(ways))
        familiar = np.where(supports.checked[own], 1, familiar)
        self.example_familiarity_ = familiar[supports.of_example[: len(self.given_)]]

    def _answer_pile(self, informed: Informed, pile: np.ndarray, places: np.ndarray) -> None:
        """Set the pile's chances and questions. `places` is as `choose_landmarks` gives it."""
        self.questions_: Questions | None = None
        self.unlabelled_proba_ = np.empty((len(pile), len(self.classes_)), pile.dtype)
        if not len(pile):
            return
        rows, place = _as_tensor(pile), torch.from_numpy(places)
        doubt = rows.new_empty(len(rows))
        for turn in turns(len(rows)):
            logits = require_numbers(self._pile_logits(informed, rows[turn], place[turn]))
            self.unlabelled_proba_[turn], doubt[turn] = self._chances(logits), doubt_of(logits)
        self.questions_ = Questions.of(rows, doubt)

    def _pile_logits(self, informed: Informed, rows: Tensor, place: Tensor) -> Tensor:
        logits = rows.new_empty(len(rows), len(self.classes_) + bool(len(self.strangers_)))
        if informed.unlabelled_logits is not None:
            logits[place >= 0] = informed.unlabelled_logits[0, place[place >= 0]]
        if (place < 0).any():  # The rest are answered as queries that come from the same pile.
            logits[place < 0] = (self._logits(rows[place < 0])[None] + informed.log_shares)[0]
        return logits

    def _queries(self, X: ArrayLike) -> Tensor:
        check_is_fitted(self)
        dtype = self.support_.dtype
        return _as_tensor(validate_data(self, untensored(X), dtype=dtype, order="C", reset=False))

    def _centred(self, rows: Tensor) -> Tensor:
        """Take any far offset off [rows, dim], and make them one episode."""
        return (rows - torch.as_tensor(self.offset_))[None]

    def _logits(self, query: Tensor) -> Tensor:
        return self.head_.logits(self._centred(query))[0]

    def _chances(self, logits: Tensor) -> Tensor:
        return logits[:, : len(self.classes_)].softmax(-1)

    def _familiarity(self, query: Tensor, logits: Tensor | None = None) -> Tensor:
        chance = self.familiarity_.chance(self.reader_.uncentred(self._centred(query))[0])
        if not len(self.strangers_):
            return chance
        logits = self._logits(query) if logits is None else logits
        return chance * (1 - logits.softmax(-1)[:, -1])


def _sample(features: np.ndarray, labels: np.ndarray, checked: np.ndarray) -> np.ndarray:
    """The numbers of the rows to learn from, in rising order."""
    if len(labels) <= MAX_COMPARED:
        return np.arange(len(labels))
    rows = even_sample(features, labels, max(SAMPLE, SAMPLE_PER_CLASS * (labels.max() + 1)))
    of_checked = even_sample(features[checked], labels[checked], MOST_CHECKED)
    return np.union1d(rows, np.flatnonzero(checked)[of_checked])


def _as_tensor(rows: np.ndarray) -> Tensor:
    return torch.from_numpy(rows if rows.flags.writeable else rows.copy())


def build_tester(
    tester: str | Callable[..., Tester], params: Mapping[str, Any] | None = None
) -> Tester:
    """Build a tester from its name or class. One that needs images is refused."""
    if isinstance(tester, Tester):
        raise InputError("Give the tester's class, not an instance, and use tester_params.")
    if not callable(tester):
        require_choice("tester", tester, TESTERS)
    constructor = tester if callable(tester) else TESTERS[tester]
    signature = inspect.signature(constructor)
    try:
        signature.bind(**(params or {}))
    except TypeError as error:
        settings = [name for name in signature.parameters if name not in ("args", "kwargs")]
        raise InputError(
            f"tester={tester} cannot be built ({error}): "
            f"its settings are {', '.join(settings) or 'none'}."
        ) from error
    with torch.random.fork_rng(devices=[]):  # Layers draw their first weights at random.
        built = constructor(**(params or {}))
    if built.needs_pixels:
        raise InputError(
            f"tester={tester} works on images, not features: choose another, "
            f"such as {DEFAULT_TESTER}."
        )
    return built

"""Any tester as a scikit-learn classifier over feature vectors."""

import copy
import inspect
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, Self, cast

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data
from torch import Tensor, nn

from rnnp.defaults import DEFAULT_TESTER, SURE, require_size
from rnnp.episode import Tester, identity
from rnnp.errors import InputError, require_choice, require_count
from rnnp.estimator import stored
from rnnp.estimator.beliefs import flags, label_quality, suggestions
from rnnp.estimator.copies import find_copies, first_copies
from rnnp.estimator.groups import Supports
from rnnp.estimator.guessed_groups import guessed_groups
from rnnp.estimator.inputs import (
    Votes,
    as_class_numbers,
    as_descriptions,
    as_groups,
    as_mask,
    as_originals,
    as_rows,
    as_truth,
    as_views,
    as_votes,
    for_every_row,
    labels_and_mask,
    untensored,
    within_range,
)
from rnnp.estimator.judge import Judge
from rnnp.estimator.learning import learn
from rnnp.estimator.migration import upgraded
from rnnp.estimator.neighbours import nearest
from rnnp.estimator.promise import DROPPED, OUTDATED, ROUNDING, Promise, choose_promise, sureness
from rnnp.estimator.queries import as_tensor, in_turns, probes
from rnnp.estimator.strangers import placed
from rnnp.estimator.trials import trials_among
from rnnp.estimator.unlabelled import Sample, hashes_of_rows, most_landmarks
from rnnp.labels.feature_file import are_blank, without_blanks
from rnnp.labels.names import GAP
from rnnp.nets.frame import far_offset
from rnnp.testers import TESTERS, Sieve
from rnnp.util.arguments import as_share
from rnnp.util.console import say, say_once

REFITTED = (
    "This model was fitted by another release of rnnp, so its examples are fitted again, and its "
    "answers may differ a little. Save it again to skip that."
)
PROMISE, PROBED = "promise", "promise_probed"  # Their names among the stored tensors.
# The attributes that `restore` sets again.
LEARNED = (
    *("fit_", "_tester_logits", "beliefs_", "label_quality_", "flagged_", "suggested_labels_"),
    *("example_familiarity_", "unlabelled_proba_", "misnamed_", "has_trials_", "promise_"),
)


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
        is_labelled_: Per row of X, whether it is an example, and not a row of the pile.
        beliefs_: Per example, the chances of its likeliest classes and of none. The next four
            attributes are read from it.
        label_quality_: Per example given to `fit`, how likely its label is right, from 0 to 1.
        flagged_: Per example, whether its label deserves a second look.
        suggested_labels_: Per example, its likeliest class if its label is probably wrong.
        example_familiarity_: Per example, the chance that it is of any of the classes.
        has_trials_: Whether checks have shown how far to trust the unchecked labels. Until then,
            `label_quality_` misses the mistakes that look right.
        misnamed_: Each class that doesn't look like its description, with the class whose
            description it does look like, or None.
        unlabelled_proba_: [pile, classes]: each unlabelled row's chances, judged by all the others.
        unlabelled_: The rows of the pile that were learned from. Given in the place of the whole
            pile, they make the same model.
        promise_: The bound on the error that `calibrate` has shown, or None.
    """

    promise_: Promise | None

    # A splitter's groups, such as patients, need not be shots of one thing.
    __metadata_request__fit: ClassVar = {"groups": False}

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
        original_labels: ArrayLike | None = None,
        votes: Votes | None = None,
    ) -> Self:
        """Learn from the examples, [examples, features], and judge their labels.

        Args:
            y: The labels. Rows with the number -1 start the pile, unless -1 is a point on a scale,
                as beside 0 and 1 alone.
            checked: Per example, whether a person confirmed its label. Those are never doubted.
            groups: Per example, a number. Those with the same one are shots of one thing:
                they can't vouch for each other, or outvote the rest of their class. By default, the
                copies and near-copies of a row form a group.
            unlabelled: [pile, features]: more rows from the same source, in any mix of classes.
            strangers: [rows, features]: examples of none of the classes.
            original_labels: Per example, its label before it was checked, or None. How many the
                checks overturned shows how far to trust the labels that nobody has checked.
                Those of the strangers may follow.
            votes: Per example, the (label, worker) pairs from which its label was chosen. Each
                worker is trusted as far as the other votes and the features bear them out. The
                model learns from the votes that win, and judges the labels in `y`.
        """
        evidence = checked, groups, unlabelled, strangers, original_labels, votes
        return self._learn(self.take_examples(X, y, *evidence))

    def take_examples(
        self,
        X: ArrayLike,
        y: ArrayLike,
        checked: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        unlabelled: ArrayLike | None = None,
        strangers: ArrayLike | None = None,
        original_labels: ArrayLike | None = None,
        votes: Votes | None = None,
    ) -> tuple[np.ndarray, Sample]:
        """Check and keep what `fit` is given, and return the pile and its draw. Learn nothing."""
        tester = build_tester(self.tester, self.tester_params)
        self._check_backbone(tester)
        y, is_labelled = labels_and_mask(y)
        rows, labels = validate_data(
            self, untensored(X), y, dtype=[np.float64, np.float32], order="C"
        )
        support, labels = without_blanks("X", rows)[is_labelled], labels[is_labelled]
        with warnings.catch_warnings():  # One example a class is no sign of a regression here.
            warnings.filterwarnings("ignore", "The number of unique classes")
            check_classification_targets(labels)
        classes, given = np.unique(labels, return_inverse=True)
        checked = as_mask(checked, len(rows))
        groups = (
            guessed_groups(support, given) if groups is None else as_groups(groups, is_labelled)
        )
        views = as_views(self.views, support.shape[1])
        texts = as_descriptions(self.descriptions, classes, views[-1])
        pile = self._more_rows("unlabelled", unlabelled, support)
        pile = pile if is_labelled.all() else np.concatenate([rows[~is_labelled], pile])
        strangers = self._more_rows("strangers", strangers, support).copy()
        originals = as_originals(original_labels, classes, checked, len(strangers))
        checked, originals = checked[is_labelled], np.delete(originals, np.where(~is_labelled))
        cast_votes = as_votes(votes, classes, is_labelled)
        require_size(len(given) + len(strangers), len(classes))
        tester.check_size(len(given))
        tester.check(len(classes), int(np.bincount(given).max()))

        dtype = torch.from_numpy(support).dtype
        if getattr(self, "promise_", None):
            say(DROPPED)
        for name in LEARNED:  # If learning fails, no earlier fit may answer for these classes.
            self.__dict__.pop(name, None)
        # `set_params` may change these two later, and a file must name the tester of its fit.
        self.tester_choice_ = self.tester, copy.copy(self.tester_params)
        self.views_, self.descriptions_ = views, texts
        self.classes_, self.support_, self.given_ = classes, support, given
        self.checked_, self.groups_, self.originals_ = checked, groups, originals
        self.strangers_, self.tester_ = strangers, tester.to(dtype).eval()
        self.is_labelled_, self.votes_ = is_labelled, cast_votes
        sample = Sample.of(pile, support)
        self.unlabelled_ = pile[sample.originals[: most_landmarks(len(given))]]
        self.adapter_ = copy.deepcopy(self.adapter)
        if self.adapter_ is not None:
            self.adapter_.to("cpu", dtype).eval()
        return pile, sample

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the chances, [queries, classes]. No query's row depends on the other queries."""
        return in_turns(self._chances, self._queries(X)).numpy()

    def familiarity(self, X: ArrayLike) -> np.ndarray:
        """Return the chance that each query is of any of the classes, and not something else."""
        return in_turns(self._familiarity, self._queries(X)).numpy()

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the likeliest of `classes_` for each query."""
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]

    def answer(self, query: Tensor) -> tuple[Tensor, Tensor]:
        """Compute `predict_proba` and `familiarity` from a tensor, in a way that can be traced.

        A traced function can't refuse a row of zeros, so it answers one with zeros.
        """
        blank = cast(Tensor, are_blank(cast(np.ndarray, query)))
        chances, familiarity = self._chances(query), self._familiarity(query)
        return chances.masked_fill(blank[:, None], 0), familiarity.masked_fill(blank, 0)

    def calibrate(
        self,
        X: ArrayLike,
        y: ArrayLike,
        max_error: float | str = 0.02,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Promise that at most `max_error` of the sure answers are wrong, 19 times in 20.

        The promise holds for rows like these, which must be a random sample with right labels. A
        label that is none of `classes_` marks a stranger, for which any class is a mistake. Rows
        that the model was fitted on don't count, even after rounding. Every other row counts in
        the error, but those that share one of `groups`, or else copies, are at most one trial.
        """
        bound = as_share("max_error", max_error)
        query, labels = self._queries(X), as_truth(y, self.classes_)
        check_consistent_length(query, labels)
        fitted = np.concatenate([self.support_, self.strangers_, self.unlabelled_])
        sample, every = query.numpy(), np.ones(len(query), bool)
        groups = first_copies(sample) if groups is None else as_groups(groups, every)
        is_new = Sample.of(sample, fitted).places >= 0
        is_new &= find_copies(sample, fitted, hashes_of_rows(fitted))[0] < 0
        rows = ~np.isin(groups, groups[~is_new])
        confidence, likeliest = in_turns(self._best, query).numpy()[rows].T
        is_wrong = self.classes_[likeliest.astype(int)].astype(object) != labels[rows]
        self.promise_ = choose_promise(confidence, is_wrong, bound, groups[rows])
        return self

    def is_sure(self, X: ArrayLike) -> np.ndarray:
        """Tell whether each query fits a class, with a confidence of at least `threshold`."""
        return in_turns(self._best, self._queries(X)).numpy()[:, 0] >= self.threshold

    @property
    def threshold(self) -> float:
        """The confidence from which an answer is sure. Without a promise, it bounds no error."""
        return promise.threshold if (promise := getattr(self, "promise_", None)) else SURE

    def neighbours(
        self,
        X: ArrayLike,
        count: int = 3,
        *,
        of_class: ArrayLike | None = None,
        leave_out: ArrayLike | None = None,
    ) -> np.ndarray:
        """Find the examples most like each query, as [queries, count] rows of the X given to `fit`.

        The most alike comes first, and -1 fills the places for which there are too few. Rows are
        compared as the tester sees them, with each view weighed as far as it is trusted.

        Args:
            of_class: A label, or one for each query. Only the examples with that label are named.
            leave_out: For each query, its own row among the examples, or -1. That row is never
                named, and nor are the others of its group.
        """
        query, rows = self._queries(X), np.flatnonzero(self.is_labelled_)
        require_count("count", count)
        classes = as_class_numbers(of_class, self.classes_, len(query))
        group_of_row = np.append(for_every_row(self.is_labelled_, self.groups_, -1), -1)
        avoided = group_of_row[as_rows(leave_out, len(self.is_labelled_), len(query))]
        found = np.empty((len(query), count), int)
        for number in np.unique(classes):
            asks, offered = classes == number, (self.given_ == number) | (number < 0)
            sides = query[asks], torch.from_numpy(self.support_[offered])
            ours, theirs = (in_turns(self._compared, side) for side in sides)
            near = nearest(ours, theirs, count, avoided[asks], self.groups_[offered])
            found[asks] = np.append(rows[offered], -1)[near]
        return found

    def next_questions(self, count: int = 10) -> np.ndarray:
        """Choose up to `count` rows of the pile to label: a varied start, then the least sure."""
        check_is_fitted(self, "fit_")
        require_count("count", count, 0)
        return self.fit_.questions[:count].copy()

    def stored_fit(self) -> tuple[str, dict[str, Tensor]]:
        """Return what was learned as named tensors, after the version of their engine."""
        tensors = stored.named_tensors(self.fit_)
        if self.promise_:
            tensors[PROMISE] = torch.tensor(self.promise_, dtype=torch.float64)
            tensors[PROBED] = self._probed()
        return stored.version(), tensors

    def restore(
        self,
        version: str,
        tensors: Mapping[str, Tensor],
        pile: tuple[np.ndarray, Sample] | None = None,
    ) -> Self:
        """Finish `take_examples` with what `stored_fit` gave, or by fitting if that is too old."""
        if version != stored.version():
            say_once(REFITTED)
            if PROMISE in tensors:
                say(DROPPED)
            return self._learn(pile)
        fit = stored.from_named_tensors(tensors)
        if fit.classes is None:  # Only Sieve's head is stored.
            self._learn()
        self._adopt(fit)
        if PROMISE not in tensors:
            return self
        if (self._probed() - tensors[PROBED]).abs().max() <= ROUNDING:
            max_error, threshold, size, share = tensors[PROMISE].tolist()
            self.promise_ = Promise(max_error, threshold, int(size), share)
        else:
            say(OUTDATED)
        return self

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the examples and named tensors, so that any later release can open them."""
        state = dict(super().__getstate__())
        if "fit_" in state:
            state = {k: v for k, v in state.items() if k not in LEARNED}
            state["_stored"] = self.stored_fit()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state if "_stored" in state else upgraded(state))
        kept, answers = state.pop("_stored", None), state.pop("_pile_answers", None)
        super().__setstate__(state)
        if kept is None:
            return
        self.tester_.to(torch.from_numpy(self.support_[:0].copy()).dtype).eval()
        self.restore(*kept)
        if answers:
            self._adopt(self.fit_._replace(pile_chances=answers[0], questions=answers[1]))

    def _learn(self, taken: tuple[np.ndarray, Sample] | None = None) -> Self:
        """Learn, and answer the pile that was taken, or else the part of it that is kept."""
        pile, places = taken or (self.unlabelled_, Sample.of(self.unlabelled_, self.support_))
        offset = far_offset(self.support_)
        adapter = identity if self.adapter_ is None else self.adapter_
        judge = Judge(
            self.tester_, adapter, self.views_, self.descriptions_, self.unlabelled_ - offset
        )
        support = within_range(self.support_ - offset if offset.any() else self.support_)
        examples = Supports.of(support, self.given_, self.checked_, self.groups_)
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)  # So that fitting again gives the same head.
            fit, self._tester_logits = learn(
                judge, examples, self.originals_, self.votes_, self.strangers_, pile, places, offset
            )
        # Rounding depends on the layout in memory, so the fit gets the layout of a loaded one.
        return self._adopt(stored.from_named_tensors(stored.named_tensors(fit)))

    def _adopt(self, fit: stored.Fit) -> Self:
        """Set the attributes that are read from a fit."""
        self.fit_, self.beliefs_, self.unlabelled_proba_ = fit, fit.beliefs, fit.pile_chances
        if fit.classes is not None:
            answer = cast(Sieve, self.tester_).network.answer
            self._tester_logits = partial(answer, fit.classes)
        labels, names = self.given_, self.classes_.tolist()
        by_row = partial(for_every_row, self.is_labelled_)
        self.label_quality_ = by_row(label_quality(fit.beliefs, labels, self.checked_), np.nan)
        self.flagged_ = by_row(flags(fit.beliefs, labels), False)
        self.example_familiarity_ = by_row(1 - fit.beliefs.none, np.nan)
        self.suggested_labels_ = by_row(self.classes_[suggestions(fit.beliefs, labels)], GAP)
        self.promise_ = None
        self.has_trials_ = bool((trials_among(self.originals_, labels) >= 0).any())
        self.misnamed_ = {names[c]: None if to < 0 else names[to] for c, to in fit.misnamed}
        return self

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
            valid = validate_data(self, rows, dtype=support.dtype, order="C", reset=False)
        except ValueError as error:
            raise InputError(
                f"`{name}` must be rows of {support.shape[1]} finite numbers, like those of X "
                f"({str(error).splitlines()[0]})"
            ) from error
        return without_blanks(f"`{name}`", valid)

    def _queries(self, X: ArrayLike) -> Tensor:
        check_is_fitted(self, "fit_")
        dtype = self.support_.dtype
        rows = validate_data(self, untensored(X), dtype=dtype, order="C", reset=False)
        return as_tensor(without_blanks("X", rows))

    def _chances(self, query: Tensor) -> Tensor:
        query = query - torch.as_tensor(self.fit_.offset)
        return self.fit_.evidence.logits(self._tester_logits, query[None])[0].softmax(-1)

    def _best(self, query: Tensor) -> Tensor:
        """Return each query's `sureness` and the number of its likeliest class, [queries, 2]."""
        chances, familiarity = self.answer(query)
        confidence = sureness(familiarity[:, None] * chances, familiarity)
        return torch.stack([confidence, chances.argmax(1)], 1)

    @torch.no_grad()
    def _probed(self) -> Tensor:
        """Answer a few fixed queries, which show whether the tester changed since it was saved."""
        chances, familiarity = self.answer(probes(as_tensor(self.support_)))
        return torch.stack([chances.amax(1), familiarity])

    def _compared(self, rows: Tensor) -> Tensor:
        points = self.fit_.evidence.read((rows - torch.as_tensor(self.fit_.offset))[None])[0]
        return placed(points, [points.shape[1]])

    def _familiarity(self, query: Tensor) -> Tensor:
        points = placed(query - torch.as_tensor(self.fit_.offset), self.views_)
        return self.fit_.strangeness.log_odds(points).sigmoid()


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

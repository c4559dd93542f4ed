"""Any tester as a scikit-learn classifier over feature vectors."""

import copy
import inspect
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data
from torch import Tensor, nn

from rnnp.defaults import DEFAULT_TESTER, require_size
from rnnp.episode import Prediction, Task, Tester, identity
from rnnp.errors import InputError, require_choice
from rnnp.testers import TESTERS

QUERIES_PER_CALL = 1024  # More take memory; fewer take time, as each call redoes the supports.
FLAG_BELOW = 0.5  # A label is flagged when it is more likely wrong than right.


class FewShotClassifier(ClassifierMixin, BaseEstimator):
    """Classify feature vectors from a few examples per class, some of them mislabelled.

    Args:
        tester: A built-in tester's name, or a `Tester` class.
        tester_params: Arguments for its constructor.
        adapter: A module from prototypes to prototypes, such as a FEAT network's `adapter`.
        backbone_fingerprint: Of the backbone that made the features. Only a tester whose weights
            fit one backbone, such as TraNFS, needs it.

    Attributes:
        classes_: The labels, sorted. They name the columns of `predict_proba`.
        label_quality_: Per example given to `fit`, how likely its label is right, from 0 to 1.
        flagged_: Per example, whether its label deserves a second look.
        suggested_labels_: Per example, its likeliest class if it is flagged, else its own label.
    """

    def __init__(
        self,
        tester: str | Callable[..., Tester] = DEFAULT_TESTER,
        tester_params: Mapping[str, Any] | None = None,
        adapter: nn.Module | None = None,
        backbone_fingerprint: str | None = None,
    ) -> None:
        self.tester = tester
        self.tester_params = tester_params
        self.adapter = adapter
        self.backbone_fingerprint = backbone_fingerprint

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Keep the examples, [examples, features], and judge their labels."""
        tester = build_tester(self.tester, self.tester_params)
        self._check_backbone(tester)
        support, labels = validate_data(
            self, _plain(X), _plain(y), dtype=[np.float64, np.float32], order="C", copy=True
        )
        check_classification_targets(labels)
        classes, given, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        require_size(len(given), len(classes))
        tester.check(len(classes), int(sizes.max()))

        dtype = torch.from_numpy(support).dtype
        self.classes_, self.support_, self.given_ = classes, support, given
        self.tester_ = tester.to(dtype).eval()
        self.adapter_ = copy.deepcopy(self.adapter)
        if self.adapter_ is not None:
            self.adapter_.to("cpu", dtype).eval()
        self._judge_labels()
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """[queries, classes]. A query's row never depends on the other queries."""
        check_is_fitted(self)
        query = validate_data(self, _plain(X), dtype=self.support_.dtype, order="C", reset=False)
        return self._logits(query).softmax(-1).numpy()

    def predict(self, X: ArrayLike) -> np.ndarray:
        """[queries]: the likeliest of `classes_`."""
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]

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

    def _judge_labels(self) -> None:
        answer = self._ask(self.support_[:1])
        if answer.support_logits is None:
            logits = self._logits(self.support_)
        else:
            logits = answer.support_logits[0]
        belief = logits.softmax(-1).numpy()
        in_given = belief[np.arange(len(belief)), self.given_]
        if answer.support_quality is None:
            # Such beliefs rank the classes, but are not chances that a threshold could cut.
            self.label_quality_, self.flagged_ = in_given, in_given < belief.max(1)
        else:
            self.label_quality_ = answer.support_quality[0].numpy()
            self.flagged_ = self.label_quality_ < FLAG_BELOW
        suggested = np.where(self.flagged_, belief.argmax(1), self.given_)
        self.suggested_labels_ = self.classes_[suggested]

    def _logits(self, query: np.ndarray) -> Tensor:
        turns = np.split(query, range(QUERIES_PER_CALL, len(query), QUERIES_PER_CALL))
        return torch.cat([self._ask(turn).logits[0] for turn in turns])

    @torch.no_grad()
    def _ask(self, query: np.ndarray) -> Prediction:
        """Run the tester on one episode: all the examples, and these queries."""
        support = torch.tensor(self.support_)
        labels = nn.functional.one_hot(torch.tensor(self.given_)).to(support)
        adapt = identity if self.adapter_ is None else self.adapter_
        answer = self.tester_(Task(support[None], labels[None], torch.tensor(query)[None], adapt))
        if answer.logits.isnan().any():
            raise InputError("The features are too large to compare: scale them down.")
        return answer


def build_tester(
    tester: str | Callable[..., Tester], params: Mapping[str, Any] | None = None
) -> Tester:
    """A tester that works on features alone, from its name or class."""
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
    built = constructor(**(params or {}))
    if built.needs_pixels:
        raise InputError(
            f"tester={tester} works on images, not features: choose another, "
            f"such as {DEFAULT_TESTER}."
        )
    return built


def _plain(values: Any) -> Any:
    """A tensor as an array, whatever its device, gradient or precision."""
    if not isinstance(values, Tensor):
        return values
    values = values.detach().cpu()
    return (values.float() if values.dtype in (torch.bfloat16, torch.half) else values).numpy()

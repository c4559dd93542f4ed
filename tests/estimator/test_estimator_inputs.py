"""Rows with no label, rows of zeros and sparse rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline

from rnnp import FewShotClassifier
from rnnp.errors import InputError
from support import blobs

FEATURES, TRUTH = blobs(classes=3, per_class=12, noise=0.4)
IS_LABELLED = np.arange(36) % 3 > 0
LABELS = np.where(IS_LABELLED, TRUTH, -1)
LABELS[1] = 2  # A wrong label.
NAMES = np.array(["ant", "bee", "cat", -1], object)


@pytest.mark.parametrize(
    "labels",
    [LABELS, LABELS * 1.0, torch.tensor(LABELS), pd.Series(NAMES[LABELS]), [*NAMES[LABELS]]],
)
def test_minus_one_is_no_label_and_verdicts_keep_the_rows_of_x(labels):
    model = pickle.loads(pickle.dumps(FewShotClassifier("nnp").fit(FEATURES, labels)))
    given = np.array(labels.tolist() if hasattr(labels, "tolist") else labels, object)
    assert model.classes_.tolist() == [given[2], given[13], given[25]]
    assert (len(model.unlabelled_proba_), model.flagged_.nonzero()[0].tolist()) == (12, [1])
    assert model.suggested_labels_[:3].tolist() == [-1, given[2], given[2]]
    assert np.array_equal(np.isnan(model.label_quality_), ~IS_LABELLED)


def test_minus_one_gives_a_pipeline_its_pile():
    checked, groups = np.arange(36) == 4, np.arange(36) // 2
    pipeline = make_pipeline(PCA(8), FewShotClassifier("nnp"))
    pipeline.fit(
        FEATURES, LABELS, fewshotclassifier__checked=checked, fewshotclassifier__groups=groups
    )
    rows = PCA(8).fit_transform(FEATURES)
    known = rows[IS_LABELLED], LABELS[IS_LABELLED]
    direct = FewShotClassifier("nnp").fit(
        *known,
        checked=checked[IS_LABELLED],
        groups=groups[IS_LABELLED],
        unlabelled=rows[~IS_LABELLED],
    )
    np.testing.assert_allclose(pipeline[-1].unlabelled_proba_, direct.unlabelled_proba_)
    np.testing.assert_allclose(pipeline[-1].label_quality_[IS_LABELLED], direct.label_quality_)


@pytest.mark.parametrize("classes", [[-1, 0, 1], [-2, -1, 5], ["-1", "2", "3"]])
def test_minus_one_is_a_class_on_a_scale_or_as_text(classes):
    model = FewShotClassifier("nnp").fit(FEATURES, np.array(classes)[TRUTH])
    assert model.classes_.tolist() == classes


def test_an_earlier_pickle_keeps_its_class_minus_one():
    state = vars(FewShotClassifier("nnp").fit(FEATURES, TRUTH)) | {"classes_": np.array([-1, 2, 3])}
    del state["is_labelled_"]
    model = FewShotClassifier()
    model.__setstate__(state)
    assert (model.predict(FEATURES[:1]).tolist(), len(model.flagged_)) == ([-1], 36)


def test_rows_of_zeros_are_refused_wherever_they_are_given():
    failed, model = FEATURES * (np.arange(36) != 7)[:, None], FewShotClassifier("nnp")
    model.fit(FEATURES, TRUTH)
    for call in (
        model.predict,
        model.familiarity,
        lambda rows: model.fit(rows, TRUTH),
        lambda rows: model.fit(FEATURES, TRUTH, unlabelled=rows),
        lambda rows: model.fit(FEATURES, TRUTH, strangers=rows),
    ):
        with pytest.raises(InputError, match=r"only zeros in 1 .* row 7"):
            call(failed)
        with pytest.raises(TypeError, match=r"(?i)sparse.*toarray"):
            call(scipy.sparse.csr_array(FEATURES))


def test_among_a_few_measurements_zero_is_a_value():
    assert FewShotClassifier("nnp").fit([[0, 0], [1, 1]], [0, 1]).predict([[0, 0]]) == [0]

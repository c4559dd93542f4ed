import numpy as np

from rnnp.data.features import features_of


def test_leaving_classes_out_gives_no_class_to_a_row_that_had_no_given_label():
    arrays = {
        "features": np.eye(4),
        "labels": np.array(["a", "b", "b", "c"]),
        "given_labels": np.array(["b", "", "a", "c"]),
    }
    kept = features_of(arrays, "the arrays").of_classes(np.array([1, 2]))
    assert kept.classes == ("b", "c")
    assert kept.labels.tolist() == [0, 0, 1]
    assert kept.given_labels.tolist() == [-1, -1, 1]

"""A classifier that an earlier release pickled keeps its examples, and is fitted again."""

import lzma
import pickle
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone

from rnnp import FewShotClassifier
from rnnp.util.console import say_once

RELEASED = Path(__file__).parents[1] / "released"
ANSWERS = {r: dict(np.load(RELEASED / f"0.3.0/answers-{r}.npz")) for r in ("0.2.0", "0.3.0")}
CASES = [(r, name) for r in ANSWERS for name in ANSWERS[r] if name not in ("features", "labels")]


@cache
def pickles(release):
    return pickle.loads(lzma.decompress((RELEASED / f"0.3.0/pickles-{release}.xz").read_bytes()))


@pytest.mark.parametrize(("release", "name"), CASES)
def test_every_tester_of_every_release(release, name, capsys):
    say_once.cache_clear()
    model, stored = pickle.loads(pickles(release)[name]), ANSWERS[release]
    assert "fitted again" in capsys.readouterr().err
    features, queries = stored["features"], stored["features"][30:]
    np.testing.assert_array_equal(model.support_, features[:18])
    assert model.given_.tolist() == stored["labels"].tolist()
    assert model.checked_.nonzero()[0].tolist() == [5]
    assert model.groups_.tolist() == [*range(17), 14]
    is_clear = stored[name].max(1) > 2 * np.sort(stored[name])[:, -2]
    # The two examples that share a group now count as one, which moves a query between two classes.
    assert (model.predict(queries) != stored[name].argmax(1))[is_clear].sum() <= 1
    assert model.score(queries, np.arange(12) % 3) > 0.9
    assert (model.familiarity(-5 * queries) < 0.5).all()

    say_once.cache_clear()
    again = pickle.loads(pickle.dumps(model))
    assert not capsys.readouterr().err
    np.testing.assert_array_equal(again.predict_proba(queries), model.predict_proba(queries))
    if name != "own_sieve":  # Its weights are in the pickle, but no longer where it found them.
        assert clone(model).fit(features, np.arange(42) % 3).predict(queries).shape == (12,)


@pytest.mark.parametrize("release", ANSWERS)
def test_the_bundled_sieve_becomes_todays_and_a_users_own_stays(release):
    bundled, own = (pickle.loads(pickles(release)[name]) for name in ("sieve", "own_sieve"))
    examples = {"checked": own.checked_, "groups": own.groups_}
    for model, params in (bundled, {}), (own, {"weights": str(RELEASED / "format_2/sieve")}):
        today = FewShotClassifier("sieve", params).fit(own.support_, own.given_, **examples)
        np.testing.assert_allclose(model.label_quality_, today.label_quality_, atol=1e-6)


def test_the_pile_and_the_strangers_stay():
    model = pickle.loads(pickles("0.3.0")["evidence"])
    assert (len(model.unlabelled_), len(model.strangers_)) == (12, 3)
    assert model.unlabelled_proba_.argmax(1).tolist() == [0, 1, 2] * 4  # In the pile's own order.
    assert sorted(model.next_questions(99)) == [*range(12)]

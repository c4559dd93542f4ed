"""Opening a `FewShotClassifier` that release 0.2.0 or 0.3.0 pickled.

Such a pickle holds every object of its fit. Those that no longer exist are read as plain tuples and
thrown away, since today's engine fits the examples again.
"""

import sys
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import numpy as np

from rnnp.episode import Tester
from rnnp.estimator.inputs import as_descriptions, as_views
from rnnp.testers import TESTERS, Sieve

GONE = {
    "rnnp.estimator.familiarity": ("Familiarity", "Norms"),
    "rnnp.estimator.unlabelled": ("Questions",),
    "rnnp.testers.checked": ("_joined_logits",),
    "rnnp.testers.evidence.combining": ("Answerer", "Reader"),
    "rnnp.testers.familiarity": ("Familiarity",),
    "rnnp.testers.sieve.blocks": ("answer_each",),
    "rnnp.testers.sieve.calibration": ("Calibration",),
    "rnnp.testers.sieve.landmarks": ("Landmarks", "LinearHead"),
    "rnnp.testers.evidence.pile": ("Pile", "Settings"),
}


class Gone(tuple):
    """Stands in for any type or function in `GONE` while a pickle is read."""

    def __new__(cls, *fields: Any) -> "Gone":
        return super().__new__(cls, fields)


def upgraded(state: dict[str, Any]) -> dict[str, Any]:
    """Return such a classifier's settings and examples, in the form that today's pickles have."""
    state = {"views": None, "descriptions": None} | state
    if "support_" not in state:
        return state
    settings = {key: value for key, value in state.items() if not key.endswith("_")}
    params = settings["tester_params"] or {}
    if "most_at_once" in params:  # It chose between two engines.
        settings["tester_params"] = {key: params[key] for key in params.keys() - {"most_at_once"}}
    none = state["support_"][:0]
    kept = {"unlabelled_": none, "strangers_": none} | {k: state[k] for k in KEPT if k in state}
    kept["originals_"] = np.full(len(kept["given_"]) + len(kept["strangers_"]), -1)
    kept["votes_"] = np.zeros((3, 0), int)
    kept["is_labelled_"] = state["given_"] >= 0  # Then, -1 was a class like any other.
    kept["tester_choice_"] = settings["tester"], settings["tester_params"]
    kept["views_"] = views = as_views(state["views"], none.shape[1])
    kept["descriptions_"] = as_descriptions(state["descriptions"], state["classes_"], views[-1])
    if state.get("questions_"):  # The pile itself was not kept, so its answers must be.
        kept["_pile_answers"] = state["unlabelled_proba_"], state["questions_"][0]
    return settings | kept | {"tester_": _todays_tester(state), "_stored": ("", {})}


KEPT = (
    *("n_features_in_", "feature_names_in_", "classes_", "support_", "given_", "checked_"),
    *("groups_", "unlabelled_", "strangers_", "adapter_"),
)


def _todays_tester(state: dict[str, Any]) -> Tester:
    """Build a built-in tester anew, but keep any weights that a user gave it."""
    tester, params = state["tester_"], dict(state["tester_params"] or {})
    if isinstance(tester, Sieve):
        is_own = params.get("weights", "bundled") != "bundled" or callable(state["tester"])
        today = Sieve()
        tester.take_weights((tester if is_own else today).state_dict())
        tester.most_at_once = today.most_at_once
        return tester
    is_plain = isinstance(state["tester"], str) and not tester.state_dict()
    return TESTERS[state["tester"]](**params) if is_plain else tester


# A pickle names the classifier first, which imports this module before any of those is looked up.
for _path, _names in GONE.items():
    _module = import_module(_path) if find_spec(_path) else ModuleType(_path)
    sys.modules[_path] = _module
    vars(_module).update(dict.fromkeys(_names, Gone))

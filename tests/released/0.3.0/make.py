"""Write the files of this folder, and their answers.

Run it here, with release 0.3.0 installed and its tests/ on the path, and never with later code.
With release 0.2.0 and the argument 0.2.0, it writes that release's pickles of every tester.
"""

import json
import lzma
import os
import pickle
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

from rnnp import FewShotClassifier
from rnnp.testers import TESTERS

HERE, RELEASE = Path.cwd(), (*sys.argv, "0.3.0")[1]
rng = np.random.default_rng(0)
truth = np.tile(np.arange(3), 14)
features = (2 * rng.normal(size=(3, 8))[truth] + rng.normal(size=(42, 8))).astype(np.float32)
labels, examples, pile = np.r_[1, truth[1:18]], features[:18], features[18:30]
given = {"checked": np.arange(18) == 5, "groups": np.r_[np.arange(17), 14]}


def classifiers():
    own = {"weights": "../format_2/sieve"}
    yield "own_sieve", FewShotClassifier("sieve", own).fit(examples, labels, **given)
    for name, build in TESTERS.items():
        if name != "tranfs" and not build().needs_pixels:
            yield name, FewShotClassifier(name).fit(examples, labels, **given)
    if RELEASE == "0.3.0":
        names = {label: features[truth == label, 4:].mean(0) for label in range(3)}
        more = given | {"unlabelled": pile, "strangers": -features[:3]}
        for name, params in ("evidence", None), ("blocks", {"most_at_once": 0}):
            model = FewShotClassifier(tester_params=params, views=[4, 4], descriptions=names)
            yield name, model.fit(examples, labels, **more)


def write_pickles():
    models = dict(classifiers())
    answers = {name: model.predict_proba(features[30:]) for name, model in models.items()}
    pickles = {name: pickle.dumps(model) for name, model in models.items()}
    (HERE / f"pickles-{RELEASE}.xz").write_bytes(lzma.compress(pickle.dumps(pickles)))
    np.savez(HERE / f"answers-{RELEASE}.npz", features=features, labels=labels, **answers)


def write_models():
    from live_support import TABLE, labelling
    from photo_support import make_checkpoint, make_photos, save_photo
    from rnnp import fit_photos

    photos, backbone = make_photos(Path("photos")), make_checkpoint(Path("tiny.ckpt"))
    shutil.copy(photos / "green/green-0.png", photos / "green/again.png")  # A group of two.
    for seed in range(3):
        save_photo(Path(f"photos/_none/{seed}.png"), "red", 20 + seed)
        save_photo(Path(f"pile/green-{30 + seed}.png"), "green", 30 + seed)
    with labelling("photos", "pile") as page:
        page.answer("green-6", "green")
        page.answer("green-30", "green")
        page.answer("blue-1", None)
    shutil.copy(TABLE, HERE / "live.csv")
    for name, tester in ("sieve", None), ("own_sieve", str(HERE / "../format_2/sieve")):
        model = fit_photos(["photos", "pile", TABLE], name, backbone=backbone, tester=tester)
        (HERE / f"{name}.safetensors.xz").write_bytes(lzma.compress(Path(name).read_bytes()))
    kept = model.examples
    counts = {"rows": len(kept), "checked": kept.checked.sum(), "pile": kept.is_unlabelled.sum()}
    (HERE / "counts.json").write_text(json.dumps({k: int(n) for k, n in counts.items()}) + "\n")


def write_pickled_models():
    from rnnp import PhotoModel, fit_photos, predict_photos

    np.savez("rows", features=examples, labels=labels, checked=given["checked"])
    models = fit_photos("rows.npz", "saved", tester="nnp"), PhotoModel.load("saved")
    for model in models:
        next(predict_photos(model, "rows.npz"))  # This fills its caches.
    (HERE / "pickled-models.xz").write_bytes(lzma.compress(pickle.dumps(models)))


write_pickles()
if RELEASE == "0.3.0":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write_models()
        write_pickled_models()

"""Running an exported model under ONNX Runtime, beside the model that it came from."""

from collections.abc import Iterator

import numpy as np
import onnx
import onnxruntime
import torch

from rnnp.errors import InputError, describe
from rnnp.estimator.queries import probes
from rnnp.photos.embedding.encoder import CPU
from rnnp.photos.embedding.inference import drawn_pictures, embed
from rnnp.photos.export.onnx_graph import ANSWERS, FEATURES, PIXELS
from rnnp.photos.model import PhotoModel

ROUNDING = 1e-3  # How far a chance may be off, or the features relative to their length.
PHOTOS = {(400, 300): 3, (300, 300): 1, (100, 400): 1}  # The number of trial photos of each size.


def require_same_answers(exported: onnx.ModelProto, model: PhotoModel) -> None:
    """Refuse an export that fails to run, or whose answers differ from the model's."""
    try:
        gaps: list[float] = []
        alone = exported
        if model.encoder.has_backbone:
            gaps += _gaps_on_pictures(_session(exported), model)
            alone = onnx.utils.Extractor(exported).extract_model([FEATURES], ANSWERS)
        # Drawn pictures fit no class and so hide faults. Try rows near the examples too.
        near = probes(torch.tensor(model.classifier.support_, dtype=torch.float32)).numpy()
        gaps += _gaps(_session(alone).run(ANSWERS, {FEATURES: near}), model, near)
    except Exception as error:  # ONNX Runtime's errors share no other class.
        raise _refusal(model, f"fails under ONNX Runtime ({describe(error)[:200]})") from error
    if not (gap := np.max(gaps)) <= ROUNDING:
        raise _refusal(model, f"gives other answers than the model (by {gap:.2g})")


def _gaps_on_pictures(session: onnxruntime.InferenceSession, model: PhotoModel) -> Iterator[float]:
    encoder = model.encoder
    for size, count in PHOTOS.items():
        pixels = np.stack([encoder.framing.crop(each) for each in drawn_pictures(size)[:count]])
        *answers, features = session.run([*ANSWERS, FEATURES], {PIXELS: pixels})
        expected = embed(encoder.network.backbone, pixels, CPU)
        yield float(np.linalg.norm(features - expected) / np.linalg.norm(expected))
        yield from _gaps(answers, model, features)


def _session(exported: onnx.ModelProto) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # Only fatal errors are logged.
    content = exported.SerializeToString()
    return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])


def _gaps(answers: list[np.ndarray], model: PhotoModel, features: np.ndarray) -> list[float]:
    """Return how far the confidence and the familiarity are off. `sure` follows from those."""
    guesses = model.classifier.predict_proba(features), model.classifier.familiarity(features)
    expected = model.checked_photos(features).overrule(*map(torch.tensor, (features, *guesses)))
    pairs = zip(answers[:2], expected, strict=True)
    return [np.abs(own - right.numpy()).max() for own, right in pairs]


def _refusal(model: PhotoModel, fault: str) -> InputError:
    return InputError(
        f"As ONNX, {model.encoder.name} with the tester {model.tester} {fault}, so nothing was "
        "written: upgrade torch, onnxscript and onnxruntime, or fit with another --tester or "
        "--backbone."
    )

"""The ONNX graph of a fitted model: any backbone, and then the classifier on each row."""

import copy
import io
import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper
from onnxscript.ir.passes.common import ClearMetadataAndDocStringPass
from torch import Tensor, nn

from rnnp.defaults import DEFAULT_TESTER
from rnnp.errors import InputError, describe
from rnnp.estimator import FewShotClassifier
from rnnp.estimator.promise import sureness
from rnnp.nets.backbone import Backbone
from rnnp.photos.embedding.encoder import Encoder
from rnnp.photos.embedding.framing import WholeFrame, least_side
from rnnp.photos.model import PhotoModel

FORMAT = 3  # Format 2 has no `sure` or `promise`, and format 1 no outputs of text or `scales`.
OPSET = 20  # ONNX Runtime 1.22 runs it. A later PyTorch may default to a later one.
PIXELS, FEATURES, ANSWERS = "pixels", "features", ["confidence", "familiarity", "sure"]
LARGEST_FILE = 2**31 - 1  # Protocol Buffers' limit, in bytes.

OF_PHOTOS = (
    "A classifier of photos. `pixels` is uint8 RGB, [photos, height, width, 3], prepared as the "
    "metadata's `preprocessing` says. The output `features` is the backbone's. "
)
OF_FEATURES = "A classifier of `features`, [rows, dim]. A row of zeros gets zeros for an answer. "
DESCRIPTION = (
    "`confidence` has a column with each class's chance, in the order of the metadata's `classes`. "
    "A row sums to `familiarity`, the chance of being of any of them. `sure` says whether to rely "
    "on the likeliest class, within the metadata's `promise` if there is one. The outputs "
    "`classes` and `preprocessing` repeat that metadata, which JavaScript can't read."
)
READING = (
    "Decode a JPEG file at 1/2, 1/4 or 1/8 of its size if its shorter side stays at least "
    "least_side. If it has more than 8 bits, map the two values of `scales` for its kind, integers "
    "or floats, to 0 and 255, then clip and round. Turn the photo upright by its EXIF data, and "
    "lay it on white, as 8-bit RGB. "
)
WHOLE_FRAME = (
    "Average blocks of 2^n x 2^n pixels, for the largest n that leaves the shorter side at least "
    "least_side. Let stretch be the square root of width / height, that ratio limited to between "
    "1 / max_aspect and max_aspect, and cells be size // cell. Resize, with antialiasing, to "
    "max(round(cells * stretch), 1) cells across and max(round(cells / stretch), 1) down."
)
CENTRE_CROP = (
    "Unless it is size x size, resize it, with antialiasing, to a shorter side of resize, "
    "rounding the longer one down, and crop the central size x size."
)


def as_onnx(model: PhotoModel) -> onnx.ModelProto:
    """Trace the model, and add the metadata that tells a program how to use it."""
    classifier = _classifier_graph(model)  # This comes first, since it is quicker to fail.
    encoder, rows = model.encoder, f"{model.encoder.noun}s"
    describe_value, kinds = helper.make_tensor_value_info, onnx.TensorProto
    features = describe_value(FEATURES, kinds.FLOAT, [rows, sum(encoder.views)])
    if encoder.has_backbone:
        exported = backbone_graph(encoder)
    else:
        empty = helper.make_graph([], "classifier", [features], [])
        versions = {"ir_version": classifier.ir_version, "opset_imports": classifier.opset_import}
        exported = helper.make_model(empty, **versions)
    # Some testers choose their arithmetic by the number of queries, so rows go to them singly.
    scan = helper.make_node(
        "Scan", [FEATURES], ANSWERS, "classifier", body=classifier.graph, num_scan_inputs=1
    )
    graph = exported.graph
    graph.node.append(scan)
    del graph.output[:], graph.value_info[:]
    graph.output.append(describe_value("confidence", kinds.FLOAT, [rows, len(model.classes)]))
    graph.output.append(describe_value("familiarity", kinds.FLOAT, [rows]))
    metadata = {"format": str(FORMAT), "classes": json.dumps(model.classes), "tester": model.tester}
    texts = {"classes": model.classes}
    if encoder.has_backbone:
        graph.output.append(features)
        metadata |= {"backbone": encoder.name, "preprocessing": json.dumps(_preprocessing(encoder))}
        texts["preprocessing"] = [metadata["preprocessing"]]
    # No node leads to these outputs: ONNX Runtime 1.24 and 1.25 fail to fold one with a long text.
    for name, lines in texts.items():
        encoded, shape = [str(line).encode(errors="replace") for line in lines], [len(lines)]
        graph.initializer.add(name=name, data_type=kinds.STRING, dims=shape, string_data=encoded)
        graph.output.append(describe_value(name, kinds.STRING, shape))
    # This comes last, so that a program that takes the outputs by their order still works.
    graph.output.append(describe_value("sure", kinds.BOOL, [rows]))
    if promise := model.classifier.promise_:
        metadata["promise"] = json.dumps(promise._asdict())
    exported.producer_name, exported.producer_version = "rnnp", version("rnnp")
    exported.doc_string = (OF_PHOTOS if encoder.has_backbone else OF_FEATURES) + DESCRIPTION
    helper.set_model_props(exported, metadata)
    return exported


def _preprocessing(encoder: Encoder) -> dict[str, Any]:
    framing = encoder.framing
    is_whole = isinstance(framing, WholeFrame)
    method, steps = ("whole_frame", WHOLE_FRAME) if is_whole else ("centre_crop", CENTRE_CROP)
    numbers = asdict(framing) | {"least_side": least_side(framing), "scales": encoder.scales or {}}
    return {"method": method, **numbers, "steps": READING + steps}


class _Embed(nn.Module):
    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, pixels: Tensor) -> Tensor:
        return self.backbone(pixels.permute(0, 3, 1, 2).float())


class _Classify(nn.Module):
    def __init__(self, model: PhotoModel) -> None:
        super().__init__()
        fitted, self.checked = _in_32_bits(model.classifier), model.checked_photos()
        # The exporter finds the tester's and the adapter's weights only among our attributes.
        self.fitted, self.tester, self.adapter = fitted, fitted.tester_, fitted.adapter_
        self.threshold = model.classifier.threshold

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Answer one row, [dim]: each class's confidence, the familiarity, and if it is sure."""
        query = features[None]
        confidences, familiarity = self.checked.overrule(query, *self.fitted.answer(query))
        sure = sureness(confidences, familiarity) >= self.threshold
        return confidences[0], familiarity[0], sure[0]


def _in_32_bits(fitted: FewShotClassifier) -> FewShotClassifier:
    """Return the classifier in float32, since ONNX Runtime lacks many operators for float64."""
    if fitted.support_.dtype == np.float32:
        return fitted
    twin = copy.deepcopy(fitted)
    for name in "support_", "strangers_", "unlabelled_":
        setattr(twin, name, getattr(twin, name).astype(np.float32))
    for module in filter(None, (twin.tester_, twin.adapter_)):
        module.float()
    engine, tensors = fitted.stored_fit()
    narrowed = {name: t.float() if t.is_floating_point() else t for name, t in tensors.items()}
    return twin.restore(engine, narrowed)


def _classifier_graph(model: PhotoModel) -> onnx.ModelProto:
    example = torch.tensor(model.classifier.support_[0], dtype=torch.float32)
    remedy = f"fit the model again with another --tester, such as {DEFAULT_TESTER}"
    with _refusing(f"The tester {model.tester}", remedy):
        traced = _traced(_Classify(model), example, FEATURES, ANSWERS, {})
    return onnx.compose.add_prefix(traced, "classifier/")


def backbone_graph(encoder: Encoder) -> onnx.ModelProto:
    backbone, framing = encoder.network.backbone, encoder.framing
    remedy = "fit the photos again with another --backbone, such as small"
    if sum(weights.nbytes for weights in backbone.parameters()) > LARGEST_FILE:
        raise InputError(f"{encoder.name} is over the 2 GB that one ONNX file holds: {remedy}.")
    width, height = framing.shape(4, 3) if isinstance(framing, WholeFrame) else [framing.size] * 2
    is_any_aspect = isinstance(framing, WholeFrame) and framing.max_aspect > 1
    axes = dict(enumerate(["photos", "height", "width"] if is_any_aspect else ["photos"]))
    example = torch.zeros(2, height, width, 3, dtype=torch.uint8)
    with _refusing(f"The backbone {encoder.name}", remedy):
        return _traced(_Embed(backbone), example, PIXELS, [FEATURES], axes)


@torch.no_grad()
def _traced(
    module: nn.Module, example: Tensor, name: str, outputs: list[str], free_axes: dict[int, str]
) -> onnx.ModelProto:
    program = torch.onnx.export(
        module.eval(),
        (example,),
        input_names=[name],
        output_names=outputs,
        dynamic_shapes=(dict.fromkeys(free_axes, torch.export.Dim.AUTO) or None,),
        opset_version=OPSET,
        dynamo=True,
        optimize=True,
        verbose=False,
    )
    assert program is not None
    ClearMetadataAndDocStringPass()(program.model)  # Stack traces would reveal local paths.
    traced = program.model_proto
    for axis, axis_name in free_axes.items():
        traced.graph.input[0].type.tensor_type.shape.dim[axis].dim_param = axis_name
    return traced


@contextmanager
def _refusing(part: str, remedy: str) -> Iterator[None]:
    """Turn the exporter's failure into one line, and silence the pages of advice that it prints."""
    disabled = logging.root.manager.disable
    logging.disable()
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    except torch.onnx.OnnxExporterError as error:
        cause = describe(error.__cause__ or error)[:100]
        raise InputError(f"{part} can't be exported to ONNX ({cause}): {remedy}.") from error
    finally:
        logging.disable(disabled)

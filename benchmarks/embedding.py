"""How fast photos become features, beside a plain 32-bit timm loop and the floors under both.

    python benchmarks/embedding.py [--onnx] [--built-in] [--backbone NAME] [--device cpu] [--tiny]
    python benchmarks/embedding.py --precisions float32 int8

The photos are generated, at 4:3. Every rate is the better of two passes, with the network loaded
and no photo in the cache. `--onnx` also times the network under ONNX Runtime, and
`--built-in` the backbones `small`, `siglip2` and `best`. `--precisions` times only the small
JPEG files, in each of those types.
"""

import argparse
import io
import os
import struct
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import timm
import torch
from PIL import Image
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from rnnp.nets.views import DINOV2, NETWORKS
from rnnp.photos.embedding.embed import CPU_BATCH, GPU_BATCH, embed_files, workers
from rnnp.photos.embedding.encoder import CPU, Encoder
from rnnp.photos.embedding.inference import drawn_pictures
from rnnp.util.devices import choose_device, quickest_dtype

BATCH = 16  # Of the plain loop.
SMALL_FILES = "500 x 375 JPEG"
FILES = {
    SMALL_FILES: ((500, 375), "JPEG", 48),
    "12-megapixel JPEG": ((4032, 3024), "JPEG", 16),
    "12-megapixel HEIC": ((4032, 3024), "HEIF", 8),
}
SAVING: dict[str, dict[str, Any]] = {
    "JPEG": {"quality": 90},
    "HEIF": {"quality": 50, "enc_params": {"preset": "ultrafast"}},
}


def make_files(folder: Path, size: tuple[int, int], kind: str, count: int) -> list[Path]:
    """Copies of one picture, with grain that makes its file as large as a camera's."""
    grain, content = Image.effect_noise(size, 40).convert("RGB"), io.BytesIO()
    Image.blend(drawn_pictures(size)[-1], grain, 0.1).save(content, kind, **SAVING[kind])
    paths = [folder / f"{size[0]}-{number}.{kind.lower()}" for number in range(count)]
    for path in paths:
        path.write_bytes(content.getvalue())
    return paths


def rate(photos: int, work: Callable[[], object], device: torch.device) -> float:
    passes = []
    for _ in range(2):
        start = time.perf_counter()
        with torch.inference_mode():
            work()
        torch.get_device_module(device).synchronize()
        passes.append(time.perf_counter() - start)
    return photos / min(passes)


class Plain:
    """What one would write with timm: the central square, in batches of 16."""

    def __init__(self, name: str, size: int, device: torch.device) -> None:
        is_fixed = getattr(timm.get_pretrained_cfg(name), "fixed_input_size", False)
        sized: dict[str, Any] = {"img_size": size} if is_fixed else {}
        self.network = timm.create_model(name, True, num_classes=0, **sized).eval().to(device)
        config = timm.data.resolve_model_data_config(self.network)
        self.transform = timm.data.create_transform(**config | {"input_size": (3, size, size)})
        self.device = device

    def __call__(self, paths: list[Path]) -> None:
        for start in range(0, len(paths), BATCH):
            photos = (Image.open(path).convert("RGB") for path in paths[start : start + BATCH])
            self.network(torch.stack([*map(self.transform, photos)]).to(self.device)).cpu()


def ours(paths: list[Path], encoder: Encoder, device: torch.device, previews: bool) -> None:
    for path in paths:  # A tail that no decoder reads, so that the cache knows none of them.
        with path.open("ab") as file:
            file.write(struct.pack(">I4s16s", 24, b"free", os.urandom(16)))
    outcomes = list(embed_files(paths, encoder, previews=previews, device=str(device)))
    assert not any(isinstance(outcome, str) for outcome in outcomes), outcomes


class Products(TorchFunctionMode):
    """Notes a network's matrix products and convolutions, to repeat them with nothing between."""

    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self.dtype = dtype
        self.counts: Counter[str] = Counter()
        self.calls: dict[str, Callable[[], object]] = {}

    def __torch_function__(
        self, function: Callable, types: object, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        if function is functional.scaled_dot_product_attention:
            self._note(lambda q, k, v: q @ k.mT @ v, args[:3])
        elif function is functional.linear:
            self._note(function, args[:2])
        elif function is functional.conv2d:
            self._note(function, args)
        return function(*args, **kwargs or {})

    def _note(self, function: Callable, args: tuple) -> None:
        key = str([getattr(each, "shape", each) for each in args])
        self.counts[key] += 1
        rounded = [
            each.to(self.dtype, copy=True) if torch.is_tensor(each) else each for each in args
        ]
        self.calls[key] = partial(function, *rounded)

    def repeat(self, _: object = None) -> None:
        for key in self.counts.elements():
            self.calls[key]()


def in_workers(work: Callable[[np.ndarray], object], batches: list[np.ndarray]) -> None:
    with workers(len(batches)) as pool:
        list(pool.map(work, batches))


def under_onnx_runtime(encoder: Encoder, pixels: np.ndarray) -> tuple[float, str]:
    start = time.perf_counter()
    import onnxruntime

    from rnnp.photos.export.onnx_graph import PIXELS, backbone_graph

    content = backbone_graph(encoder).SerializeToString()
    exported, options = time.perf_counter(), onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
    costs = f"{exported - start:.0f} s to export and {time.perf_counter() - exported:.1f} s to load"
    return rate(len(pixels), partial(session.run, None, {PIXELS: pixels}), CPU), costs


def network_rates(plain: Plain, encoder: Encoder, share: float, onnx: bool) -> dict[str, float]:
    device, size = plain.device, encoder.framing.size
    dtype = quickest_dtype(device)
    if not encoder.on(device, dtype).is_faithful(encoder.framing):
        dtype = torch.float32
    named = str(dtype).removeprefix("torch.")
    batch = [encoder.framing.crop(drawn_pictures((500, 375))[-1])]
    batch *= CPU_BATCH if device == CPU else GPU_BATCH
    batches = [np.stack(batch)] * max(round(8 * share), 1)
    pixels = np.concatenate(batches)
    images = torch.randn(len(pixels[:BATCH]), 3, size, size, device=device)
    works: dict[str, Callable[[np.ndarray], object]] = {}
    works[f"rnnp's network, in {named}"] = encoder.on(device, dtype)
    if dtype.is_floating_point:
        with torch.inference_mode(), Products(dtype) as products:
            plain.network(images[: len(batch)])
        works[f"the plain one's matrix products alone, in {named}"] = products.repeat
    rates = {"the plain loop's network": rate(len(images), partial(plain.network, images), device)}
    for name, work in works.items():
        rates[name] = rate(len(pixels), partial(in_workers, work, batches), device)
    if onnx:
        speed, costs = under_onnx_runtime(encoder, pixels[:BATCH])
        rates[f"ONNX Runtime, after {costs}"] = speed
    return rates


def print_built_in(paths: list[Path], device: torch.device) -> None:
    print("\n| backbone | photos/s | time beside small |\n| --- | ---: | ---: |")
    rates = {}
    for name in NETWORKS:
        work = partial(ours, paths, Encoder.named(name), device, previews=True)
        rates[name] = rate(len(paths), work, device)
        print(f"| {name} | {rates[name]:.1f} | {rates['small'] / rates[name]:.1f} |")


def print_precisions(paths: list[Path], plain: Plain, encoder: Encoder, names: list[str]) -> None:
    base = rate(len(paths), partial(plain, paths), plain.device)
    print(
        f"| type | photos/s | ratio |\n| --- | ---: | ---: |\n| the plain loop | {base:.1f} | 1 |"
    )
    for name in names:
        with mock.patch.dict(os.environ, RNNP_PRECISION=name):
            work = partial(ours, paths, encoder, plain.device, previews=False)
            own = rate(len(paths), work, plain.device)
        print(f"| {name} | {own:.1f} | {own / base:.2f} |", flush=True)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--backbone", default=DINOV2, help="a timm name")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--onnx", action="store_true")
    parser.add_argument("--share", type=float, default=1, help="of the usual number of photos")
    parser.add_argument("--built-in", action="store_true")
    parser.add_argument("--precisions", nargs="+", metavar="TYPE")
    parser.add_argument("--tiny", action="store_true", help="one small photo of each kind")
    options = parser.parse_args(arguments)
    share, shrink = (0, 25) if options.tiny else (options.share, 1)

    with tempfile.TemporaryDirectory() as scratch, mock.patch.dict(os.environ, RNNP_CACHE=scratch):
        device, encoder = choose_device(options.device), Encoder.named(options.backbone)
        plain = Plain(options.backbone, encoder.framing.size, device)

        def files_like(name: str) -> list[Path]:
            (width, height), kind, count = FILES[name]
            size, count = (width // shrink, height // shrink), max(round(count * share), 1)
            return make_files(Path(scratch), size, kind, count)

        if options.precisions:
            print_precisions(files_like(SMALL_FILES), plain, encoder, options.precisions)
            return
        print("| files | MB each | plain, photos/s | rnnp | ratio | with previews | ratio |")
        print("| --- | ---: | ---: | ---: | ---: | ---: | ---: |")
        for name in FILES:
            paths = files_like(name)
            base = rate(len(paths), partial(plain, paths), device)
            cells = [name, f"{paths[0].stat().st_size / 1e6:.2f}", f"{base:.1f}"]
            for previews in False, True:
                own = rate(len(paths), partial(ours, paths, encoder, device, previews), device)
                cells += [f"{own:.1f}", f"{own / base:.2f}"]
            print("|", " | ".join(cells), "|", flush=True)
        print("\n| with no decoding | photos/s | ratio |\n| --- | ---: | ---: |")
        rates = network_rates(plain, encoder, share, options.onnx)
        for name, speed in rates.items():
            print(f"| {name} | {speed:.1f} | {speed / next(iter(rates.values())):.2f} |")
        if options.built_in:
            print_built_in(files_like(SMALL_FILES), device)


if __name__ == "__main__":
    main()

"""Small photos, and a small network, for the tests of audit, fit and predict."""

import csv
import json
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from PIL import Image

from rnnp.nets.checkpoint import METADATA
from rnnp.nets.network import Network, build_backbone

COLOURS = {"red": (220, 30, 30), "green": (30, 220, 30), "blue": (30, 30, 220)}
MISFILED = {"red/green-6.png": "green", "blue/red-6.png": "red"}
TINY = ("--backbone", "tiny.ckpt")
ENCODED = {}  # Hundreds of tests save the same photos.


def save_photo(path, colour, seed=0, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    if (key := (path.suffix, colour, seed)) in ENCODED and not options:
        path.write_bytes(ENCODED[key])
        return path
    rng = np.random.default_rng([seed, *COLOURS[colour]])
    pixels = rng.normal(COLOURS[colour] + rng.normal(0, 8, 3), 10, (40, 48, 3))
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path, **options)
    if not options:
        ENCODED[key] = path.read_bytes()
    return path


def scene(seed):
    """Grey blots, with detail enough to tell a copy from another photo."""
    blots = np.random.default_rng(seed).integers(256, size=(18, 24), dtype="u1")
    return Image.fromarray(blots).resize((128, 96), Image.Resampling.BICUBIC).convert("RGB")


def make_photos(root, names=None):
    """Six photos per colour, and those of `MISFILED`. `names` renames the classes."""
    names = names or {}
    for colour in COLOURS:
        for seed in range(6):
            save_photo(root / names.get(colour, colour) / f"{colour}-{seed}.png", colour, seed)
    for path, colour in MISFILED.items():
        folder, name = path.split("/")
        save_photo(root / names.get(folder, folder) / name, colour, 6)
    return root


def make_checkpoint(path, model="protonet", seed=0):
    """Untrained, which is enough to tell colours apart."""
    backbone = {"family": "conv4", "image_size": 16, "channels": "rgb"}
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        network = Network(build_backbone(backbone), adapts=model == "feat")
    metadata = {"format": 1, "model": {"name": model}, "backbone": backbone}
    torch.save({METADATA: metadata, "state_dict": network.state_dict(prefix="network.")}, path)
    return path


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def publish(cache, model="timm/test_vit.r160_in1k", seed=0, depth=6, **preprocessing):
    """Put a tiny ViT in a Hugging Face cache, with the same weights on any machine."""
    import timm

    body, rng = timm.create_model("test_vit", depth=depth), np.random.RandomState(seed)
    weights = {
        name: torch.tensor(rng.randint(-64, 64, value.shape) / 256, dtype=torch.float32)
        for name, value in sorted(body.state_dict().items())
    }
    repository, commit = cache / f"models--{model.replace('/', '--')}", "0" * 40
    for folder in "refs", f"snapshots/{commit}":
        (repository / folder).mkdir(parents=True, exist_ok=True)
    (repository / "refs/main").write_text(commit)
    snapshot = repository / "snapshots" / commit
    safetensors.torch.save_file(weights, snapshot / "model.safetensors")
    config = {"architecture": "test_vit", "pretrained_cfg": body.pretrained_cfg | preprocessing}
    config["model_args"] = {"depth": depth}
    (snapshot / "config.json").write_text(json.dumps(config))
    return snapshot

"""Tiny stand-ins for DINOv2-small and SigLIP 2, so that the built-in backbones run offline."""

import json

import huggingface_hub
import safetensors.torch
import torch

from photo_support import publish
from rnnp.nets import siglip, views
from rnnp.nets.hub import PINNED

WORDS = ["<pad>", "<unk>", "a", "photo", "of", ".", "red", "green", "blue", "black", "bear"]
VIEWS = [64, 64, 64, 32]  # Those of the stand-in for `best`.
SIDE = {"hidden_size": 32, "intermediate_size": 128, "num_hidden_layers": 1}
SIDE |= {"num_attention_heads": 2}


def publish_stand_ins(hub):
    """Write both models into a Hugging Face cache. Return SigLIP's, as transformers has it."""
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import SiglipConfig, SiglipModel

    publish(hub)
    folder = hub / f"models--{siglip.MODEL.replace('/', '--')}"
    (snapshot := folder / "snapshots" / PINNED[siglip.MODEL]).mkdir(parents=True)

    config = {"text_config": SIDE | {"vocab_size": 50_000}, "vision_config": SIDE}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = SiglipModel(SiglipConfig(**config)).eval()
    (snapshot / "config.json").write_text(json.dumps(config))
    safetensors.torch.save_file(model.state_dict(), snapshot / "model.safetensors")
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(snapshot / "tokenizer.json"))
    return model


def use_stand_ins(hub, monkeypatch):
    """Make the built-in backbones load what `publish_stand_ins` wrote."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(hub))
    monkeypatch.setattr(views, "DINOV2", "test_vit.r160_in1k")
    monkeypatch.setattr(views, "INNER_BLOCKS", (4, 2))
    monkeypatch.setattr(siglip, "SHAPE", {"embed_dim": 32, "depth": 1, "num_heads": 2})

"""SigLIP 2, whose features of a photo lie close to those of words that describe it.

The image side runs as a timm model. transformers takes seconds to import, and only the text side,
which a fitted model doesn't need, uses it.
"""

import json
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor, nn

from rnnp.defaults import require_image_size
from rnnp.nets import hub
from rnnp.nets.backbone import Backbone, Preprocessing, Squared, Weights

MODEL = "google/siglip2-base-patch16-224"
DOWNLOAD_BYTES = 1_535_000_000  # One file holds both sides, and the text side is 3/4 of it.
SIZE, PATCH = 224, 16
SHAPE: dict[str, Any] = {"embed_dim": 768, "depth": 12, "num_heads": 12}
PROMPT, TOKENS = "a photo of {}", 64  # It was trained on texts that were padded to this length.
PROMPTS_PER_BATCH = 32
PUNCTUATION = re.compile(
    r'[_!"()*/:;?\[\]\\{}\u201c-\u201e]|[.,](?!\d)|[-\u2010-\u2015](?=[^\W\d]|\s)'
)
SAW_THE_WEB = (
    "SigLIP 2 was pre-trained on web images with their captions, which may include the test "
    "classes: these results are not comparable with the paper's."
)
# This maps transformers' names for the image side's weights to timm's.
RENAMED = {
    "embeddings.patch_embedding": "patch_embed.proj",
    "embeddings.position_embedding.weight": "pos_embed",
    "encoder.layers": "blocks",
    "layer_norm": "norm",
    "self_attn": "attn",
    "out_proj": "proj",
    "post_layernorm": "norm",
    "head.probe": "attn_pool.latent",
    "head.attention": "attn_pool",
    "head.layernorm": "attn_pool.norm",
    "head.mlp": "attn_pool.mlp",
}


class Siglip(Backbone):
    provenance = SAW_THE_WEB
    has_known_files = True
    reads_names = True

    def describe(self, names: Sequence[str]) -> Tensor:
        return text_features([prompt(name) for name in names])


def siglip2(image_size: int | None = None, pretrained: bool = True) -> Siglip:
    """Build SigLIP 2 base. It sees a photo squashed to a square, as it did in training."""
    if image_size is not None:
        require_image_size("backbone.image_size", image_size)
    import timm  # Takes seconds, and most runs don't need it.

    size = (image_size or SIZE) // PATCH * PATCH  # A part of a patch would go unseen.
    weights = _image_weights(size) if pretrained else None
    with torch.device("meta" if weights else "cpu"):  # This skips drawing random weights.
        body = timm.create_model(
            "vit_base_patch16_siglip_224",
            num_classes=0,
            img_size=size,
            act_layer="gelu_tanh",
            **SHAPE,
        )
    if weights:
        body.load_state_dict(weights, assign=True)
    preprocessing = Preprocessing(Squared(size, size, "bilinear"), (0.5,) * 3, (0.5,) * 3)
    settings = {"family": "siglip2", "image_size": image_size, "pretrained": pretrained}
    backbone = Siglip(body, SHAPE["embed_dim"], preprocessing, settings)
    backbone.is_resampled = pretrained and size != SIZE
    return backbone


def readable(name: str) -> str:
    """Turn a class's name into words: `BlackBear` and `012.Black_Bear` both give "black bear".

    Of a path through a taxonomy, such as `mammalia;felidae;bobcat`, only the last level is read.
    """
    name = re.sub(r"^\d{5}_([A-Z][a-z]+_){5}", "", name)  # iNaturalist's levels above the genus.
    slash = "|/" * (name.count("/") > 1)  # A single one is part of a name, as in AC/DC.
    levels = re.split(rf"[;|]|::|>(?![=\s]*\d){slash}", unicodedata.normalize("NFC", name))
    name = next((level.strip() for level in reversed(levels) if level.strip()), name)
    # Drop a leading number only if it looks like an index, so that `30_km_h` keeps its own.
    name = re.sub(r"^(n\d{8}[-_ ]|0\d+[-_. ]+|\d+\. ?)(?=[^\W\d_])", "", name)
    # A capital starts a word in NoDefect, ScratchA and PCBDefect, but not in iPhone or SUVs.
    return _plain(re.sub(r"(?<=[^\W\d_][a-zß-ÿ])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name))


def prompt(name: str, words: str | None = None) -> str:
    """Write the text that describes a class, from `words` if given, or else from its name."""
    return PROMPT.format(_plain(words) if words else readable(name))


def _plain(text: str) -> str:
    """Put text in lower case and drop its punctuation, as SigLIP 2's own code does.

    The marks that belong to a name or a number stay, as in B+, 2.5 or >50, to keep classes apart.
    """
    without_apostrophes = re.sub("['\u2018\u2019]", "", text.lower())
    return " ".join(PUNCTUATION.sub(" ", without_apostrophes).split())


@torch.no_grad()
def text_features(texts: Sequence[str]) -> Tensor:
    """Embed the texts on the CPU, as [texts, dim]. Compare them with images by their cosine."""
    tokens, network = _tokens(texts), _text_side()
    batches = tokens.split(PROMPTS_PER_BATCH)
    return torch.cat([network(input_ids=batch).pooler_output for batch in batches])


def _tokens(texts: Sequence[str]) -> Tensor:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(hub.fetch(MODEL, "tokenizer.json")))
    tokenizer.enable_truncation(TOKENS)
    tokenizer.enable_padding(length=TOKENS)
    # A file's name may hold bytes that are not text, which the tokenizer refuses.
    texts = [text.encode(errors="replace").decode() for text in texts]
    return torch.tensor([tokenizer.encode(text).ids for text in texts])


def _text_side() -> nn.Module:
    from transformers import SiglipTextConfig, SiglipTextModel

    config = json.loads(hub.fetch(MODEL, "config.json").read_bytes())["text_config"]
    weights = _weights("text_model.")
    with torch.device("meta"):
        network = SiglipTextModel(SiglipTextConfig(**config))
    network = getattr(network, "text_model", network)  # Before version 5, it had this wrapper.
    network.load_state_dict(weights, assign=True)
    network.embeddings.position_ids = torch.arange(TOKENS)[None]
    return network.eval()


def _image_weights(size: int) -> Weights:
    """Read the image side's weights, and lay them out for timm and for images of this size."""
    from timm.layers import resample_abs_pos_embed

    weights = {}
    for name, values in _weights("vision_model.").items():
        for theirs, timms in RENAMED.items():
            name = name.replace(theirs, timms)
        weights[name] = values
    for kind in "weight", "bias":
        for block in range(SHAPE["depth"]):
            parts = [weights.pop(f"blocks.{block}.attn.{part}_proj.{kind}") for part in "qkv"]
            weights[f"blocks.{block}.attn.qkv.{kind}"] = torch.cat(parts)
        query, *key_and_value = weights.pop(f"attn_pool.in_proj_{kind}").chunk(3)
        weights[f"attn_pool.q.{kind}"] = query.clone()
        weights[f"attn_pool.kv.{kind}"] = torch.cat(key_and_value)
    positions, grid = weights["pos_embed"][None], [size // PATCH] * 2
    return weights | {"pos_embed": resample_abs_pos_embed(positions, grid, num_prefix_tokens=0)}


def _weights(prefix: str) -> Weights:
    """Read the weights under `prefix`, and leave the rest of the file unread."""
    with safe_open(hub.fetch(MODEL, hub.WEIGHTS), "pt") as file:
        names = [name for name in file.keys() if name.startswith(prefix)]  # noqa: SIM118
        return {name.removeprefix(prefix): file.get_tensor(name) for name in names}

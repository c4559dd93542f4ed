"""Importing FEAT's weights, checked against a plain forward pass over FEAT's own key names."""

import os
from collections import OrderedDict

import pytest
import torch
from torch.nn import functional as F

from rnnp.errors import InputError
from rnnp.nets.checkpoint import read_checkpoint
from rnnp.nets.network import build_backbone
from rnnp.nets.weights import read_tensors


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def linear(name, *shape, bias=False):
    weight = torch.randn(shape)
    params = {f"{name}.weight": weight / weight[0].numel() ** 0.5}
    return params | ({f"{name}.bias": torch.randn(shape[0])} if bias else {})


def norm(name, width, keys=("weight", "bias", "running_mean", "running_var")):
    return {f"{name}.{key}": torch.rand(width) + 0.5 for key in keys}


def conv4(prefix="encoder.encoder"):
    params = {}
    for n, inputs in enumerate([3, 64, 64, 64]):
        params |= linear(f"{prefix}.{n}.0", 64, inputs, 3, 3, bias=True)
        params |= norm(f"{prefix}.{n}.1", 64)
    return params


def resnet12():
    params = {}
    for n, (inputs, width) in enumerate([(3, 64), (64, 160), (160, 320), (320, 640)], 1):
        block = f"encoder.layer{n}.0"
        for step in 1, 2, 3:
            params |= linear(f"{block}.conv{step}", width, width if step > 1 else inputs, 3, 3)
            params |= norm(f"{block}.bn{step}", width)
        params |= linear(f"{block}.downsample.0", width, inputs, 1, 1)
        params |= norm(f"{block}.downsample.1", width)
    return params


def adapter(dim=64):
    params = linear("slf_attn.fc", dim, dim, bias=True)
    for name in "w_qs", "w_ks", "w_vs":
        params |= linear(f"slf_attn.{name}", dim, dim)
    return params | norm("slf_attn.layer_norm", dim, ("weight", "bias"))


def convolve(params, maps, conv, bn):
    weight = params[f"{conv}.weight"]
    maps = F.conv2d(maps, weight, params.get(f"{conv}.bias"), padding=weight.shape[-1] // 2)
    keys = "running_mean", "running_var", "weight", "bias"
    return F.batch_norm(maps, *(params[f"{bn}.{key}"] for key in keys))


def standardise(images, mean, deviation):
    return (images - torch.tensor(mean)[:, None, None]) / torch.tensor(deviation)[:, None, None]


def naive_conv4(params, images):
    maps = standardise(images / 255, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    for block in (f"encoder.encoder.{n}" for n in range(4)):
        maps = F.max_pool2d(convolve(params, maps, f"{block}.0", f"{block}.1").relu(), 2)
    return F.max_pool2d(maps, 5).flatten(1)


def naive_resnet12(params, images):
    mean = [120.39586422, 115.59361427, 104.54012653]
    maps = standardise(images, mean, [70.68188272, 68.27635443, 72.54505529])
    for block in (f"encoder.layer{n}.0" for n in (1, 2, 3, 4)):
        shortcut = convolve(params, maps, f"{block}.downsample.0", f"{block}.downsample.1")
        for step in 1, 2, 3:
            maps = convolve(params, maps, f"{block}.conv{step}", f"{block}.bn{step}")
            maps = F.leaky_relu(maps + shortcut if step == 3 else maps, 0.1)
        maps = F.max_pool2d(maps, 2)
    return F.avg_pool2d(maps, 5).flatten(1)


def naive_adapter(params, means):
    p = {key.removeprefix("slf_attn."): value for key, value in params.items()}
    adapted, dim = [], means.shape[1]
    for mean in means:
        scores = torch.stack([(p["w_qs.weight"] @ mean) @ (p["w_ks.weight"] @ m) for m in means])
        shares = (scores / dim**0.5).softmax(0)
        mixed = sum(share * (p["w_vs.weight"] @ m) for share, m in zip(shares, means, strict=True))
        adapted.append(mean + p["fc.weight"] @ mixed + p["fc.bias"])
    return F.layer_norm(torch.stack(adapted), [dim], p["layer_norm.weight"], p["layer_norm.bias"])


@pytest.fixture
def save(tmp_path):
    def save(params, *, zipped=False):
        content = {"params": OrderedDict(params)}
        torch.save(content, tmp_path / "feat.pth", _use_new_zipfile_serialization=zipped)
        return tmp_path / "feat.pth"

    return save


def network_of(path, channels="rgb"):
    checkpoint = read_checkpoint(path)
    return checkpoint.network(build_backbone(checkpoint.backbone_settings | {"channels": channels}))


@pytest.mark.parametrize(
    ("backbone", "dim", "naive", "channels"),
    [(conv4, 64, naive_conv4, "rgb"), (resnet12, 640, naive_resnet12, "bgr")],
)
@torch.no_grad()
def test_an_imported_network_computes_what_feat_does(save, backbone, dim, naive, channels):
    params = backbone() | adapter(dim)
    network = network_of(save(params), channels)
    images, means = torch.randint(256, (1, 3, 84, 84), dtype=torch.uint8), torch.randn(5, dim)
    expected = naive(params, images.flip(1) if channels == "bgr" else images)
    torch.testing.assert_close(network.backbone(images), expected, rtol=1e-4, atol=1e-4)
    torch.testing.assert_close(network.adapt(means), naive_adapter(params, means))


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize(
    ("model", "make"),
    [
        ("protonet", conv4),
        (
            "protonet",
            lambda: conv4() | {"encoder.encoder.0.1.num_batches_tracked": torch.tensor(7)},
        ),
        ("protonet", lambda: conv4("module.encoder.encoder")),
        ("feat", lambda: conv4("encoder.module.encoder") | adapter()),
        ("pretrain", lambda: conv4("encoder") | linear("FC", 64, 64, bias=True)),
        ("pretrain", lambda: conv4() | linear("fc", 351, 64, bias=True)),
    ],
)
def test_the_keys_give_the_metadata(save, model, make, zipped):
    path = save(params := make(), zipped=zipped)
    assert read_checkpoint(path).metadata == {
        "format": 2,
        "role": "pretraining" if model == "pretrain" else "model",
        "adapts": model == "feat",
        "model": {"name": model},
        "backbone": {"family": "conv4", "image_size": 84, "channels": None},
        "data": None,
        "val_accuracy": None,
    }
    assert torch.equal(network_of(path).backbone.body[0][0].weight, next(iter(params.values())))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"slf_attn.w_qs.bias": torch.ones(64)}, r"1 unmatched keys, such as slf_attn\.w_qs\.bias"),
        ({"encoder.layer1.1.conv1.weight": torch.ones(1)}, "unmatched"),
        ({"encoder.0.0.bias": torch.ones(64)}, "unmatched"),
        ({"fc.bias": 3}, "unmatched"),
        ({"encoder.layer1.0.conv1.weight": torch.ones(1)}, "2 backbones"),
        ({"encoder.encoder.3.0.bias": None}, "1 missing"),
        ({"slf_attn.fc.bias": torch.ones(64)}, "6 missing"),
        ({"encoder.encoder.3.0.bias": torch.ones(9)}, "1 misshapen"),
    ],
)
def test_nothing_is_dropped_or_left_at_random(save, change, message):
    params = {key: value for key, value in (conv4() | change).items() if value is not None}
    with pytest.raises(InputError, match=message):
        network_of(save(params))


def test_the_old_file_format_keeps_views_and_types(save):
    shared = torch.randn(4, 6)
    params = {"a": shared.T, "b": shared[1:, ::2], "c": shared.half(), "d": torch.tensor(7)}
    torch.testing.assert_close(read_tensors(save(params))["params"], params, rtol=0, atol=0)


@pytest.mark.parametrize("zipped", [False, True])
def test_a_file_that_is_cut_short_or_holds_code_is_refused(save, tmp_path, zipped):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(InputError, match="more than weights"):
        read_checkpoint(save({"a": MakesAFolder()}, zipped=zipped))
    assert not (tmp_path / "ran").exists()

    path = save(conv4(), zipped=zipped)
    path.write_bytes(path.read_bytes()[:-4])
    with pytest.raises(InputError, match="damaged"):
        read_checkpoint(path)

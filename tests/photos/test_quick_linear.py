"""The stand-ins for a linear layer, against the layer itself."""

from unittest.mock import Mock

import pytest
import torch
from torch import nn

from rnnp.photos.embedding.linear import ByteLinear, quick_linear
from rnnp.util.devices import has_onednn

pytestmark = pytest.mark.skipif(not has_onednn(torch.device("cpu")), reason="needs an x86 CPU")


@pytest.fixture(autouse=True)
def _seeded_inference():
    with torch.random.fork_rng([]), torch.no_grad():
        torch.manual_seed(0)
        yield


def errors(layer, dtype, inputs):
    """Each token's error, relative to the length of its output."""
    expected = layer(inputs)
    return (quick_linear(layer, dtype)(inputs) - expected).norm(dim=-1) / expected.norm(dim=-1)


@pytest.mark.parametrize("shape", [(1,), (3, 7), (2, 5, 3)])
@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize(
    ("dtype", "width", "least", "most"),
    [(torch.float32, 128, 0, 1e-5), (torch.int8, 128, 1e-3, 0.02), (torch.int8, 100, 0, 1e-5)],
)
def test_it_computes_what_the_layer_does_and_changes_nothing(
    shape, bias, dtype, width, least, most
):
    layer = nn.Linear(width, 37, bias)
    inputs = torch.randn(width, *shape).movedim(0, -1)  # Not contiguous, as in a ConvNeXt.
    before = inputs.clone(), layer.weight.clone()
    assert least <= errors(layer, dtype, inputs).max() <= most
    torch.testing.assert_close((inputs, layer.weight), before, rtol=0, atol=0)


def test_a_large_token_takes_no_digits_from_the_others():
    inputs = torch.randn(9, 128) * torch.logspace(-4, 4, 9)[:, None]
    assert errors(nn.Linear(128, 64, False), torch.int8, inputs).max() < 0.02


def test_a_large_channel_leaves_digits_for_the_others():
    layer, inputs = nn.Linear(128, 64, False), torch.randn(50, 128)
    inputs[:, 5], layer.weight[:, 5] = 30, 0
    assert errors(layer, torch.int8, inputs).mean() < 0.05


def test_tokens_and_weights_of_zero_give_the_bias():
    layer, inputs = nn.Linear(64, 8), torch.randn(2, 64)
    inputs[0] = layer.weight[3] = 0
    outputs = quick_linear(layer, torch.int8)(inputs)
    torch.testing.assert_close((outputs[0], outputs[1, 3]), (layer.bias, layer.bias[3]))


def test_no_two_products_overflow_the_16_bits_of_a_cpu_without_vnni(monkeypatch):
    monkeypatch.setattr(torch.ops.onednn, "qlinear_prepack", lambda codes, _: codes)
    codes, *_ = ByteLinear(nn.Linear(128, 500).weight)._weight
    pairs = codes.long().view(-1, 2)
    worst = 255 * torch.maximum(pairs.clamp(min=0).sum(1), -pairs.clamp(max=0).sum(1)).max()
    assert 32_000 < worst < 2**15


@pytest.mark.parametrize("fault", [AttributeError, RuntimeError, TypeError])
@pytest.mark.parametrize(
    ("library", "name", "dtype"),
    [
        ("mkldnn", "_reorder_linear_weight", torch.float32),
        ("mkldnn", "_linear_pointwise", torch.float32),
        ("mkldnn", "_linear_pointwise", torch.int8),
        ("onednn", "qlinear_prepack", torch.int8),
        ("onednn", "qlinear_pointwise", torch.int8),
    ],
)
def test_without_a_kernel_the_layer_computes_in_32_bits(monkeypatch, library, name, dtype, fault):
    monkeypatch.setattr(getattr(torch.ops, library), name, Mock(side_effect=fault))
    assert not errors(nn.Linear(64, 8), dtype, torch.randn(3, 64)).any()

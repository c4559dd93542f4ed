"""Machines that the tests don't have, by what PyTorch would say or do there."""

import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from rnnp.engine.embedding import Embedder
from rnnp.engine.loaders import BatchData
from rnnp.engine.trainer import build_trainer
from rnnp.errors import InputError
from rnnp.nets.conv4 import conv4
from rnnp.nets.network import Network
from rnnp.util.console import quoted, say_once
from rnnp.util.devices import choose_device, quickest_dtype, true_float32
from support import rnnp

CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90a", "sm_100", "sm_120", "compute_120"]


@pytest.fixture
def install_gpu(monkeypatch):
    def install(capability):
        say_once.cache_clear()
        for name, answer in {
            "is_available": True,
            "device_count": 1,
            "get_arch_list": CUDA_13,
            "get_device_capability": capability,
            "get_device_name": "Card",
        }.items():
            monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)

    return install


@pytest.mark.parametrize(
    ("capability", "device"),
    [((6, 1), "cpu"), ((7, 0), "cpu"), ((11, 0), "cpu"), ((8, 9), "cuda"), ((13, 0), "cuda")],
)
def test_a_gpu_is_used_if_there_are_kernels_for_it(install_gpu, capability, device, capsys):
    install_gpu(capability)
    assert choose_device("auto").type == device
    assert ("no kernels for the Card" in capsys.readouterr().err) == (device == "cpu")


@pytest.mark.filterwarnings("ignore:GPU available but not used")
def test_a_gpu_without_kernels_is_passed_over_unless_it_was_named(install_gpu):
    install_gpu((7, 0))
    for devices in 1, "auto", [0]:
        assert build_trainer({"devices": devices}, "").strategy.root_device.type == "cpu"
    with pytest.raises(InputError, match=r"no kernels.*trainer\.accelerator=cpu"):
        build_trainer({"accelerator": "gpu"}, "")
    with pytest.raises(InputError, match=r"no kernels.*--device cpu"):
        choose_device("cuda")


@pytest.mark.parametrize(("accelerator", "batches"), [("auto", [256, 83, 32]), ("cpu", [32] * 3)])
def test_a_gpu_embeds_more_small_images_at_once(install_gpu, accelerator, batches):
    install_gpu((8, 9))
    embedder = Embedder(trainer={"accelerator": accelerator})
    assert [embedder.batch_size(side) for side in (84, 224, 518)] == batches
    assert Embedder(7).batch_size(84) == 7


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, no device gets workers unasked")
@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize(("device", "workers"), [("cpu", 0), ("mps", 0), ("cuda", 2)])
def test_only_a_cuda_gpu_gets_workers_unasked(device, workers, monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(12))
    data = BatchData(test=[0])
    strategy = SimpleNamespace(root_device=torch.device(device))
    data.trainer = SimpleNamespace(strategy=strategy, num_devices=4)
    assert data.test_dataloader().num_workers == workers


def test_only_a_cpu_or_cuda_gets_channels_last():
    for device, expected in ("cpu", False), ("meta", True):  # Meta stands in for MPS.
        backbone, layouts = Network(conv4(16)).to(device).backbone, []
        layer = backbone.body[1][1]
        layer.register_forward_pre_hook(lambda _, maps: layouts.append(maps[0].is_contiguous()))  # noqa: B023
        backbone(torch.zeros(2, 16, 16, 3, device=device).permute(0, 3, 1, 2))
        assert layouts == [backbone.body[1][0].weight.is_contiguous()] == [expected]


class Refusals(TorchDispatchMode):
    """Collects what `torch.use_deterministic_algorithms` lists as raising on CUDA."""

    NAMES = ("adaptive_", "grid_sampler_2d_backward", "upsample_", "nll_loss2d_forward", "histc")

    def __init__(self):
        super().__init__()
        self.seen, self.refused = set(), set()

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        name = operation.__name__
        self.seen.add(name)
        is_harmless = (name.startswith("upsample_") and "backward" not in name) or (
            name.startswith("nll_loss2d") and arguments[3] == 0  # No reduction.
        )
        if any(part in name for part in self.NAMES) and not is_harmless:
            self.refused.add(name)
        return operation(*arguments, **(options or {}))


def test_training_could_be_deterministic_on_cuda(here):
    small = "queries=2", "validation.episodes=1", "trainer.fast_dev_run=true", "wandb.mode=disabled"
    with Refusals() as operations:
        assert rnnp("train", "model=feat", "trainer.accelerator=cpu", *small) == 0
    assert "nll_loss_backward.default" in operations.seen
    assert not operations.refused


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")
def test_a_printed_pattern_finds_its_runs_in_a_posix_shell(here):
    (here / "it's [a] $run/0").mkdir(parents=True)
    word = quoted("it's [a] $run", "/*")
    done = subprocess.run(["sh", "-c", f"printf %s {word}"], capture_output=True, text=True)
    assert done.stdout == "it's [a] $run/0"


def test_a_printed_path_suits_the_shells_of_windows():
    assert quoted(r"outputs\test\1", "/wandb/run-*", "win32") == r"outputs\test\1\wandb\run-*"
    assert quoted(r"C:\Jo's runs", "", "win32") == r'''"C:\Jo's runs"'''
    assert quoted("a [b]", "/*", "win32") == r'"a [[]b]\*"'


def test_true_float32_turns_tf32_off_for_its_block_alone(request):
    backends = torch.backends.cudnn, torch.backends.cuda.matmul
    request.addfinalizer(lambda: torch.set_float32_matmul_precision("highest"))
    torch.set_float32_matmul_precision("high")
    with true_float32():
        with true_float32():
            pass
        assert not any(backend.allow_tf32 for backend in backends)
    assert all(backend.allow_tf32 for backend in backends)


def test_a_pytorch_that_no_longer_tells_of_bfloat16_computes_without_it(monkeypatch):
    monkeypatch.setenv("RNNP_PRECISION", "auto")
    monkeypatch.delattr(torch.cpu, "_is_avx512_bf16_supported", raising=False)
    assert quickest_dtype(torch.device("cpu")) in (torch.int8, torch.float32)

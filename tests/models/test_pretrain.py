"""The short ResNet-12 recipe's parts: the rotation loss, compiling, and saving at an interval."""

import pytest
import torch
from pytorch_lightning import Trainer
from torch.nn.functional import cross_entropy

from rnnp.models.augment import Augmentation
from rnnp.models.pretrain import Pretrain, turn_quarters
from rnnp.nets.checkpoint import read_checkpoint
from rnnp.nets.conv4 import conv4
from rnnp.nets.resnet12 import Block
from support import rnnp


@pytest.mark.parametrize("batch", [2, 8, 11])
def test_each_image_is_turned_as_its_label_says(batch):
    images = torch.rand(batch, 3, 5, 5)
    turned, turns = turn_quarters(images)
    for image, after, count in zip(images, turned, turns.tolist(), strict=True):
        assert torch.equal(after, image.rot90(count, (1, 2)))
    counts = turns.bincount(minlength=4)
    assert counts.max() - counts.min() <= 1


def test_the_rotation_loss_is_added_with_its_weight(monkeypatch):
    torch.manual_seed(0)
    model = Pretrain(conv4(16), 3, augmentation=Augmentation(), rotation_weight=0.5).eval()
    monkeypatch.setattr(model, "log_step", lambda loss, *_: loss)
    images, labels = 255 * torch.rand(4, 3, 16, 16), torch.tensor([0, 1, 2, 0])
    expected = 0
    for turns, (image, label) in enumerate(zip(images, labels, strict=True)):
        features = model.network.backbone(image.rot90(turns, (1, 2))[None])[0]
        expected += cross_entropy(model.head(features), label) / 4
        expected += 0.5 * cross_entropy(model.turn_head(features), torch.tensor(turns)) / 4
    torch.testing.assert_close(model.training_step((images, labels)), expected)


def test_a_block_compiles_once_though_its_drop_rate_changes_at_every_step():
    graphs = []
    block = Block(2, 4, drops_blocks=True)
    block.compile(fullgraph=True, backend=lambda graph, _: graphs.append(graph) or graph)
    for _ in range(3):
        block(torch.rand(2, 2, 12, 12))
    assert (len(graphs), block.bn1.num_batches_tracked) == (1, 3)


QUICK = "experiment=resnet12_mini_quick", "data=glyphs", "backbone=conv4", "wandb.mode=disabled"
SMALL = "model.batch_size=4", "trainer.limit_train_batches=1", "trainer.precision=32-true"
BRIEF = "validation.episodes=1", "queries=1"


def test_only_training_steps_are_compiled(here):
    modes = []

    def backend(graph, _):
        modes.append(torch.is_grad_enabled())
        return graph

    epochs = "trainer.max_epochs=2", "trainer.check_val_every_n_epoch=1"
    with torch.compiler.set_stance(force_backend=backend):
        assert rnnp("train", *QUICK, *SMALL, *BRIEF, *epochs, "hydra.run.dir=run") == 0
    assert modes == [True]
    assert Pretrain.load_from_checkpoint("run").rotation_weight == 1


def test_checkpoints_are_saved_at_the_interval_and_whenever_they_must(here, monkeypatch):
    saves, save = [], Trainer.save_checkpoint

    def recorded(trainer, path, **options):
        saves.append((trainer.current_epoch + 1, path.stem))
        save(trainer, path, **options)

    monkeypatch.setattr(Trainer, "save_checkpoint", recorded)
    epochs = "trainer.max_epochs=7", "save_every=3", "trainer.check_val_every_n_epoch=4"
    words = *QUICK, *SMALL, *BRIEF, *epochs, "model.compile=false", "hydra.run.dir=run"
    assert rnnp("train", *words) == 0
    assert [epoch for epoch, name in saves if name == "last"] == [1, 3, 4, 6, 7]
    assert [epoch for epoch, name in saves if name == "best"] == [1, 3, 4]
    assert read_checkpoint("run/last.ckpt").metadata["training"]["epochs"] == 7


CPU = "data=glyphs", "backbone=conv4", "wandb.mode=disabled", *BRIEF, *SMALL[:2]


@pytest.mark.parametrize(("has_it", "dtype"), [(False, torch.float32), (True, torch.bfloat16)])
def test_the_cpu_recipe_grows_its_images_in_the_quickest_precision(
    here, monkeypatch, has_it, dtype
):
    seen, embed = [], Pretrain._embed

    def recorded(model, images):
        seen.append((images.shape[-1], model.head(embed(model, images)).dtype))
        return embed(model, images)

    monkeypatch.setattr(Pretrain, "_embed", recorded)
    monkeypatch.setattr("rnnp.engine.trainer.cpu_has_bfloat16", lambda: has_it)
    sizes = "model.early_sizes=[16,20]", "model.epochs_per_size=2", "trainer.max_epochs=5"
    assert rnnp("train", "experiment=resnet12_mini_cpu", *CPU, *sizes) == 0
    assert seen == [(size, dtype) for size in (16, 16, 20, 20, 24)]


def test_annealing_goes_on_from_the_runs_own_head(here):
    brief = *CPU, "trainer.max_epochs=1", "model.early_sizes=[]"
    assert rnnp("train", "experiment=resnet12_mini_cpu", *brief, "hydra.run.dir=a", "seed=1") == 0
    anneal = "experiment=resnet12_mini_cpu_anneal", "init=a/last.ckpt", "hydra.run.dir=b"
    assert rnnp("train", *anneal, *brief) == 0
    # The one step of such a run has a rate of zero.
    torch.testing.assert_close(*(read_checkpoint(run).weights["head.weight"] for run in "ab"))


def test_a_shrunken_image_averages_its_pixels():
    stripes = (255.0 * (torch.arange(84) % 3 == 1)).expand(1, 3, 84, 84)
    torch.testing.assert_close(Augmentation()(stripes, 28).mean(), stripes.mean(), atol=0.1, rtol=0)

"""ResNet-12 with DropBlock, as FEAT has it: 640 features."""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu, max_pool2d, pad

from rnnp.nets.backbone import Backbone, Geometry, Preprocessing

MEAN = tuple(value / 255 for value in (120.39586422, 115.59361427, 104.54012653))
DEVIATION = tuple(value / 255 for value in (70.68188272, 68.27635443, 72.54505529))
SLOPE = 0.1
DROP_RATE = 0.1
DROP_BLOCK_SIZE = 5
DROP_RAMP_STEPS = 40_000


def resnet12(image_size: int = 84, channels: str = "rgb") -> Backbone:
    """Build an untrained ResNet-12."""
    body = nn.Sequential(
        Block(3, 64, drops_blocks=False),
        Block(64, 160, drops_blocks=False),
        Block(160, 320, drops_blocks=True),
        Block(320, 640, drops_blocks=True),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
    )
    for layer in body.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="leaky_relu")
    geometry = Geometry.of_feat(image_size)
    settings = {"family": "resnet12", "image_size": image_size, "channels": channels}
    return Backbone(body, 640, Preprocessing(geometry, MEAN, DEVIATION, channels), settings)


def restart_drop_ramp(backbone: nn.Module) -> None:
    """Make DropBlock's rate climb from zero again, as in each stage of FEAT's training."""
    for block in backbone.modules():
        if isinstance(block, Block):
            block.bn1.num_batches_tracked.zero_()  # type: ignore[union-attr]


class Block(nn.Module):
    """Applies three convolutions with a shortcut around them, and pools to half the size."""

    def __init__(self, inputs: int, width: int, drops_blocks: bool) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, width, 3, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(width)
        self.conv2 = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(width)
        self.conv3 = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.bn3 = nn.BatchNorm2d(width)
        self.downsample = nn.Sequential(
            nn.Conv2d(inputs, width, 1, bias=False), nn.BatchNorm2d(width)
        )
        self.drops_blocks = drops_blocks

    def forward(self, maps: Tensor) -> Tensor:
        main = leaky_relu(self.bn1(self.conv1(maps)), SLOPE)
        main = leaky_relu(self.bn2(self.conv2(main)), SLOPE)
        main = self.bn3(self.conv3(main))
        maps = leaky_relu(max_pool2d(main + self.downsample(maps), 2), SLOPE)
        return self._drop(maps) if self.training else maps

    def _drop(self, maps: Tensor) -> Tensor:
        if not self.drops_blocks:
            return nn.functional.dropout(maps, DROP_RATE)
        # Batch norm already counts the steps, and its count is saved with the weights.
        steps = cast(Tensor, self.bn1.num_batches_tracked)
        return drop_blocks(maps, DROP_RATE * (steps / DROP_RAMP_STEPS).clamp_max(1))


def drop_blocks(maps: Tensor, rate: Tensor) -> Tensor:
    """Zero random squares of [batch, channels, height, width] that cover about `rate` of it.

    This is DropBlock (Ghiasi, Lin and Le, NeurIPS 2018). torchvision's takes the rate as a Python
    number. Since ours changes at every step, that would make a compiled network compile again.
    """
    *others, height, width = maps.shape
    side = min(DROP_BLOCK_SIZE, height, width)
    side -= 1 - side % 2  # A square is centred on a cell, so its side is odd.
    rows, columns = height - side + 1, width - side + 1
    chance = rate * height * width / (side**2 * rows * columns)  # The paper's Eq. 1.
    centres = torch.rand(*others, rows, columns, device=maps.device) < chance
    kept = 1 - max_pool2d(pad(centres.float(), [side // 2] * 4), side, 1, side // 2)
    return maps * (kept / kept.mean().clamp_min(1e-6)).to(maps.dtype)

"""Conv-4, as FEAT has it: four blocks of 64 channels and a global max-pool."""

from torch import Tensor, nn

from rnnp.nets.backbone import IMAGENET_DEVIATION, IMAGENET_MEAN, Backbone, Geometry, Preprocessing

WIDTH = 64


def conv4(image_size: int = 84, channels: str = "rgb") -> Backbone:
    """Build an untrained Conv-4, which gives 64 features."""
    blocks = [_block(inputs) for inputs in (3, WIDTH, WIDTH, WIDTH)]
    body = nn.Sequential(*blocks, AdaptiveMaxPool2d(), nn.Flatten())
    geometry = Geometry.of_feat(image_size)
    preprocessing = Preprocessing(geometry, IMAGENET_MEAN, IMAGENET_DEVIATION, channels)
    settings = {"family": "conv4", "image_size": image_size, "channels": channels}
    return Backbone(body, WIDTH, preprocessing, settings)


def _block(inputs: int) -> nn.Sequential:
    # Pooling before the ReLU gives the same result, and leaves the ReLU a quarter of the work.
    return nn.Sequential(
        nn.Conv2d(inputs, WIDTH, 3, padding=1),
        nn.BatchNorm2d(WIDTH),
        nn.MaxPool2d(2),
        nn.ReLU(),
    )


class AdaptiveMaxPool2d(nn.Module):
    """Pool each map to its one largest value.

    PyTorch's own layer has no deterministic gradient on CUDA. This class keeps that layer's name,
    because the name is part of the fingerprints that checkpoints and results hold.
    """

    def forward(self, maps: Tensor) -> Tensor:
        return nn.functional.max_pool2d(maps, maps.shape[2:])

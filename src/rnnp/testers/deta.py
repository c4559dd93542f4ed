"""DETA: fine-tuning the backbone on crops of the supports, weighted by how well each fits."""

from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, interpolate

from rnnp.defaults import MAX_STEPS
from rnnp.episode import Prediction, Task, Tester
from rnnp.errors import require_count, require_positive, require_share
from rnnp.nets.prototypes import cosines, weighted_means

RELEVANCE_TEMPERATURE, LOCAL_TEMPERATURE, GLOBAL_TEMPERATURE = 0.5, 0.07, 0.1
LOCAL_WEIGHT = 0.1
MOMENTUM = 0.7  # The share of an image's weight that it keeps from one step to the next.
HEAD_HIDDEN, HEAD_WIDTH = 512, 128
IMAGES_AT_ONCE = 32


class DETA(Tester):
    """Fine-tunes the backbone on the parts of the supports that fit their labels.

    This is denoised task adaptation (Zhang, Gao, Luo, Shen and Song, ICCV 2023).

    Each episode tunes its own copy of the backbone. A step crops random regions from the
    supports, weighs them by `relevance`, and lowers `LOCAL_WEIGHT * local_loss + global_loss`.
    An image's weight is a running mean of its regions' weights. A query then takes the weighted
    class mean with the highest cosine.

    Args:
        steps: How many updates Adam makes, each on all the supports.
        rate: Adam's learning rate.
        regions: How many regions are cropped from each image at each step.
        crop: A region's side, as a share of the image's.
    """

    needs_pixels = True

    def __init__(
        self, steps: int = 10, rate: float = 1e-5, regions: int = 2, crop: float = 0.7
    ) -> None:
        super().__init__()
        require_count("tester.steps", steps, maximum=MAX_STEPS)
        require_positive("tester.rate", rate)
        require_count("tester.regions", regions, 2, 100)
        require_share("tester.crop", crop)
        self.steps, self.rate, self.regions, self.crop = steps, rate, regions, crop

    def forward(self, task: Task) -> Prediction:
        assert task.pixels is not None
        supports, logits = task.support.shape[1], []
        for episode, real in enumerate(task.present[..., 0] > 0):
            images = torch.cat([task.pixels.support[episode], task.pixels.query[episode]])
            labels = task.labels[episode, real]
            # Batch norm stays frozen: a few images give poor statistics, and queries must not mix.
            backbone = deepcopy(task.pixels.backbone).eval().requires_grad_()
            with torch.random.fork_rng(devices=[]):  # The same task always gets the same answer.
                torch.default_generator.manual_seed(0)
                head = _head(task.support.shape[-1]).to(task.support)
                weights = self._adapt(backbone, head, images[:supports][real].to(labels), labels)
            with torch.no_grad():
                features = torch.cat([backbone(few) for few in images.split(IMAGES_AT_ONCE)])
            prototypes = weighted_means(features[:supports][real], labels * weights[:, None])
            logits.append(cosines(features, prototypes) / GLOBAL_TEMPERATURE)
        support_logits, query_logits = torch.stack(logits).tensor_split([supports], 1)
        return Prediction(query_logits, support_logits)

    @torch.enable_grad()
    def _adapt(
        self, backbone: nn.Module, head: nn.Module, images: Tensor, labels: Tensor
    ) -> Tensor:
        """Tune the backbone in place, and return each image's weight, [supports]."""
        optimizer = torch.optim.Adam([*backbone.parameters(), *head.parameters()], self.rate)
        region_labels = labels.repeat(self.regions, 1)
        for step in range(self.steps):
            regions = torch.cat([backbone(self._cropped(images)) for _ in range(self.regions)])
            region_weights = relevance(regions.detach(), labels)
            latest = region_weights.view(self.regions, -1).mean(0)
            if step == 0:
                weights = latest
            weights = latest.lerp(weights, MOMENTUM)
            prototypes = weighted_means(backbone(images), labels * weights[:, None])
            loss = LOCAL_WEIGHT * local_loss(head(regions), region_labels, region_weights)
            loss = loss + global_loss(regions, prototypes, region_labels, region_weights)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        return weights

    def _cropped(self, images: Tensor) -> Tensor:
        """Cut one random square from all the images, and enlarge it to their size."""
        size = images.shape[-1]
        side = max(1, round(self.crop * size))
        top, left = torch.randint(size - side + 1, (2,)).tolist()
        return interpolate(images[..., top : top + side, left : left + side], size, mode="bilinear")


def relevance(regions: Tensor, labels: Tensor) -> Tensor:
    """Weigh each region by how well it fits its label, as [regions], with at most 1.

    The paper calls this contrastive relevance aggregation.

    A region has a mean cosine to the regions of its label's other images, and one to those of the
    other labels. Each passes through a softmax over its label's regions, and the weight is their
    ratio. `regions`, [regions, dim], has a first region of every image, then a second, and so on.
    `labels`, [images, ways], is one-hot.
    """
    image = torch.arange(len(regions), device=regions.device) % len(labels)
    labels, likeness = labels[image], cosines(regions, regions)
    same_label = labels @ labels.T

    def log_share(others: Tensor) -> Tensor:
        score = (likeness * others).sum(1) / others.sum(1).clamp_min(1) / RELEVANCE_TEMPERATURE
        return score - (same_label @ score.exp()).log()

    log_ratio = log_share(same_label * (image[:, None] != image)) - log_share(1 - same_label)
    return (log_ratio - log_ratio.max()).exp()


def local_loss(regions: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    """Pull each label's regions together, with a supervised contrastive loss.

    As in the authors' code, both regions' weights multiply a pair's cosine less 1.
    """
    likeness = weights.outer(weights) * (cosines(regions, regions) - 1)
    is_self = torch.eye(len(regions), dtype=torch.bool, device=regions.device)
    logits = (likeness / LOCAL_TEMPERATURE).masked_fill(is_self, -torch.inf)
    partners = (labels @ labels.T).masked_fill(is_self, 0)
    log_chances = logits.log_softmax(1).masked_fill(is_self, 0)
    return -((partners * log_chances).sum(1) / partners.sum(1)).mean()


def global_loss(regions: Tensor, prototypes: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    """Pull each region toward its label's prototype, with the cross-entropy of its cosines.

    As in the authors' code, a region's weight multiplies its logits.
    """
    logits = weights[:, None] * cosines(regions, prototypes) / GLOBAL_TEMPERATURE
    return cross_entropy(logits, labels)


def _head(dim: int) -> nn.Module:
    """Make the small network that projects the regions for `local_loss`, and for nothing else."""
    return nn.Sequential(nn.Linear(dim, HEAD_HIDDEN), nn.ReLU(), nn.Linear(HEAD_HIDDEN, HEAD_WIDTH))

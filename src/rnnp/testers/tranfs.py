"""TraNFS (Liang et al., CVPR 2022): a transformer that turns noisy supports into prototypes."""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from rnnp import pretrained
from rnnp.defaults import MAX_COMPARED
from rnnp.episode import Episodes, Prediction, Task, Tester, query_loss
from rnnp.errors import InputError
from rnnp.nets.frame import Centred
from rnnp.nets.prototypes import squared_distances, weighted_means
from rnnp.testers.learned import load_meta_trained, read_meta_trained
from rnnp.util.arguments import StrPath

WIDTH = 128


class TranfsNetwork(nn.Module):
    """Encodes the supports together with a token for each class, which becomes its prototype."""

    def __init__(self, dim: int, ways: int) -> None:
        super().__init__()
        self.project = nn.Linear(dim, WIDTH)
        self.label_embeddings = nn.Parameter(torch.randn(ways, WIDTH))
        self.class_tokens = nn.Parameter(torch.randn(ways, WIDTH), requires_grad=False)
        layer = nn.TransformerEncoderLayer(WIDTH, 8, WIDTH, dropout=0.1, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 3, enable_nested_tensor=False)
        self.project_back = nn.Linear(WIDTH, dim)
        self.wrongness = nn.Linear(WIDTH, 1)
        self.log_sharpness = nn.Parameter(torch.tensor(1.5))
        with torch.no_grad():  # The output projection starts as the input's inverse.
            self.project_back.weight.copy_(nn.init.orthogonal_(self.project.weight).T)
            self.project.bias.zero_()
            self.project_back.bias.zero_()

    def forward(self, task: Task) -> tuple[Tensor, Tensor]:
        """Return the prototypes, [episodes, ways, dim], and the logit that each label is wrong."""
        episodes, _, ways = task.labels.shape
        embeddings = self.label_embeddings[:ways]
        tokens = (self.class_tokens[:ways] + embeddings).expand(episodes, -1, -1)
        supports = self.project(task.support) + task.labels @ embeddings
        padding = nn.functional.pad(task.present[..., 0] == 0, (ways, 0))
        encoded = self.encoder(torch.cat([tokens, supports], 1), src_key_padding_mask=padding)
        return self.project_back(encoded[:, :ways]), self.wrongness(encoded[:, ways:]).squeeze(-1)

    @property
    def sharpness(self) -> Tensor:
        """The factor that turns squared distances into logits.

        It is learned here because the backbone, whose scale would otherwise set it, is frozen.
        """
        return self.log_sharpness.exp() / self.project.in_features

    def logits(self, points: Tensor, prototypes: Tensor) -> Tensor:
        return -squared_distances(points, prototypes) * self.sharpness


def standardised(task: Task, dtype: torch.dtype) -> Task:
    """Centre the task and give it a mean square of 1, so that novel classes look like base ones."""
    centred, support = Centred.fit(task.support, task.present)
    support, query = (points * points.shape[-1] ** 0.5 for points in (support, centred(task.query)))
    return Task(support.to(dtype), task.labels.to(dtype), query.to(dtype))


class TraNFS(Tester):
    """Makes the prototypes with a trained transformer, which also says which labels are wrong.

    Its weights fit the one backbone that they were trained on. It doesn't use `task.adapt`.

    Args:
        weights: "bundled", which fits the bundled ProtoNet; a run of `train.py model=tester
            tester=tranfs`; or None, to be trained.
        dim: The features' width, which is needed only if `weights` is None.
        ways: The most classes that an episode may have, also needed only then.
    """

    most_examples = MAX_COMPARED

    def __init__(
        self, weights: StrPath | None = pretrained.BUNDLED, dim: int = 64, ways: int = 5
    ) -> None:
        super().__init__()
        if weights is None:
            self.network = TranfsNetwork(dim, ways)
        else:
            checkpoint = read_meta_trained(pretrained.locate(str(weights), "tranfs"))
            self.network = TranfsNetwork(**checkpoint.metadata["network"])
            load_meta_trained(self, checkpoint)

    def check(self, ways: int, shots: int) -> None:
        if ways > (trained := len(self.network.class_tokens)):
            raise InputError(
                f"These TraNFS weights know up to {trained} ways, not {ways}: train others with "
                f"`train.py model=tester tester=tranfs ways={ways}`, and give that run as "
                "tester.weights."
            )

    def forward(self, task: Task) -> Prediction:
        seen = standardised(task, self.network.class_tokens.dtype)
        prototypes, wrongness = self.network(seen)
        answers = (self.network.logits(points, prototypes) for points in (seen.query, seen.support))
        return Prediction(*(part.to(task.labels) for part in (*answers, (-wrongness).sigmoid())))

    def meta_loss(
        self,
        task: Task,
        episodes: Episodes,
        wrongness_weight: float = 0.5,
        clean_mean_weight: float = 1.0,
    ) -> tuple[Tensor, Tensor]:
        """Return the loss for training, and the queries' logits.

        The loss is the queries' cross-entropy, plus two weighted terms. They are the binary
        cross-entropy of "this support is wrong", and the prototypes' mean squared distance from
        the means of the right supports, in the logits' units.
        """
        task = standardised(task, self.network.class_tokens.dtype)
        prototypes, wrongness = self.network(task)
        logits = self.network.logits(task.query, prototypes)
        wrong = episodes.given != episodes.truth
        clean_means = weighted_means(task.support, task.labels * ~wrong.unsqueeze(-1))
        strayed = (prototypes - clean_means).square().sum(-1) * self.network.sharpness.detach()
        present = task.present.squeeze(-1)
        misjudged = binary_cross_entropy_with_logits(wrongness, wrong.float(), present)
        loss = (
            query_loss(logits, episodes.target)
            + wrongness_weight * misjudged / present.mean()
            + clean_mean_weight * strayed.mean()
        )
        return loss, logits

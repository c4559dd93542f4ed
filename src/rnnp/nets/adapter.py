"""FEAT's set-to-set function (Ye et al., CVPR 2020)."""

import math

from torch import Tensor, nn


class SetAttention(nn.Module):
    """Applies one attention head to a set, [..., members, dim], with a residual and a norm."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(dim, dim, bias=False) for _ in range(3))
        self.output = nn.Linear(dim, dim)
        self.norm = nn.LayerNorm(dim)
        self.attention_dropout = nn.Dropout(0.1)
        self.output_dropout = nn.Dropout(0.5)
        for projection in self.query, self.key, self.value:
            nn.init.xavier_normal_(projection.weight)
        # Starting as a plain layer norm keeps what a pre-trained backbone knows.
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def forward(self, members: Tensor) -> Tensor:
        scores = self.query(members) @ self.key(members).mT / math.sqrt(members.shape[-1])
        attended = self.attention_dropout(scores.softmax(-1)) @ self.value(members)
        return self.norm(members + self.output_dropout(self.output(attended)))

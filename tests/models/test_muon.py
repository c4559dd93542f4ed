import copy

import pytest
import torch
from torch import nn

from rnnp.models import muon
from rnnp.models.optimizer import Optimizer


def newton_schulz(matrix):
    a, b, c = muon.NEWTON_SCHULZ_TERMS
    left, values, right = torch.linalg.svd(matrix / matrix.norm(), full_matrices=False)
    for _ in range(muon.NEWTON_SCHULZ_STEPS):
        values = a * values + b * values**3 + c * values**5
    return left * values @ right


@pytest.mark.parametrize("shape", [(6, 54), (20, 8), (5, 5)])
def test_it_pushes_each_singular_value_towards_one(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(
        muon.orthogonalised(matrix), newton_schulz(matrix), atol=1e-3, rtol=0
    )
    assert not muon.orthogonalised(0 * matrix).any()


def test_inner_convolutions_take_its_steps_and_the_rest_adamws():
    torch.manual_seed(0)
    ours = nn.Sequential(nn.Conv2d(3, 4, 3), nn.Conv2d(4, 5, 3, bias=False))
    theirs, images = copy.deepcopy(ours), torch.randn(2, 3, 6, 6)
    optimizer = Optimizer("muon", 0.02, 0.05).build([{"params": ours.parameters()}])
    adam = torch.optim.AdamW(theirs[0].parameters(), 0.004, weight_decay=0.05)
    weights, momentum = theirs[1].weight, 0
    for _ in range(3):
        for network in ours, theirs:
            network.zero_grad()
            network(images).square().sum().backward()
        optimizer.step()
        optimizer.load_state_dict(optimizer.state_dict())  # As when a run is resumed.
        adam.step()
        momentum = 0.9 * momentum + weights.grad
        update = newton_schulz((weights.grad + 0.9 * momentum).flatten(1)).view_as(weights)
        weights.data = (1 - 0.02 * 0.05) * weights.data - 0.02 * update
    torch.testing.assert_close([*ours.parameters()], [*theirs.parameters()], atol=1e-4, rtol=0)


def test_the_trapezoid_climbs_holds_and_falls():
    schedule = Optimizer(schedule="trapezoid")
    factors = [schedule.rate_factor(0, share) for share in (0, 0.025, 0.05, 0.3, 0.65, 1, 1.1)]
    assert factors == pytest.approx([0, 0.5, 1, 1, 0.5, 0, 0])

"""The optimiser that trains Sieve."""

import copy

import torch

from rnnp.models.soap import MEMORY, MOMENTUM, STEPS_PER_BASIS, Soap

RNG = torch.Generator().manual_seed(0)
TARGET = torch.randn(6, 8, generator=RNG)
# Curvatures that differ ten-thousandfold, along no axis: Adam's weak spot.
SKEW = torch.linalg.qr(torch.randn(8, 8, generator=RNG)).Q * torch.logspace(-2, 0, 8)


def descend(make, steps, weights=None, state=None):
    weights = (torch.zeros(6, 8) if weights is None else weights.detach().clone()).requires_grad_()
    optimiser = make([{"params": [weights]}])
    if state:
        optimiser.load_state_dict(copy.deepcopy(state))
    for _ in range(steps):
        optimiser.zero_grad()
        ((weights - TARGET) @ SKEW).square().sum().backward()
        optimiser.step()
    return weights.detach(), optimiser.state_dict()


def soap(groups):
    return Soap(groups, 0.03, weight_decay=0.01)


def adam(groups):
    return torch.optim.AdamW(groups, 0.03, (MOMENTUM, MEMORY), weight_decay=0.01)


def test_it_is_adam_until_its_first_change_of_basis():
    torch.testing.assert_close(descend(soap, STEPS_PER_BASIS)[0], descend(adam, STEPS_PER_BASIS)[0])


def test_it_gets_nearer_than_adam_in_a_skewed_valley():
    ours, adams = ((descend(make, 300)[0] - TARGET).norm() for make in (soap, adam))
    assert ours < adams / 2


def test_it_resumes_exactly():
    assert torch.equal(descend(soap, 25, *descend(soap, 30))[0], descend(soap, 55)[0])

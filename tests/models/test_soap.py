"""The optimiser that trains Sieve, on a fixed stream of gradients."""

import copy

import numpy as np
import torch

from rnnp.models.soap import MEMORY, MOMENTUM, STEPS_PER_BASIS, Soap

RNG = np.random.default_rng(0)
GRADIENTS = RNG.normal(size=(3, 3)) @ RNG.normal(0.3, size=(50, 3, 4)) @ RNG.normal(size=(4, 4))
RATE, DECAY = 0.03, 0.1


def descend(gradients, weights=None, state=None):
    weights = torch.ones(3, 4, dtype=torch.float64) if weights is None else weights.clone()
    optimiser = Soap([{"params": [weights]}], RATE, DECAY)
    if state:
        optimiser.load_state_dict(copy.deepcopy(state))
    for gradient in gradients:
        weights.grad = torch.from_numpy(gradient)
        optimiser.step()
    return weights, optimiser.state_dict()


def test_it_is_adamw_on_the_flattened_weights_in_a_turning_basis():
    weights, mean, square, basis = np.ones(12), np.zeros(12), np.zeros(12), np.eye(12)
    for step, gradient in enumerate(GRADIENTS.reshape(-1, 12), 1):
        mean = MOMENTUM * mean + (1 - MOMENTUM) * basis.T @ gradient
        square = MEMORY * square + (1 - MEMORY) * (basis.T @ gradient) ** 2
        move = mean / (1 - MOMENTUM**step) / np.sqrt(square / (1 - MEMORY**step))
        weights = weights * (1 - RATE * DECAY) - RATE * basis @ move
        if step % STEPS_PER_BASIS == 0:
            past = [g * MEMORY ** (age / 2) for age, g in enumerate(GRADIENTS[:step][::-1])]
            sides = sum(g @ g.T for g in past), sum(g.T @ g for g in past)
            turned = np.kron(*(np.linalg.eigh(side).eigenvectors for side in sides))
            turn, basis = turned.T @ basis, turned
            mean, square = turn @ mean, turn**2 @ square
    np.testing.assert_allclose(descend(GRADIENTS)[0].flatten(), weights, rtol=1e-5)


def test_it_resumes_exactly():
    resumed, _ = descend(GRADIENTS[30:], *descend(GRADIENTS[:30]))
    assert torch.equal(resumed, descend(GRADIENTS)[0])

import copy

import torch

from apple.predictors.networks import apply_gradient_step, create_adam, create_mlp


def test_apply_gradient_step_matches_adam_step():
    network_under_test = create_mlp([4, 8, 1])
    inputs = torch.randn(16, 4)
    reference_network = copy.deepcopy(network_under_test)
    optimizer, reference_optimizer = (
        create_adam(network.parameters(), "rate", 0.01)
        for network in (network_under_test, reference_network)
    )
    for _ in range(5):
        apply_gradient_step(optimizer, network_under_test(inputs).square().mean())
        reference_optimizer.zero_grad()
        reference_network(inputs).square().mean().backward()
        reference_optimizer.step()
    torch.testing.assert_close(
        network_under_test.state_dict(), reference_network.state_dict(), rtol=0, atol=0
    )

"""A count of bins for each number observed, and of units for each layer."""

import pytest
import torch

import torch_sarsa as ts

SPACE = ts.Space(2, ranges=((0, 1), (0, 1), (0, 1)))


def test_each_number_has_its_own_count_of_cells():
    cells = SPACE.features((1, 2, 5))

    assert cells.size == 10
    # Any first number, the upper half of the second, and the fourth fifth of the third: 1·5 + 3.
    assert cells(torch.tensor([[0.1, 0.7, 0.65], [0.9, 0.7, 0.65]])).tolist() == [[8], [8]]


def test_a_count_is_needed_for_each_number():
    with pytest.raises(ts.InputError, match="bins has 2 counts, but 3 numbers"):
        ts.Table(SPACE, bins=(4, 4))


def test_two_counts_make_two_hidden_layers():
    network = ts.MLP(SPACE, hidden=(5, 7))

    assert sum(weights.numel() for weights in network.parameters()) == (3 + 1) * 5 + (5 + 1) * 7 + (7 + 1) * 2
    network.weight.data.fill_(1)
    network(torch.linspace(0, 1, 60).view(1, 20, 3)).sum().backward()
    assert all(weights.grad.any() for weights in network.parameters())

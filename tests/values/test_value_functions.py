"""Tables and tiles as modules, and the loss that trains them."""

import pytest
import torch

import torch_sarsa as ts
from learning_checks import ALGORITHMS, train
from scalar_worlds import tile_coder

RANGES = ((-1.0, 3.0), (0.0, 0.5), (10.0, 20.0))


def randomised(module):
    with torch.no_grad():
        module.weight.normal_(generator=torch.Generator().manual_seed(0))
    return module


def target_of(algo, reward, q_next, next_action, terminated):
    if algo == "sarsa":
        return ts.sarsa_target(reward, 0.9, q_next, next_action, terminated)
    if algo == "expected-sarsa":
        return ts.expected_sarsa_target(reward, 0.9, ts.epsilon_greedy(q_next, 0.2), q_next, terminated)
    return ts.q_learning_target(reward, 0.9, q_next, terminated)


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_one_sgd_step_on_the_loss_is_the_tabular_update_of_every_run(algo):
    table = randomised(ts.Table(ts.Space(n_actions=3, n_states=2), runs=3))
    # The second run returns to the pair that it left, and the third terminates.
    steps = [(0, 1, -1.0, 1, 2, False), (1, 0, 2.0, 1, 0, False), (0, 2, 0.5, 1, 1, True)]
    agents = [
        ts.Agent(2, 3, algo=algo, alpha=0.25, gamma=0.9, epsilon=0.2, q_init=q) for q in table.weight.detach()
    ]
    state, action, reward, next_state, next_action, terminated = map(torch.tensor, zip(*steps, strict=True))

    target = target_of(algo, reward, table(next_state), next_action, terminated)
    ts.td_loss(table(state)[range(3), action], target).backward()
    torch.optim.SGD(table.parameters(), lr=0.25).step()

    for agent, step in zip(agents, steps, strict=True):
        agent.update(*step)
    assert table.weight.grad.count_nonzero() == 3
    assert torch.equal(table.weight, torch.stack([agent.q for agent in agents]))


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_a_target_is_differentiable_but_the_loss_sends_it_no_gradient(algo):
    value, q_next = torch.tensor(1.0, requires_grad=True), torch.tensor([2.0, 4.0], requires_grad=True)
    target = target_of(algo, 1.0, q_next, 0, False)
    weights = {"sarsa": [1.0, 0.0], "expected-sarsa": [0.1, 0.9], "q-learning": [0.0, 1.0]}[algo]

    ts.td_loss(value, target).backward()

    assert q_next.grad is None
    assert value.grad == value - target
    torch.testing.assert_close(torch.autograd.grad(target, q_next)[0], 0.9 * torch.tensor(weights))


def test_the_loss_is_half_the_summed_square_and_does_not_broadcast():
    assert ts.td_loss(torch.tensor([1.0, 2.0]), torch.tensor([4.0, -2.0])) == (9 + 16) / 2
    with pytest.raises(ts.InputError, match="must agree"):
        ts.td_loss(torch.zeros(3), torch.zeros(3, 1))


@pytest.mark.parametrize(("bins", "tilings"), [(4, 8), (3, 5), (6, 1)])
def test_tiles_add_one_weight_from_each_displaced_grid_and_clip_to_the_ranges(bins, tilings):
    tiles = randomised(ts.Tiles(ts.Space(2, ranges=RANGES), runs=2, bins=bins, tilings=tilings))
    size, active = tile_coder(RANGES, bins, tilings)
    low, high = torch.tensor(RANGES, dtype=torch.float64).T
    shares = torch.rand(2, 60, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(1)) * 1.4 - 0.2
    shares[:, :4] = torch.tensor([0, 1, -torch.inf, torch.inf])[:, None]
    points = low + shares * (high - low)

    expected = [[tiles.weight[run, active(point)].sum(0) for point in points[run].tolist()] for run in (0, 1)]

    assert tiles.weight.shape == (2, size, 2)
    torch.testing.assert_close(tiles(points), torch.stack([torch.stack(row) for row in expected]))


def test_tiles_start_at_q_init_and_generalise_less_with_distance():
    tiles = ts.Tiles(ts.Space(1, ranges=((0.0, 4.0),)), bins=4, tilings=4, q_init=2.0)
    points = torch.tensor([1.125, 1.375, 1.625, 1.875, 2.125, 0.875], dtype=torch.float64).view(1, -1, 1)

    ts.td_loss(tiles(points)[0, 0, 0], 10.0).backward()
    torch.optim.SGD(tiles.parameters(), lr=1 / 4).step()

    # Each quarter of a tile away loses one of the four shares of the error of 8.
    assert tiles(points).flatten().tolist() == [10, 8, 6, 4, 2, 8]


def test_a_table_of_continuous_observations_has_one_cell_for_each_bin():
    table = ts.Table(ts.Space(1, ranges=((0.0, 3.0), (0.0, 30.0))), bins=3)
    table.weight.data = torch.arange(9.0).view(1, 9, 1)

    points = torch.tensor([[[0.9, 9.0], [0.9, 11.0], [1.1, 9.0], [3.0, 30.0]]])

    assert table(points).flatten().tolist() == [0, 1, 3, 8]


def test_one_tiling_with_a_tile_for_each_cell_learns_as_a_table_does():
    job = {"runs": 1, "episodes": 20, "curve_points": 1}

    tiled = train("gridworld", values="tiles", tilings=1, bins=5, **job)

    assert torch.equal(tiled.q, train("gridworld", **job).q)
    assert torch.equal(tiled.values(torch.arange(25)[None]), tiled.q)

"""Speedy Q-learning (Azar et al., 2011): the change between two successive targets is taken almost whole."""

import torch

import torch_sarsa as ts


class Speedy(ts.Learner):
    def __init__(self, space: ts.Space, runs: int):
        self.q = ts.Memory.zeros(runs, space.n_states, space.n_actions)
        self.previous = ts.Memory.zeros(runs, space.n_states, space.n_actions)

    def action_values(self, state):
        return self.q[state]

    def learn(self, step: ts.Step, rng):
        def target(table):
            best = torch.where(step.next_mask, table[step.next_state], -torch.inf).amax(-1)
            return step.reward + step.discount * best

        pair = step.state, step.action
        old, new, value = target(self.previous), target(self.q), self.q[pair]
        self.previous[pair] = value
        self.q[pair] = value + step.alpha * (old - value) + (1 - step.alpha) * (new - old)
        return new - value


if __name__ == "__main__":
    print(ts.sweep("FrozenLake-v1", algo=["q-learning", Speedy], alpha="1/visits", steps=200_000))

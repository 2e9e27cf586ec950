"""Maxmin Q-learning (Lan et al., 2020): the lowest of several tables, against maximisation bias."""

import torch

import torch_sarsa as ts


class Maxmin(ts.Learner):
    def __init__(self, space: ts.Space, runs: int, copies: int = 2):
        self.copies = copies
        self.q = ts.Memory.zeros(runs, space.n_states, copies, space.n_actions)

    def action_values(self, state):
        return self.q[state].amin(1)

    def learn(self, step: ts.Step, rng):
        best = torch.where(step.next_mask, self.action_values(step.next_state), -torch.inf).amax(-1)
        entry = step.state, rng.integers(self.copies), step.action
        td_error = step.reward + step.discount * best - self.q[entry]
        self.q[entry] += step.alpha * td_error
        return td_error


if __name__ == "__main__":
    print(ts.sweep("max-bias", algo=["q-learning", Maxmin], algo_args={"copies": [2, 4]}, runs=1000))

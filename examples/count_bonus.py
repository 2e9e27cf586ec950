"""Q-learning that explores by a bonus of β / √(n + 1) for an action that it has taken n times."""

import torch

import torch_sarsa as ts


class CountBonus(ts.Learner):
    def __init__(self, space: ts.Space, runs: int, beta: float = 1.0):
        self.beta = beta
        self.q = ts.Memory.zeros(runs, space.n_states, space.n_actions)
        self.count = ts.Memory.zeros(runs, space.n_states, space.n_actions)

    def action_values(self, state):
        return self.q[state]

    def act(self, state, policy: ts.Choice, rng):
        return policy.draw(self.q[state] + self.beta / (self.count[state] + 1).sqrt())

    def learn(self, step: ts.Step, rng):
        best = torch.where(step.next_mask, self.q[step.next_state], -torch.inf).amax(-1)
        td_error = step.reward + step.discount * best - self.q[step.state, step.action]
        self.q[step.state, step.action] += step.alpha * td_error
        self.count[step.state, step.action] += 1
        return td_error


if __name__ == "__main__":
    print(ts.sweep("maze", algo=["q-learning", CountBonus], algo_args={"beta": [0.01, 0.1]}))

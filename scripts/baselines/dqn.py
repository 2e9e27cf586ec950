"""Stable-Baselines3's DQN, with the settings that RL Baselines3 Zoo tuned for each task."""

import time

import gymnasium
from stable_baselines3 import DQN
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

NAMES = [
    "learning_rate",
    "batch_size",
    "buffer_size",
    "learning_starts",
    "gamma",
    "target_update_interval",
    "train_freq",
    "gradient_steps",
    "exploration_fraction",
    "exploration_final_eps",
]
TUNED = {
    "CartPole-v1": (50_000, 2.3e-3, 64, 100_000, 1000, 0.99, 10, 256, 128, 0.16, 0.04),
    "MountainCar-v0": (120_000, 4e-3, 128, 10_000, 1000, 0.98, 600, 16, 8, 0.2, 0.07),
    "Acrobot-v1": (100_000, 6.3e-4, 128, 50_000, 0, 0.99, 250, 4, -1, 0.12, 0.1),
}
STEPS_BETWEEN_TESTS, EPISODES = 5000, 20


class _UntilScore(BaseCallback):
    def __init__(self, name: str, score: float) -> None:
        super().__init__()
        self.env, self.score = Monitor(gymnasium.make(name)), score
        self.env.reset(seed=0)
        self.testing, self.best = 0.0, -float("inf")

    def _on_step(self) -> bool:
        if self.num_timesteps % STEPS_BETWEEN_TESTS == 0:
            began = time.process_time()
            self.best = max(self.best, evaluate_policy(self.model, self.env, EPISODES)[0])
            self.testing += time.process_time() - began
        return self.best < self.score


def dqn_until(name: str, score: float) -> tuple[float, int, float]:
    """Return the CPU seconds and steps of learning until the greedy policy first earns `score`, and what it earned."""
    steps, *settings = TUNED[name]
    tuned = dict(zip(NAMES, settings, strict=True))
    model = DQN("MlpPolicy", name, policy_kwargs={"net_arch": [256, 256]}, seed=0, device="cpu", **tuned)
    until, began = _UntilScore(name, score), time.process_time()
    model.learn(steps, until)
    return time.process_time() - began - until.testing, model.num_timesteps, until.best

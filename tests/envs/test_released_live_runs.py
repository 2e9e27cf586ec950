"""Runs that the first release saved keep its reading of their environment, where today's is another.

Each folder was trained by that release for 100 steps. `resumed.json` has the values that it reached by 200.
"""

import json
import shutil
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import torch_sarsa as ts

SAVED = Path(__file__).parent / "released"


class IntegerBox(gymnasium.Env):
    observation_space, action_space = spaces.Box(0, 4, (1,), np.int64), spaces.Discrete(3)

    def seen(self):
        return np.array([self.cell]), {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = int(self.np_random.integers(3))
        return self.seen()

    def step(self, action):
        self.cell = max(0, self.cell + action - 1)
        observation, info = self.seen()
        return observation, -1.0, self.cell == 4, False, info


class IgnoredMask(IntegerBox):
    observation_space = spaces.Discrete(5)

    def seen(self):
        return self.cell, {"action_mask": [self.cell % 2, 1, 1]}


class MaskInTheState(IgnoredMask):
    observation_space = spaces.Dict(action_mask=spaces.MultiBinary(3), cell=spaces.Discrete(5))

    def seen(self):
        cell, info = super().seen()
        return {"cell": cell, **info}, info


@pytest.mark.parametrize("env", [IntegerBox, IgnoredMask, MaskInTheState])
def test_a_released_run_resumes_to_the_values_that_the_release_reached(env, tmp_path):
    folder = shutil.copytree(SAVED / env.__name__, tmp_path / "run")
    expected = json.loads((SAVED / "resumed.json").read_text())[env.__name__]

    assert ts.load(folder)[0].settings.steps == 100
    ts.resume(folder, env=env, steps=150)
    assert ts.load(folder)[0].settings.steps == 150
    (result,) = ts.resume(folder, env=env, steps=200)
    assert next(result.values.parameters()).flatten().tolist() == expected
    assert result.policy(env().reset(seed=0)[0]) == 2

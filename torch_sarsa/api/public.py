"""Everything that `import torch_sarsa as ts` offers."""

from torch_sarsa.api.agent import Agent
from torch_sarsa.api.explaining import explain_run, explain_update
from torch_sarsa.api.policy import Policy
from torch_sarsa.api.results import Result, Results
from torch_sarsa.api.solving import Answer, solve
from torch_sarsa.api.targets import expected_sarsa_target, q_learning_target, sarsa_target, td_loss
from torch_sarsa.api.training import load, resume, sweep, train
from torch_sarsa.envs.model.mdp import MDP
from torch_sarsa.errors import InputError, Interrupted, SlowEngineWarning, Stopped
from torch_sarsa.rules.policies import epsilon_greedy, softmax
from torch_sarsa.rules.targets import Next
from torch_sarsa.values.modules import MLP, ActionValues, Table, Tiles
from torch_sarsa.values.space import Space

__all__ = [
    "MDP", "MLP", "ActionValues", "Agent", "Answer", "InputError", "Interrupted", "Next", "Policy", "Result",
    "Results", "SlowEngineWarning", "Space", "Stopped", "Table", "Tiles", "epsilon_greedy",
    "expected_sarsa_target", "explain_run", "explain_update", "load", "q_learning_target", "resume",
    "sarsa_target", "softmax", "solve", "sweep", "td_loss", "train",
]  # fmt: skip

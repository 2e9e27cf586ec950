from torch_sarsa.envs.observed.forms import Forms

__all__ = ["Forms"]

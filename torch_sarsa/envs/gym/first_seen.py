from torch_sarsa.envs.observed.first_seen import FirstSeen, states_from_json, states_to_json

__all__ = ["FirstSeen", "states_from_json", "states_to_json"]

"""Code that a kernel cannot follow is refused, rather than fixed at what it did while being recorded."""

import copy
import math
import random
from contextlib import nullcontext

import numpy as np
import pytest
import torch

import torch_sarsa as ts
from torch_sarsa.engine import MixesRuns, State, Unsupported
from torch_sarsa.engine.trace.record import record


class Rule(State):
    def __init__(self, function):
        self.function, self.q, self.result = function, torch.zeros(5, 3), torch.zeros(5)

    def step(self):
        self.result = self.function(self.q)


def reason_for_refusing(function):
    rule, before = Rule(function), torch.zeros(5, 3)
    with pytest.raises(Unsupported) as refusal:
        record(rule, rule.step)
    assert torch.equal(rule.q, before)
    return refusal.value


def _with_a_fallback(q):
    try:
        return q[:, 0] * q[0, 0].item()
    except Exception:
        return q[:, 1]


READS = {
    "if": lambda q: q[:, 0] if q[0, 0] > 0 else q[:, 1],
    "python's max": lambda q: torch.stack([max(row) for row in q]),
    "item": lambda q: q[:, 0] * q[0, 0].item(),
    "float": lambda q: q[:, 0] * float(q[0, 0]),
    "int": lambda q: q[:, int(q[0, 0])],
    "math": lambda q: q[:, 0] * math.exp(q[0, 0]),
    "tolist": lambda q: torch.tensor([max(row) for row in q.tolist()]),
    "numpy": lambda q: torch.from_numpy(q.detach().cpu().numpy().max(-1)),
    "numpy function": lambda q: torch.as_tensor(np.exp(q))[:, 0],
    "numpy array of entries": lambda q: torch.as_tensor(np.array([row[0] for row in q])),
    "dlpack": lambda q: torch.as_tensor(np.from_dlpack(q))[:, 0],
    "text": lambda q: q[:, 0] * len(f"{q[0, 0]:g}" + str(q)),
    "tensor of tensors": lambda q: torch.tensor([row.max() for row in q]),
    "as_tensor of tensors": lambda q: torch.as_tensor(data=[[row[0]] for row in q])[:, 0],
    "new_tensor of tensors": lambda q: q.new_tensor([row[0] for row in q]),
    "class of tensors": lambda q: torch.Tensor([row[0] for row in q]),
    "list of tensors as an index": lambda q: q[range(len(q)), list(q.argmax(-1))],
    "entry as an index": lambda q: q[:, q[0].argmax()],
    "entry as a bound": lambda q: q[:, : q[0].argmax()].sum(-1),
    "entry as a number": lambda q: torch.full((len(q),), q[0, 0]),
    "entries as places to split": lambda q: q.tensor_split(q[0, :1].long(), 1)[0].sum(-1),
    "apply_": lambda q: q[:, 0].apply_(math.exp),
    "deepcopy": lambda q: copy.deepcopy(q)[:, 0],
    "caught refusal": _with_a_fallback,
}
MIXES = {
    "max of all": lambda q: q[:, 0] - q.max(),
    "sum of all": lambda q: q[:, 0] / q.sum(),
    "mean over runs": lambda q: (q - q.mean(0))[:, 0],
    "softmax over runs": lambda q: q.softmax(0)[:, 0],
    "cumsum over runs": lambda q: q[:, 0].cumsum(0),
    "sort over runs": lambda q: q[:, 0].sort().values,
    "if any": lambda q: q[:, 0] if (q > 0).any() else q[:, 1],
    "first run": lambda q: q[0, 0].expand(len(q)),
    "neighbour": lambda q: q[:, 0].roll(1),
    "number of the run": lambda q: q[:, 0] + torch.arange(len(q)),
    "run by its value": lambda q: q[:, 0][q[:, 1].long()],
    "product of runs": lambda q: (q @ q.T).sum(-1),
}
LACKS = {
    "torch.rand": lambda q: q[:, 0] + torch.rand(len(q)),
    "torch.randn_like": lambda q: torch.randn_like(q[:, 0]),
    "torch.multinomial": lambda q: q.softmax(-1).multinomial(1)[:, 0],
    "torch.normal_": lambda q: q[:, 0].normal_(),
    "torch.lgamma": lambda q: q[:, 0].lgamma(),
    "torch.round": lambda q: q[:, 0].round(decimals=2),
    "torch.scatter": lambda q: q.scatter(1, q[:, :1].long(), 2.0, reduce="multiply")[:, 0],
    "torch.float16": lambda q: q[:, 0].half(),
    "out=": lambda q: torch.add(q[:, 0], 1, out=torch.empty(len(q))),
    "mask": lambda q: q[q == q.amax(-1, True)],
    "sorts more than 32": lambda q: q.repeat(1, 11).sort().values[:, 0],
    "needs a gradient": lambda q: q[:, 0] * torch.ones(1, requires_grad=True),
}
in_both_modes = pytest.mark.parametrize("mode", [nullcontext, torch.inference_mode])


@in_both_modes
@pytest.mark.parametrize("name", READS)
def test_reading_a_value_in_python_is_refused(name, mode):
    with mode():
        assert "reads a tensor's value" in str(reason_for_refusing(READS[name]))


@in_both_modes
@pytest.mark.parametrize("name", MIXES)
def test_letting_runs_see_each_other_is_refused(name, mode):
    with mode():
        assert isinstance(reason_for_refusing(MIXES[name]), MixesRuns)


@in_both_modes
@pytest.mark.parametrize("words", LACKS)
def test_what_the_engine_lacks_is_named(words, mode):
    with mode():
        assert words in str(reason_for_refusing(LACKS[words]))


@pytest.mark.parametrize(
    "rule",
    [
        lambda next: next.q[:, 0] * random.random(),
        lambda next: next.q.sum(-1) / len(next.q),
        lambda next: next.q.sum(-1) / next.q.numel(),
    ],
    ids=["python's randomness", "len", "numel"],
)
def test_a_rule_that_varies_by_call_or_by_number_of_runs_is_not_fused(rule):
    with pytest.raises(ts.InputError, match="cannot be fused"):
        ts.check(rule)


def test_a_rule_that_counts_the_runs_only_to_index_them_is_fused():
    def rule(next):
        return next.q[torch.arange(len(next.q)), next.action]

    assert ts.train("cliff", algo=rule, runs=8, steps=1).engine == "fused"

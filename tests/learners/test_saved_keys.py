"""A checkpoint's keys are declared, so that attributes can be renamed."""

import torch

import pinned_jobs
import torch_sarsa as ts
from torch_sarsa.engine import Memory, State
from torch_sarsa.envs.simulator.stepping import Held
from torch_sarsa.study.plan import Slice, learner_factories
from torch_sarsa.study.study import make_study
from torch_sarsa.training.session import Session


def loop_of(env, options):
    study = make_study(env, options | {"runs": 1, "steps": 5, "curve_points": 1, "engine": "eager"})
    session = Session(
        study, learner_factories(study)[0], [Slice(0, 0, 1)], prepare=lambda loop: loop.tally.keep_marks()
    )

    return session.loop


def undeclared(owner):
    for name, value in vars(owner).items():
        if isinstance(value, torch.Tensor | State) or (isinstance(value, Memory) and not value.shared):
            # A simulator's state declares its keys as the fields of a named tuple.
            if name not in owner.saved and not isinstance(owner, Held):
                yield f"{type(owner).__name__}.{name}"
            elif isinstance(value, State) and owner.saved[name] is not None:
                yield from undeclared(value)


def test_every_attribute_that_is_saved_has_a_declared_key():
    jobs = [*pinned_jobs.JOBS.values(), ("cliff", {"values": "mlp"}), ("CartPole-v1", {"live": True})]

    assert {name for job in jobs for name in undeclared(loop_of(*job))} == set()


def test_a_run_resumes_after_its_learners_attribute_was_renamed(workdir, no_figures):
    def version(attribute):
        class Counter(ts.Learner):
            saved = ts.keys(**{attribute: "count"})

            def __init__(self, space, runs):
                setattr(self, attribute, torch.zeros(runs))

            def action_values(self, state):
                return getattr(self, attribute)[:, None].expand(-1, 4)

            def learn(self, step, rng):
                setattr(self, attribute, getattr(self, attribute) + 1)
                return step.reward

        return Counter

    ts.train("cliff", algo=version("n"), runs=2, steps=10, out="run", score=False)

    assert ts.resume("run", steps=25, algo=version("steps_taken"))[0].q.unique().tolist() == [25]

"""The network's recipe as `jit(vmap(scan))`, with `jax.grad`."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp

from baselines.control import ALPHA, EPSILON, GAMMA, HIDDEN, HIDDEN_SHARE, LAM, SPREAD, controls

TASKS = controls(jnp.sin, jnp.cos, jnp.minimum, jnp.maximum, lambda function: function)


def network_trainer(name: str) -> Callable[[int, int], jax.Array]:
    """Return `train(runs, steps)`, which gives each run's mean return in the last tenth."""
    task = TASKS[name]

    def values(weights, state):
        u = jnp.stack([*task.inputs(state), 1.0]) @ weights[0]
        return weights[1] @ (1 / (1 + u**4))

    def advance(carry, given):
        weights, traces, state, action, earned, length = carry
        left, draws = given

        def choose(q, explore, which):
            return jnp.where(explore < EPSILON * left, (which * task.n_actions).astype(int), q.argmax())

        value, (inner, outer) = jax.value_and_grad(lambda w: values(w, state)[action])(weights)
        share = HIDDEN_SHARE * outer.size / ((weights[1] ** 2).sum() + 1e-6)
        scale = 1 / ((outer**2).sum() + share * (inner**2).sum() + 1e-12)
        traces = traces[0] + scale * share * inner, traces[1] + scale * outer
        reached, reward, terminated = task.step(state, action)
        q = values(weights, reached)
        following = choose(q, draws[0], draws[1])
        move = ALPHA * left * (reward + GAMMA * q[following] * ~terminated - value)
        weights = weights[0] + move * traces[0], weights[1] + move * traces[1]
        ended, start = terminated | (length + 1 == task.limit), task.start(*(2 * draws[2:6] - 1))
        state, action = jax.tree.map(
            partial(jnp.where, ended),
            (start, choose(values(weights, start), *draws[6:])),
            (reached, following),
        )
        traces = jax.tree.map(lambda trace: trace * (GAMMA * LAM * ~ended), traces)
        carry = weights, traces, state, action, (earned + reward) * ~ended, (length + 1) * ~ended
        return carry, jnp.where(ended, earned + reward, jnp.nan)

    def run(steps, key):
        for_weights, for_biases, for_steps = jax.random.split(key, 3)
        first = jax.random.normal(for_weights, (task.n_inputs, HIDDEN)) * SPREAD / task.n_inputs**0.5
        biases = jax.random.uniform(for_biases, (1, HIDDEN), minval=-SPREAD, maxval=SPREAD)
        weights = jnp.concatenate([first, biases]), jnp.zeros((task.n_actions, HIDDEN))
        carry = weights, jax.tree.map(jnp.zeros_like, weights), task.start(*jnp.zeros(4)), 0, 0.0, 0
        given = jnp.linspace(1, 0, steps), jax.random.uniform(for_steps, (steps, 8))
        return jnp.nanmean(jax.lax.scan(advance, carry, given)[1][-steps // 10 :])

    @partial(jax.jit, static_argnums=(0, 1))
    def train(runs, steps):
        return jax.vmap(partial(run, steps))(jax.random.split(jax.random.key(0), runs))

    return lambda runs, steps: jax.block_until_ready(train(runs, steps))

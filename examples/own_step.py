"""Fine-tunes a reader with a training step of your own, in plain JAX and Optax.

python examples/own_step.py [RECIPE] [STEPS]
"""

import sys
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

import qajax


def main(recipe: qajax.Recipe | str = "quickstart", steps: int | str = 60) -> qajax.Model:
    config = qajax.load_config(recipe)
    model = qajax.load(config)
    rows = qajax.encode(model, config.data.train)
    schedule = optax.warmup_cosine_decay_schedule(0, config.optimizer.learning_rate, int(steps) // 10, int(steps))
    optimizer = optax.chain(optax.clip_by_global_norm(1), optax.adam(schedule))

    def loss_of(params: Any, batch: Any, key: jax.Array) -> jax.Array:
        output: Any = model.module.apply({"params": params}, *batch.inputs, train=True, rngs={"dropout": key})
        logits = jnp.where(batch.can_point[:, None], jnp.stack(output[:2], axis=1), -1e9)
        losses = optax.softmax_cross_entropy_with_integer_labels(logits, batch.answer).mean(axis=1)
        return (losses * batch.weight).sum() / jnp.maximum(batch.weight.sum(), 1)

    @jax.jit
    def step(params: Any, state: Any, batch: Any, key: jax.Array) -> tuple[Any, Any, jax.Array]:
        loss, gradients = jax.value_and_grad(loss_of)(params, batch, key)
        updates, state = optimizer.update(gradients, state, params)
        return optax.apply_updates(params, updates), state, loss

    params, state, rng = model.params, optimizer.init(model.params), np.random.default_rng(config.seed)
    for number in range(1, int(steps) + 1):
        batch = rows[rng.choice(len(rows), config.train.batch_size)].batch
        params, state, loss = step(params, state, batch, jax.random.key(number))
        if number % 10 == 0:
            print(f"step {number}: loss {loss:.2f}", flush=True)

    trained = replace(model, params=params, can_answer=True)
    print(f"F1 {qajax.Reader(trained).evaluate(config.data.eval or config.data.train)['f1']:.1f}")
    return trained


if __name__ == "__main__":
    main(*sys.argv[1:])

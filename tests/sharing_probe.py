"""A small regression that the real loop trains with frozen and rescaled parameters, clipping and weight decay.

As a script it goes on to the given step, since JAX fixes its number of devices when the process starts.
"""

import sys
from contextlib import suppress
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import optax

import qajax
from qajax.training.config import TrainConfig
from qajax.training.loop import fit
from qajax.training.optimizer import OptimizerConfig
from qajax.training.task import LossSum, Validation

STEPS, ROWS = 6, 10
_KEYS = {
    "learning_rate": 0.05,
    "warmup": 0,
    "weight_decay": 0.3,
    "clip_norm": 0.5,
    "freeze": "first/bias",
    "rate_scale": {"second/*": 2},
}
# LAMB scales each array's update by that array's norm, so it is wrong unless it sees them whole.
CONFIGS = {name: OptimizerConfig(type=name, **_KEYS) for name in ("adamw", "lamb")}


def start():
    rng = np.random.default_rng(0)
    shapes = {"first": {"kernel": (30, 41), "bias": (41,)}, "second": {"kernel": (41, 3), "bias": (3,)}}
    return {
        name: {key: rng.standard_normal(shape, "f") / 5 for key, shape in of.items()} for name, of in shapes.items()
    }


def batch(step):
    return {"rows": np.random.default_rng(step).standard_normal((ROWS, 30), "f"), "weight": np.ones(ROWS, "f")}


def loss(params, batch, key):
    hidden = jnp.tanh(batch["rows"] @ params["first"]["kernel"] + params["first"]["bias"])
    errors = hidden @ params["second"]["kernel"] + params["second"]["bias"] - batch["rows"][:, :3]
    return LossSum(jnp.square(errors).sum(axis=1) @ batch["weight"], batch["weight"].sum())


class Regression:
    unit, units_per_epoch, steps_per_epoch, validate_start = "rows", ROWS, 1, None
    loss = staticmethod(loss)

    def __init__(self, last):
        self.last = last

    def batch(self, step):
        if step == self.last:
            raise StopIteration
        return batch(step)

    def validate(self, params):
        return Validation(None, {})

    def symptoms(self, params, recent_loss):
        return []


if __name__ == "__main__":
    qajax.register_optimizer("lamb", optax.lamb)
    training = TrainConfig(max_steps=STEPS, checkpoint_every=2, micro_batch_size=2)
    for name, config in CONFIGS.items():
        with suppress(StopIteration):
            fit(Regression(int(sys.argv[2])), start(), training, config, 0, Path(sys.argv[1], name))

"""Runs a model as a chain of small programs, so that a CPU is ready for a new input length sooner.

XLA compiles, loads and prepares each of a model's like blocks anew. In a chain they are one program, called again.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import getitem
from typing import Any, NamedTuple

import jax

from qajax.params import Params

StageFunction = Callable[..., Any]
"""A function of a stage's parameters, the previous stage's result, and the model's inputs."""


class Stage(NamedTuple):
    path: tuple[str, ...]
    """Where the stage's parameters are in the model's tree."""
    function: StageFunction


def chained(stages: Sequence[Stage]) -> Callable[..., Any]:
    """Returns a function of replicated parameters and the inputs, for one device. It does not wait for its result."""
    compiled = {stage.function: jax.jit(partial(_on_one_replica, stage.function)) for stage in stages}

    def run(params: Params, *inputs: Any) -> Any:
        result, inputs = None, jax.device_put(inputs)
        for path, function in stages:
            result = compiled[function](reduce(getitem, path, params), result, *inputs)
        return result

    return run


def _on_one_replica(function: StageFunction, params: Params, *arguments: Any) -> Any:
    return function(jax.tree.map(lambda leaf: leaf[0], params), *arguments)

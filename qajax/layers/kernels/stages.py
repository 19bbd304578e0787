"""Runs a model as a chain of small programs, so that a CPU is ready for a new input length sooner.

XLA compiles, loads and prepares each of a model's like blocks anew. In a chain they are one program, called again.
The chain is cut from a trace of the model's own forward pass: each block is a stage, and so is whatever lies before,
between or after the blocks.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import groupby, starmap
from threading import Lock
from typing import Any, NamedTuple

import flax.linen as nn
import jax
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal, jaxpr_as_fun

from qajax.params import Params

Program = Callable[..., Sequence[jax.Array]]


def as_stage(layer: nn.Module, *arguments: Any) -> Any:
    """Returns `layer(*arguments)`, without dropout. Equal layers share one trace, and in a chain one program."""
    return _traced_once(layer.clone(parent=None, name=None), layer.variables, *arguments)


def _apply_as_stage(layer: nn.Module, variables: Any, *arguments: Any) -> Any:
    return layer.apply(variables, *arguments)


_traced_once = jax.jit(_apply_as_stage, static_argnums=0)


def chained(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compiles `function(params, *inputs)` for one device, as a chain that is cut at each call of `as_stage`.

    The compiled function takes replicated parameters, and does not wait for its result. `function` is traced once for
    each shape of input, and never runs otherwise.
    """
    chain_for, tracing = cache(partial(_chain, function)), Lock()

    def run(params: Params, *inputs: Any) -> Any:
        leaves, tree = jax.tree.flatten((params, inputs))
        with tracing:  # Two threads that met a new shape at once would each compile it.
            chain = chain_for(tree, tuple((leaf.shape, leaf.dtype) for leaf in leaves))
        return chain(leaves)

    return run


class _Stage(NamedTuple):
    """A program, with the values that it reads and writes. A value's key is the `id` of its variable in the trace."""

    program: Program
    reads: list[int]
    writes: list[int]
    frees: set[int]
    """The values that no later stage reads. Otherwise every block's states would be held until the end."""


def _chain(function: Callable[..., Any], tree: Any, types: Sequence[tuple[Any, Any]]) -> Callable[[list[Any]], Any]:
    """Traces `function`, and returns its chain as a function of the leaves of arguments with these shapes."""
    count = tree.children()[0].num_leaves
    unreplicated = [*((shape[1:], dtype) for shape, dtype in types[:count]), *types[count:]]
    params, inputs = tree.unflatten(starmap(jax.ShapeDtypeStruct, unreplicated))
    traced, result = jax.make_jaxpr(function, return_shape=True)(params, *inputs)
    jaxpr, result_tree = traced.jaxpr, jax.tree.structure(result)
    arguments, results = _keys(jaxpr.invars), _keys(jaxpr.outvars)
    operands = [*jaxpr.outvars, *(operand for equation in jaxpr.eqns for operand in equation.invars)]
    constants = {id(operand): operand.val for operand in operands if isinstance(operand, Literal)}
    constants.update(zip(_keys(jaxpr.constvars), traced.consts, strict=True))
    stages = _cut(jaxpr, replicated={*arguments[:count]})

    def run(leaves: list[Any]) -> Any:
        values = constants | dict(zip(arguments, leaves, strict=True))
        for program, reads, writes, frees in stages:
            values.update(zip(writes, program(*[values[key] for key in reads]), strict=True))
            for key in frees:
                del values[key]
        return jax.tree.unflatten(result_tree, [values[key] for key in results])

    return run


def _cut(jaxpr: Jaxpr, replicated: set[int]) -> list[_Stage]:
    """Returns the stages of a trace. It works from the end, since a stage returns only what the later ones read."""
    pieces = [[*piece] for _, piece in groupby(jaxpr.eqns, lambda equation: _is_stage(equation) and id(equation))]
    stages: list[_Stage] = []
    programs: dict[Any, Program] = {}
    needed = {*_keys(jaxpr.outvars)}
    for equations in reversed(pieces):
        if _is_stage(first := equations[0]):
            reads, writes, trace = first.invars, first.outvars, first.params["jaxpr"]
            compute = partial(first.primitive.bind, **first.params)
        else:
            made = {id(each): each for equation in equations for each in equation.outvars}
            used = {id(each): each for equation in equations for each in equation.invars}
            reads = [each for key, each in used.items() if not (key in made or isinstance(each, Literal))]
            writes = [each for key, each in made.items() if key in needed]
            trace = ClosedJaxpr(jaxpr.replace(constvars=[], invars=reads, outvars=writes, eqns=equations), [])
            compute = jaxpr_as_fun(trace)
        is_replicated = tuple(key in replicated for key in _keys(reads))
        program = programs.setdefault((trace, is_replicated), _compiled(compute, is_replicated))
        stages.append(_Stage(program, _keys(reads), _keys(writes), frees={*_keys(reads)} - needed))
        needed.update(_keys(reads))
    return stages[::-1]


def _compiled(compute: Program, is_replicated: Sequence[bool]) -> Program:
    """Compiles a stage. It drops the replicas' axis itself, because doing so outside would copy the parameters."""

    def stage(*values: jax.Array) -> Sequence[jax.Array]:
        pairs = zip(values, is_replicated, strict=True)
        return compute(*(jax.lax.squeeze(value, [0]) if has_axis else value for value, has_axis in pairs))

    return jax.jit(stage)


def _is_stage(equation: JaxprEqn) -> bool:
    return equation.params.get("name") == _apply_as_stage.__name__


def _keys(variables: Sequence[Any]) -> list[int]:
    return [*map(id, variables)]

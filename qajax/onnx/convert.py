"""Traces a forward pass for any batch size and length, and writes the trace as an ONNX graph."""

import json
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal

from qajax.errors import QajaxError, first_line
from qajax.onnx.graph import Graph, Value
from qajax.onnx.int8 import int8_rules, recording_rules
from qajax.onnx.primitives import RULES, Rule, dtype_of, shape_of
from qajax.onnx.session import INPUTS, Row, Session
from qajax.params import Params

Forward = Callable[..., Mapping[str, jax.Array]]
"""A function from `(params, token_ids, segment_ids, is_token)` to a model's outputs, by name."""

_AXES = "batch_size", "sequence_length"
_CALLS = {"jit": "jaxpr", "remat2": "jaxpr", "checkpoint": "jaxpr"} | dict.fromkeys(
    ("custom_jvp_call", "custom_vjp_call"), "call_jaxpr"
)
"""The primitives that only wrap another trace, and the parameter that holds it."""


def write_graph(
    folder: Path, name: str, forward: Forward, params: Params, has_segments: bool, int8_example: Row | None
) -> None:
    """Writes the forward pass of the model `name`.

    A graph without `has_segments` takes no segment ids. With `int8_example`, a row of ordinary text, it is in int8.
    """
    try:
        _write(folder, forward, params, has_segments, int8_example)
    except NotImplementedError as error:
        raise QajaxError(f"{name}: uses {first_line(error)}, for which qajax has no ONNX rule.") from error
    except (jax.errors.InconclusiveDimensionOperation, TypeError) as error:
        raise QajaxError(
            f"{name}: cannot be traced for every batch size and length, as an ONNX graph needs: {first_line(error)}"
        ) from error


def _write(folder: Path, forward: Forward, params: Params, has_segments: bool, int8_example: Row | None) -> None:
    ids, segments, mask = INPUTS

    def from_inputs(params: Params, inputs: dict[str, jax.Array]) -> Mapping[str, jax.Array]:
        # JAX would sort a plain dict, and a program may take the outputs by their position.
        return OrderedDict(forward(params, inputs[ids], inputs.get(segments, 0 * inputs[ids]), inputs[mask] != 0))

    names = [ids, mask, *[segments] * has_segments]
    inputs = dict.fromkeys(names, jax.ShapeDtypeStruct(jax.export.symbolic_shape(", ".join(_AXES)), np.int32))
    trace, shapes = jax.make_jaxpr(from_inputs, return_shape=True)(params, inputs)

    def converted(rules: Mapping[str, Rule]) -> tuple[Graph, list[Value]]:
        graph = Graph(names, _AXES)
        arguments = jax.tree.map(np.asarray, params), {name: graph.cast(name, np.int32) for name in names}
        return graph, _convert(graph, trace, jax.tree.leaves(arguments), rules)

    rules = RULES
    if int8_example:
        recorded: list[Value] = []
        graph, _ = converted(recording_rules(recorded))
        graph.save(
            folder,
            {f"input_{at}": (graph("Unsqueeze", rows, graph.sizes([0])), None) for at, rows in enumerate(recorded)},
        )
        rules = int8_rules(iter(Session(folder).run(int8_example) if recorded else ()))
    graph, results = converted(rules)
    graph.save(folder, {name: (result, shapes[name].shape) for name, result in zip(shapes, results, strict=True)})


def _convert(
    graph: Graph, trace: ClosedJaxpr | Jaxpr, arguments: Sequence[Value], rules: Mapping[str, Rule]
) -> list[Value]:
    """Adds a trace's equations to the graph, and returns its results."""
    jaxpr, constants = (trace.jaxpr, trace.consts) if isinstance(trace, ClosedJaxpr) else (trace, [])
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*map(np.asarray, constants), *arguments], strict=True))

    def read(variable: Any) -> Value:
        return np.asarray(variable.val, dtype_of(variable)) if isinstance(variable, Literal) else values[variable]

    for equation in jaxpr.eqns:
        results = _apply(graph, equation, [*map(read, equation.invars)], rules)
        values.update(zip(equation.outvars, jax.tree.leaves(results), strict=True))
    return [*map(read, jaxpr.outvars)]


def _apply(graph: Graph, equation: JaxprEqn, operands: Sequence[Value], rules: Mapping[str, Rule]) -> Any:
    """Returns the equation's result, or a sequence of them."""
    name, parameters = equation.primitive.name, equation.params
    if name in _CALLS:
        return _convert(graph, parameters[_CALLS[name]], operands, rules)
    # What depends on the weights alone is computed now, and not each time that the graph is loaded.
    is_sized = all(isinstance(size, int) for each in equation.outvars for size in shape_of(each))
    if operands and is_sized and all(isinstance(each, np.ndarray) for each in operands):
        return jax.tree.map(np.asarray, equation.primitive.bind(*operands, **parameters))
    if name == "composite":
        operator, attributes = json.loads(parameters["name"])  # See `as_operator`.
        return graph(operator, *operands, **attributes)
    if name not in rules:
        raise NotImplementedError(f"JAX's {name}")
    return rules[name](graph, equation, *operands)

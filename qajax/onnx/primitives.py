"""The rules that turn each of JAX's primitives into ONNX nodes. A rule takes a graph, an equation and its operands."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax.extend.core import JaxprEqn
from jax.lax import GatherDimensionNumbers

from qajax.onnx.graph import Graph, Size, Value

Rule = Callable[..., Any]

_ELEMENTWISE = {
    **{name: name.title() for name in "abs and cos div erf exp log max min mul neg not or".split()},  # noqa: SIM905
    **{name: name.title() for name in "pow sign sin sqrt sub tanh".split()},  # noqa: SIM905
    "eq": "Equal",
    "ge": "GreaterOrEqual",
    "gt": "Greater",
    "le": "LessOrEqual",
    "logistic": "Sigmoid",
    "lt": "Less",
}
_REDUCTIONS = {"reduce_max": "ReduceMax", "reduce_min": "ReduceMin", "reduce_sum": "ReduceSum"}


def shape_of(variable: Any) -> tuple[Size, ...]:
    return variable.aval.shape


def dtype_of(variable: Any) -> np.dtype:
    return variable.aval.dtype


def _dtype(equation: JaxprEqn) -> np.dtype:
    return dtype_of(equation.outvars[0])


def _elementwise(graph: Graph, equation: JaxprEqn, *operands: Value) -> Value:
    return graph(_ELEMENTWISE[equation.primitive.name], *operands)


def _reduce(graph: Graph, equation: JaxprEqn, operand: Value) -> Value:
    axes = graph.sizes(equation.params["axes"])
    return graph(_REDUCTIONS[equation.primitive.name], operand, axes, keepdims=0, noop_with_empty_axes=1)


def _reshape(graph: Graph, equation: JaxprEqn, operand: Value) -> Value:
    if equation.params.get("dimensions") is not None and equation.primitive.name == "reshape":
        raise NotImplementedError("a reshape that also transposes")
    return graph.reshape(operand, shape_of(equation.invars[0]), shape_of(equation.outvars[0]))


def _broadcast(graph: Graph, equation: JaxprEqn, operand: Value) -> Value:
    old, new = shape_of(equation.invars[0]), shape_of(equation.outvars[0])
    kept = dict(zip(equation.params["broadcast_dimensions"], old, strict=True))
    aligned = tuple(kept.get(axis, 1) for axis in range(len(new)))
    operand = graph.reshape(operand, old, aligned)
    return operand if aligned == new else graph("Expand", operand, graph.sizes(new))


def _convert(graph: Graph, equation: JaxprEqn, operand: Value) -> Value:
    is_same = dtype_of(equation.invars[0]) == _dtype(equation)
    return operand if is_same else graph.cast(operand, _dtype(equation))


def _size(graph: Graph, size: Size, dtype: np.dtype) -> Value:
    return graph.cast(graph("Squeeze", graph.sizes([size])), dtype)


def _iota(graph: Graph, equation: JaxprEqn) -> Value:
    shape, axis, dtype = shape_of(equation.outvars[0]), equation.params["dimension"], _dtype(equation)
    counted = graph("Range", np.zeros((), dtype), _size(graph, shape[axis], dtype), np.ones((), dtype))
    aligned = graph.reshape(counted, [shape[axis]], [size if at == axis else 1 for at, size in enumerate(shape)])
    return aligned if len(shape) == 1 else graph("Expand", aligned, graph.sizes(shape))


def _select(graph: Graph, equation: JaxprEqn, which: Value, *cases: Value) -> Value:
    if dtype_of(equation.invars[0]) != np.dtype(bool):
        raise NotImplementedError("a choice by an integer")
    return graph("Where", which, *reversed(cases))


def _slice(graph: Graph, equation: JaxprEqn, operand: Value) -> Value:
    starts, limits = (graph.sizes(equation.params[name]) for name in ("start_indices", "limit_indices"))
    axes = range(len(shape_of(equation.invars[0])))
    return graph(
        "Slice", operand, starts, limits, graph.sizes(axes), graph.sizes(equation.params["strides"] or [1] * len(axes))
    )


def _dynamic_slice(graph: Graph, equation: JaxprEqn, operand: Value, *starts: Value) -> Value:
    firsts = graph("Concat", *(graph.reshape(start, [], [1]) for start in starts), axis=0)
    return _cut(graph, equation, operand, firsts, range(len(starts)))


def _cut(graph: Graph, equation: JaxprEqn, operand: Value, firsts: Value, axes: Sequence[int]) -> Value:
    """Returns the slice of the equation's `slice_sizes`. It starts at `firsts` on `axes`, and at 0 on the others."""
    shape, sizes = shape_of(equation.invars[0]), equation.params["slice_sizes"]
    others = [axis for axis in range(len(shape)) if axis not in axes]
    order = [*axes, *others]
    firsts = graph("Concat", graph.cast(firsts, np.int64), graph.sizes([0] * len(others)), axis=0)
    # JAX moves a slice that would stick out back inside.
    firsts = graph("Min", firsts, graph.sizes([shape[axis] - sizes[axis] for axis in order]))
    limits = graph("Add", firsts, graph.sizes([sizes[axis] for axis in order]))
    return graph.reshape(
        graph("Slice", operand, firsts, limits, graph.sizes(order)), sizes, shape_of(equation.outvars[0])
    )


def _split(graph: Graph, equation: JaxprEqn, operand: Value) -> list[Value]:
    sizes, axis = equation.params["sizes"], graph.sizes([equation.params["axis"]])
    edges = [graph.sizes([sum(sizes[:count])]) for count in range(len(sizes) + 1)]
    return [graph("Slice", operand, edges[at], edges[at + 1], axis) for at in range(len(sizes))]


def _stack(graph: Graph, equation: JaxprEqn, *parts: Value) -> Value:
    axis = equation.params["axis"]
    return graph("Concat", *(graph("Unsqueeze", part, graph.sizes([axis])) for part in parts), axis=axis)


def _unstack(graph: Graph, equation: JaxprEqn, operand: Value) -> list[Value]:
    indices = np.arange(len(equation.outvars), dtype=np.int64)
    return [graph("Gather", operand, np.asarray(index), axis=equation.params["axis"]) for index in indices]


def _pad(graph: Graph, equation: JaxprEqn, operand: Value, filler: Value) -> Value:
    before, after, between = zip(*equation.params["padding_config"], strict=True)
    if any(between):
        raise NotImplementedError("padding between elements")
    return graph("Pad", operand, graph.sizes([*before, *after]), filler)


def row_indices(graph: Graph, equation: JaxprEqn, indices: Value) -> Value:
    """Returns the indices of a gather, which must take whole rows of a table."""
    table, shape = map(shape_of, equation.invars)
    rows = GatherDimensionNumbers(tuple(range(len(shape) - 1, len(shape) + len(table) - 2)), (0,), (0,))
    if equation.params["dimension_numbers"] != rows or equation.params["slice_sizes"] != (1, *table[1:]):
        raise NotImplementedError("a gather of anything but whole rows")
    return graph.reshape(indices, shape, shape[:-1])


def _gather(graph: Graph, equation: JaxprEqn, table: Value, indices: Value) -> Value:
    if len(shape_of(equation.invars[1])) == 1:  # JAX slices an array of unknown size by gathering one piece.
        return _cut(graph, equation, table, indices, equation.params["dimension_numbers"].start_index_map)
    return graph("Gather", table, row_indices(graph, equation, indices))


def _dot(graph: Graph, equation: JaxprEqn, left: Value, right: Value) -> Value:
    """Brings the operands into the forms [*batch, rows, inner] and [*batch, inner, columns], and multiplies them."""
    inners, batches = equation.params["dimension_numbers"]
    matrices, outer = [], []
    for side, (operand, shape) in enumerate(zip((left, right), map(shape_of, equation.invars), strict=True)):
        free = [axis for axis in range(len(shape)) if axis not in (*inners[side], *batches[side])]
        groups = [[axis] for axis in batches[side]] + ([inners[side], free] if side else [free, inners[side]])
        order, sizes = [axis for group in groups for axis in group], [[shape[axis] for axis in each] for each in groups]
        merged = [*map(math.prod, sizes)]
        matrices.append(graph.reshape(graph.transpose(operand, order), [shape[axis] for axis in order], merged))
        outer += merged[-1:] if side else merged[:-1]
    return graph.reshape(graph("MatMul", *matrices), outer, shape_of(equation.outvars[0]))


RULES: dict[str, Rule] = {
    **dict.fromkeys(_ELEMENTWISE, _elementwise),
    **dict.fromkeys(_REDUCTIONS, _reduce),
    **dict.fromkeys(("copy", "optimization_barrier", "stop_gradient"), lambda graph, equation, *operands: operands),
    **dict.fromkeys(("reshape", "squeeze"), _reshape),
    "add": lambda graph, equation, *terms: graph.add(*terms),
    "broadcast_in_dim": _broadcast,
    "concatenate": lambda graph, equation, *parts: graph("Concat", *parts, axis=equation.params["dimension"]),
    "convert_element_type": _convert,
    "dim_as_value": lambda graph, equation: _size(graph, equation.params["dim"], _dtype(equation)),
    "dot_general": _dot,
    "dynamic_slice": _dynamic_slice,
    "erfc": lambda graph, equation, operand: graph("Sub", np.ones((), _dtype(equation)), graph("Erf", operand)),
    "gather": _gather,
    "integer_pow": lambda graph, equation, base: graph("Pow", base, np.array(equation.params["y"], _dtype(equation))),
    "iota": _iota,
    "ne": lambda graph, equation, *operands: graph("Not", graph("Equal", *operands)),
    "pad": _pad,
    "rsqrt": lambda graph, equation, operand: graph("Reciprocal", graph("Sqrt", operand)),
    "select_n": _select,
    "slice": _slice,
    "split": _split,
    "square": lambda graph, equation, operand: graph("Mul", operand, operand),
    "stack": _stack,
    "transpose": lambda graph, equation, operand: graph.transpose(operand, equation.params["permutation"]),
    "unstack": _unstack,
}

"""The rules that store a graph's tables and kernels in 8 bits, and multiply by the kernels in integers.

Each token's activations have a scale of their own. ONNX Runtime's own quantizer has one for the whole batch, through
which padding and other rows change an answer.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from jax.extend.core import JaxprEqn
from jaxtyping import Float, Int

from qajax.onnx.graph import Graph, Value
from qajax.onnx.primitives import RULES, Rule, row_indices, shape_of
from qajax.onnx.session import INPUTS

# A CPU without VNNI adds pairs of products in 16 bits, which 2 * 255 * 64 just fits. So kernels do not use all 8.
LARGEST_WEIGHT, _LARGEST = 64, 127
_ZERO = np.array(128, np.uint8)  # x86 multiplies unsigned activations by signed weights.
_NARROWEST = 8  # The heads are narrower than this. They are cheap, and their logits are compared across windows.
_WORTH_CENTRING = 0.75
_TINY = np.array(1e-20, np.float32)

Activations = Float[np.ndarray, "tokens inputs"]


def recording_rules(recorded: list[Value]) -> dict[str, Rule]:
    """Returns the rules for float32, which also list the inputs of each product that `int8_rules` would replace."""

    def dot(graph: Graph, equation: JaxprEqn, rows: Value, kernel: Value) -> Value:
        if _is_linear_layer(equation, kernel):
            recorded.append(rows)
        return RULES["dot_general"](graph, equation, rows, kernel)

    return RULES | {"dot_general": dot}


def int8_rules(examples: Iterator[Activations]) -> dict[str, Rule]:
    """Returns the rules for int8. `examples` has values of each input that `recording_rules` listed."""
    return RULES | {"dot_general": partial(_dot, examples), "gather": _gather}


def _is_weights(value: Value) -> bool:
    is_matrix = isinstance(value, np.ndarray) and value.ndim == 2 and value.dtype == np.float32
    return is_matrix and min(np.shape(value)) >= _NARROWEST


def _is_linear_layer(equation: JaxprEqn, kernel: Value) -> bool:
    is_plain = equation.params["dimension_numbers"] == (((1,), (0,)), ((), ()))
    return is_plain and len(shape_of(equation.invars[0])) == 2 and _is_weights(kernel)


def _rounded(
    matrix: Float[np.ndarray, "rows columns"], axis: int, largest: int
) -> tuple[Int[np.ndarray, "rows columns"], np.ndarray]:
    """Returns integers up to `largest`, and the scales that restore them. Entries along `axis` share a scale."""
    scales = np.maximum(np.abs(matrix).max(axis, keepdims=True), _TINY) / np.float32(largest)
    return np.rint(matrix / scales).astype(np.int8), scales


def _dot(examples: Iterator[Activations], graph: Graph, equation: JaxprEqn, rows: Value, kernel: Any) -> Value:
    """Multiplies in integers, after taking away the inputs' mean if that narrows their range.

    A few features of a transformer's states are large in every token, and would leave few levels for the rest (Wei et
    al. 2023). The mean's own product is a constant, so text that is unlike the examples loses only precision.
    """
    if not _is_linear_layer(equation, kernel):
        return RULES["dot_general"](graph, equation, rows, kernel)
    example = next(examples)
    mean = example.mean(axis=0)
    if np.abs(example - mean).max(axis=1).mean() > _WORTH_CENTRING * np.abs(example).max(axis=1).mean():
        return _integer_product(graph, rows, kernel)
    return graph.add(_integer_product(graph, graph("Sub", rows, mean), kernel), mean @ kernel)


def _integer_product(graph: Graph, rows: Value, kernel: Float[np.ndarray, "inputs outputs"]) -> Value:
    weights, column_scales = _rounded(kernel, 0, LARGEST_WEIGHT)
    last = graph.sizes([1])
    largest = graph("Max", graph("ReduceMax", rows, last), graph("Neg", graph("ReduceMin", rows, last)), _TINY)
    row_scales = graph("Div", largest, np.array(_LARGEST, np.float32))
    flat = graph("Squeeze", row_scales, last)
    integers = graph("QuantizeLinear", rows, flat, graph("Expand", _ZERO, graph("Shape", flat)), axis=0)
    product = graph.cast(graph("MatMulInteger", integers, weights, _ZERO), np.float32)
    # ONNX Runtime scales a product as it writes it only if the scale is itself a product, and one that is not constant.
    scales = graph("Mul", graph.cast(graph("Sign", graph("Size", INPUTS[0])), np.float32), column_scales[0])
    return graph("Mul", graph("Mul", product, scales), row_scales)


def _gather(graph: Graph, equation: JaxprEqn, table: Any, indices: Value) -> Value:
    if not _is_weights(table) or len(shape_of(equation.invars[1])) == 1:
        return RULES["gather"](graph, equation, table, indices)
    rows = row_indices(graph, equation, indices)
    integers, scales = (graph("Gather", each, rows) for each in _rounded(table, 1, _LARGEST))
    return graph("Mul", graph.cast(integers, np.float32), scales)

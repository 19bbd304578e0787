"""Defines `Graph`, which collects ONNX nodes and weights, and writes them."""

import ast
import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

import qajax
from qajax.onnx.session import GRAPH_FILE, WEIGHTS_FILE

Value = str | np.ndarray
"""The name of a node's output or of an input, or else a constant."""
Size = Any
"""The size of an axis: an integer, or JAX's expression for it, such as `2*length - 1`."""

_OPSET, _IR_VERSION = 20, 9  # These are the first that have Gelu.
_LARGEST_INLINE, _ALIGNMENT = 4096, 4096  # In bytes. ONNX Runtime maps aligned weights, and need not copy them.
_SIZE_OPERATORS = {ast.Add: "Add", ast.Sub: "Sub", ast.Mult: "Mul", ast.Pow: "Pow"}
_SIZE_FUNCTIONS = {"floordiv": "Div", "mod": "Mod", "max": "Max", "min": "Min"}


class Graph:
    """A graph in the making. Equal nodes and equal constants are kept once, so a shared block's weights are too."""

    def __init__(self, inputs: Sequence[str], axes: Sequence[str]) -> None:
        """The `inputs` are all of 64-bit integers, and of one shape, whose `axes` are the variables of every size."""
        self._inputs, self._axes = inputs, axes
        self._nodes: dict[bytes, NodeProto] = {}
        self._constants: dict[str, np.ndarray] = {}
        self._reshaped: dict[str, tuple[str, tuple[Size, ...]]] = {}
        """The source of each reshaped value, with the source's shape."""
        self._shifted: dict[str, tuple[str, Any]] = {}
        """The two terms of each sum with a constant."""

    def __call__(self, operator: str, *inputs: Value, **attributes: Any) -> str:
        """Adds a node, and returns its output."""
        node = helper.make_node(operator, [*map(self._name, inputs)], [], **attributes)
        node = self._nodes.setdefault(node.SerializeToString(), node)
        if not node.output:
            node.output.append(f"{operator}_{len(self._nodes)}")
        return node.output[0]

    def add(self, value: Value, other: Value) -> str:
        """Returns a sum. Constants in a row become one, which saves a pass."""
        if not isinstance(other, np.ndarray):
            return self("Add", value, other)
        value, earlier = self._shifted.get(name := self._name(value), (name, other.dtype.type(0)))
        total = np.asarray(earlier + other)
        self._shifted[result := self("Add", value, total)] = value, total
        return result

    def cast(self, value: Value, dtype: Any) -> str:
        return self("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def sizes(self, sizes: Sequence[Size]) -> Value:
        """Returns the vector of these sizes."""
        if all(isinstance(size, int | np.integer) for size in sizes):
            return np.array(sizes, np.int64)
        return self(
            "Concat", *(self._size(ast.parse(str(size).replace("^", "**"), mode="eval").body) for size in sizes), axis=0
        )

    def reshape(self, value: Value, old: Sequence[Size], new: Sequence[Size]) -> Value:
        """Returns `value` in a new shape. Reshapes in a row become one, which lets a runtime fuse their neighbours."""
        value, old = self._reshaped.get(name := self._name(value), (name, tuple(old)))
        if old == tuple(new):
            return value
        # One unknown size needs no arithmetic.
        is_only_unknown = sum(not isinstance(size, int) for size in new) == 1
        sizes = [-1 if is_only_unknown and not isinstance(size, int) else size for size in new]
        self._reshaped[result := self("Reshape", value, self.sizes(sizes))] = value, old
        return result

    def transpose(self, value: Value, order: Sequence[int]) -> Value:
        return value if [*order] == sorted(order) else self("Transpose", value, perm=[*order])

    def save(self, folder: Path, outputs: Mapping[str, tuple[Value, Sequence[Size] | None]]) -> None:
        """Writes what `outputs` depend on. Each is a float32 value, with its shape if that is to be declared.

        The weights have a file of their own, since a graph's may not pass 2 GB.
        """
        ends = [helper.make_node("Identity", [self._name(value)], [name]) for name, (value, _) in outputs.items()]
        needed, nodes = {*outputs}, []
        for node in reversed([*self._nodes.values(), *ends]):
            if node.output[0] in needed:
                nodes.append(node)
                needed.update(node.input)
        tensors = []
        with (folder / WEIGHTS_FILE).open("wb") as file:
            for name, array in self._constants.items():
                if name in needed and array.nbytes <= _LARGEST_INLINE:
                    tensors.append(numpy_helper.from_array(array, name))
                elif name in needed:
                    file.write(bytes(-file.tell() % _ALIGNMENT))
                    tensors.append(_external(name, array, file.tell()))
                    file.write(array.tobytes())
        inputs = [_declared(name, TensorProto.INT64, self._axes) for name in self._inputs]
        results = [_declared(name, TensorProto.FLOAT, shape) for name, (_, shape) in outputs.items()]
        model = helper.make_model(
            helper.make_graph(nodes[::-1], "qajax", inputs, results, tensors),
            opset_imports=[helper.make_opsetid("", _OPSET)],
            ir_version=_IR_VERSION,
            producer_name="qajax",
            producer_version=qajax.__version__,
        )
        (folder / GRAPH_FILE).write_bytes(model.SerializeToString())

    def _name(self, value: Value) -> str:
        if isinstance(value, str):
            return value
        digest = hashlib.sha256(f"{value.dtype}{value.shape}".encode() + value.tobytes()).hexdigest()
        self._constants[name := f"constant_{digest[:20]}"] = value
        return name

    def _size(self, expression: ast.expr) -> Value:
        """Returns a size as a vector of one element. JAX shows what a size is made of only in its text."""
        match expression:
            case ast.Constant(int(number)):
                return np.array([number], np.int64)
            case ast.Name(variable):
                axis = self._axes.index(variable)
                return self("Shape", self._inputs[0], start=axis, end=axis + 1)
            case ast.UnaryOp(ast.USub(), operand):
                return self("Neg", self._size(operand))
            case ast.BinOp(left, operator, right):
                return self(_SIZE_OPERATORS[type(operator)], self._size(left), self._size(right))
            case ast.Call(ast.Name(function), operands):
                return self(_SIZE_FUNCTIONS[function], *map(self._size, operands))
        raise NotImplementedError(f"the size {ast.unparse(expression)}")


def _declared(name: str, dtype: int, shape: Sequence[Size] | None) -> ValueInfoProto:
    sizes = shape and [size if isinstance(size, int) else str(size) for size in shape]
    return helper.make_tensor_value_info(name, dtype, sizes)


def _external(name: str, array: np.ndarray, offset: int) -> TensorProto:
    tensor = TensorProto(name=name, dims=array.shape, data_type=helper.np_dtype_to_tensor_dtype(array.dtype))
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in (("location", WEIGHTS_FILE), ("offset", offset), ("length", array.nbytes)):
        tensor.external_data.add(key=key, value=str(value))
    return tensor

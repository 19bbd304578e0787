"""What a layer needs in order to be traced once for inputs of every length, and written as an ONNX graph."""

import json
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from qajax.runtime.target import Target


def as_operator(name: str, function: Callable[..., Array], target: Target, **attributes: Any) -> Callable[..., Array]:
    """Returns `function`, marked in a graph as the ONNX operator `name`, which takes one pass in place of several."""
    # The name holds the attributes too, since JAX's releases keep a composite's own in different forms.
    return jax.lax.composite(function, json.dumps([name, attributes])) if target.is_graph else function


def numpy_for(length: Any) -> Any:
    """Returns NumPy, so that what follows from `length` is a constant, or JAX's if the length is only a symbol."""
    return jnp if jax.export.is_symbolic_dim(length) else np

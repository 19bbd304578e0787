"""Defines `Sparse`, as much of a sparse matrix as finding needs, since the slim install has no SciPy."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int


class Sparse(NamedTuple):
    """A matrix as a list of its entries. Those of one row are in the order of their columns."""

    values: Float[np.ndarray, "entries"]
    rows: Int[np.ndarray, "entries"]
    columns: Int[np.ndarray, "entries"]
    shape: tuple[int, int]

    @classmethod
    def joined(cls, parts: Sequence[Self], axis: int = 0) -> Self:
        """Returns the matrices one below the other, or side by side if `axis` is 1."""
        values, *places = (np.concatenate([each[field] for each in parts]) for field in range(3))
        shape, sizes = [*parts[0].shape], [each.shape[axis] for each in parts]
        places[axis] += np.repeat(np.cumsum([0, *sizes[:-1]]), [len(each.values) for each in parts])
        shape[axis] = sum(sizes)
        return cls(values, places[0], places[1], (shape[0], shape[1]))

    def __matmul__(self, weights: Float[np.ndarray, "columns"]) -> Float[np.ndarray, "rows"]:
        products = self.values * weights.take(self.columns)
        sums = np.zeros(self.shape[0], products.dtype)
        np.add.at(sums, self.rows, products)  # This adds in SciPy's order, so finding rounds as fitting did.
        return sums

    def for_fitting(self) -> Any:
        """Returns the matrix as SciPy's, whose products are quicker and which scikit-learn takes."""
        from scipy.sparse import csr_array

        return csr_array((self.values, (self.rows, self.columns)), self.shape)

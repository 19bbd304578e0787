"""Ways to tell attention how far apart two tokens are: rotary embeddings, and buckets of relative positions."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from qajax.layers.kernels.graphs import numpy_for


def rotate(vectors: Float[Array, "*batch length width"], base: float) -> Float[Array, "*batch length width"]:
    """Applies the rotary position embedding (Su et al. 2021), which pairs each feature with one half a width later."""
    length, width = vectors.shape[-2:]
    # The angles are rounded to float32, as they were when the checkpoints were trained.
    frequencies = 1 / np.float32(base) ** (np.arange(0, width, 2, dtype=np.float32) / width)
    xp = numpy_for(length)
    angles = xp.arange(length, dtype=np.float32)[:, None] * frequencies
    cos, sin = xp.cos(angles), xp.sin(angles)
    first, second = jnp.split(vectors, 2, axis=-1)
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1).astype(vectors.dtype)


def log_buckets(distances: Int[np.ndarray, "count"], buckets: int, max_distance: int) -> Int[np.ndarray, "count"]:
    """Returns each signed distance's bucket. It is the distance up to `buckets / 2`, and then grows logarithmically.

    A distance of `max_distance - 1` falls in bucket `buckets - 1`.
    """
    exact, sizes = buckets // 2, np.abs(distances)
    share = np.log(np.maximum(sizes, exact) / exact) / np.log((max_distance - 1) / exact)
    return np.where(sizes <= exact, distances, np.sign(distances) * (exact + np.ceil(share * (exact - 1)).astype(int)))

"""Enables JAX's persistent compilation cache, so that later processes reuse compiled steps."""

import jax
from jax.experimental.compilation_cache import compilation_cache

from qajax.files import cache_folder

_COMPILATION_CACHE_BYTES = 2**31


def enable_compilation_cache() -> None:
    """Turns on JAX's persistent cache, unless the user has already chosen a folder for it."""
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    folder = cache_folder() / "compiled"
    try:
        # The cache holds machine code, so no other user may write to it.
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        return  # The cache only saves compile time, so a read-only home is not an error.
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_compilation_cache_max_size", _COMPILATION_CACHE_BYTES)
    compilation_cache.reset_cache()  # JAX decides at its first compilation whether there is a cache.

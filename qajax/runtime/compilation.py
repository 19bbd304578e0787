"""Enables JAX's persistent compilation cache, so that later processes reuse compiled steps."""

import logging
import os
from pathlib import Path

import jax
from jax.experimental.compilation_cache import compilation_cache

from qajax.files.reading import cache_folder
from qajax.runtime import hosts

log = logging.getLogger(__name__)

_COMPILATION_CACHE_BYTES = 2**31
_QUICKEST_CACHED_SECONDS = 0.1  # JAX's own limit is a second, which is a long wait for an answer.


def enable_compilation_cache() -> None:
    """Turns on JAX's persistent cache, unless the user has chosen a folder for it or there are several hosts.

    Training and every kind of prediction begin here, so this is also where hosts that were not joined are refused.
    """
    if not hosts.is_single_process() or jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    folder = cache_folder() / "compiled"
    try:
        # The cache holds machine code, so no other user may write to it.
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        return  # The cache only saves compile time, so a read-only home is not an error.
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_compilation_cache_max_size", _COMPILATION_CACHE_BYTES)
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", _QUICKEST_CACHED_SECONDS)
    compilation_cache.reset_cache()  # JAX decides at its first compilation whether there is a cache.


def disable_unshared_cache() -> None:
    """Turns off a cache that the user has chosen, unless every host sees the same one. All hosts must call this.

    Only process 0 writes to the cache, and the processes tune GPU kernels together. If one found a program there
    and another did not, the other would wait for ever.
    """
    chosen = jax.config.values["jax_compilation_cache_dir"]
    folder = hosts.by_leader(lambda: chosen)
    is_seen = bool(folder) and ("://" in folder or hosts.is_shared(Path(folder)))
    if not hosts.all_agree(is_seen and chosen == folder) and chosen:
        log.warning(f"{chosen}: is not shared by all hosts, so the compilation cache is off.")
        jax.config.update("jax_enable_compilation_cache", False)
        compilation_cache.reset_cache()

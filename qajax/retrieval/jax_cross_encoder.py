"""Runs a ranker's cross-encoder in JAX."""

from dataclasses import replace
from functools import cached_property

import jax
import numpy as np
from jaxtyping import Float

from qajax.data.batching.buckets import prediction_lengths
from qajax.data.batching.pair_batches import PairBatch
from qajax.layers.kernels.stages import chained
from qajax.params import by_path, fingerprint, from_paths
from qajax.runtime.compilation import enable_compilation_cache
from qajax.runtime.machine import Precision
from qajax.runtime.target import local_target
from qajax.storage.pretrained import open_cross_encoder
from qajax.tasks.span_qa.runner import Shape

_ACCELERATOR_ROWS = 16


class JaxCrossEncoder:
    """A cross-encoder from a Hugging Face folder or the Hub. It is small beside a reader, so it runs on one device."""

    def __init__(self, name: str, revision: str | None, precision: Precision) -> None:
        enable_compilation_cache()
        config, self._weights, self.tokenizer, self.revision = open_cross_encoder(name, revision)
        self.longest_input = config.encoder.longest_input
        self._target = replace(local_target(precision).plain(), shares_traces=True)
        module = config.build(self._target)
        self._chain = chained(lambda params, *inputs: module.apply({"params": params}, *inputs))
        replica = {path: leaf[None] for path, leaf in by_path(self._weights).items()}
        self._params = jax.device_put(from_paths(replica), jax.local_devices()[0])

    @cached_property
    def weights_sha256(self) -> str:
        return fingerprint(self._weights)

    def shape(self, max_length: int) -> Shape:
        # On a CPU, padding rows to a common length costs more than a batch saves.
        return Shape(1 if self._target.is_cpu else _ACCELERATOR_ROWS, prediction_lengths(max_length))

    def scores(self, batch: PairBatch) -> Float[np.ndarray, "batch"]:
        return np.asarray(self._chain(self._params, *batch.inputs))

"""Continues a sequence one token at a time, with a cache of keys and values."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
import scipy
from jaxtyping import Array, Float, Int

from qajax.errors import DivergedError
from qajax.models.gpt import GPT
from qajax.params import Params

_SHORTEST_PROMPT = 16


def sample_token(
    logits: Float[np.ndarray, "vocabulary"], temperature: float, top_k: int | None, rng: np.random.Generator
) -> int:
    if not np.isfinite(logits).all():
        raise DivergedError("The model's output is not finite, so its weights are unusable.")
    if temperature == 0:
        return int(logits.argmax())
    best = np.argsort(-logits, kind="stable")[:top_k]
    with np.errstate(over="ignore"):  # At a tiny temperature, all but the best become -inf, as they should.
        chances = scipy.special.softmax((logits[best].astype(np.float64) - logits.max()) / temperature)
    return int(rng.choice(best, p=chances))


class Generator:
    def __init__(self, module: GPT, params: Params) -> None:
        @partial(jax.jit, donate_argnums=1)
        def read(
            params: Params, cache: Any, token_ids: Int[Array, "length"], cached: Int[Array, ""], last: Int[Array, ""]
        ) -> tuple[Float[Array, "vocabulary"], Any]:
            logits, cache = module.apply({"params": params, **cache}, token_ids[None], cached=cached, mutable="cache")
            return logits[0, last], cache

        self._read = partial(read, jax.device_put(params))
        self._positions = module.config.max_positions

    def tokens_after(
        self, prompt: Sequence[int], temperature: float, top_k: int | None, rng: np.random.Generator
    ) -> Iterator[int]:
        """Yields sampled tokens that continue `prompt`, without end.

        Position embeddings are absolute, so a full cache cannot slide. It is rebuilt from the context's later half.
        """
        context = list(prompt[-self._positions :])
        while True:
            # Padding to a power of two limits recompilation. The padding's cached keys are overwritten before any
            # token can attend to them.
            padded = min(max(_SHORTEST_PROMPT, 1 << (len(context) - 1).bit_length()), self._positions)
            token_ids = np.pad(np.array(context, np.int32), (0, padded - len(context)))
            logits, cache = self._read({}, token_ids, 0, len(context) - 1)
            while True:
                context.append(sample_token(np.asarray(logits), temperature, top_k, rng))
                yield context[-1]
                if len(context) > self._positions:
                    break
                logits, cache = self._read(cache, np.array(context[-1:], np.int32), len(context) - 1, 0)
            context = context[-(self._positions // 2) :]

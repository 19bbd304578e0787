"""XLA's own implementation stands in for cuDNN's, which takes the same arguments."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from qajax.layers.attention import SelfAttention
from qajax.layers.kernels import attention as kernels

STATES = np.random.default_rng(0).standard_normal((2, 16, 16), np.float32)
PADDED, CAUSAL = np.arange(16) < np.array([16, 5])[:, None, None], np.tri(16, dtype=bool)[None]


@pytest.fixture(autouse=True)
def _as_on_a_gpu(monkeypatch):
    monkeypatch.setattr(kernels, "_PLATFORM", jax.default_backend())
    monkeypatch.setattr(kernels, "_IMPLEMENTATION", "xla")
    kernels._passes_trial.cache_clear()
    yield
    kernels._passes_trial.cache_clear()


def attended(visible, dtype=jnp.bfloat16, dropout=0):
    module, key = SelfAttention(2, dropout, 0.3, dtype), jax.random.key(0)
    return jax.jit(lambda: module.init_with_output({"params": key, "dropout": key}, STATES, visible, True)[0])()


@pytest.mark.parametrize("visible", [PADDED, CAUSAL], ids=["padded", "causal"])
def test_the_fused_kernel_is_used_and_agrees(visible, monkeypatch):
    fused = attended(visible)
    monkeypatch.setattr(kernels, "_PLATFORM", "none")
    plain = attended(visible)
    # Only the fused kernel rounds the attention weights' operands to bf16, so the two cannot be equal.
    assert not np.array_equal(fused, plain)
    assert np.linalg.norm(fused - plain) < 0.02 * np.linalg.norm(plain)


def test_it_is_passed_over_where_it_does_not_apply(monkeypatch):
    cases = [(16, 8, jnp.bfloat16), (15, 8, jnp.bfloat16), (16, 12, jnp.bfloat16), (16, 8, jnp.float32)]
    assert [kernels.can_fuse(*case) for case in cases] == [True, False, False, False]
    with_dropout = attended(PADDED, dropout=0.5)
    monkeypatch.setattr(kernels, "_PLATFORM", "none")
    assert np.array_equal(with_dropout, attended(PADDED, dropout=0.5))


@pytest.mark.parametrize("fault", ["refuses", "wrong", "not finite"])
def test_a_kernel_that_fails_its_trial_gives_way_with_a_warning(monkeypatch, caplog, fault):
    real = kernels.fused_attention
    stand_ins = {
        "refuses": lambda *_, visible: 1 / 0,
        "wrong": lambda *inputs, visible: real(*inputs, np.ones_like(visible)),
        "not finite": lambda *inputs, visible: real(*inputs, visible).at[2].set(jnp.nan),
    }
    monkeypatch.setattr(kernels, "fused_attention", stand_ins[fault])
    found = attended(PADDED)
    assert "cuDNN's attention cannot be used here" in caplog.text
    monkeypatch.setattr(kernels, "_PLATFORM", "none")
    assert np.array_equal(found, attended(PADDED))

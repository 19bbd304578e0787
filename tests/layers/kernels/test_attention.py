"""XLA's own implementation stands in for cuDNN's, which takes the same arguments."""

from dataclasses import replace

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from qajax.errors import QajaxError
from qajax.layers.attention import SelfAttention
from qajax.layers.kernels import attention as kernels
from qajax.layers.masking import causal_mask, padding_mask
from qajax.runtime.target import Target, target_for

STATES = np.random.default_rng(0).standard_normal((2, 16, 16), np.float32)
PADDED, CAUSAL = padding_mask(np.arange(16) < np.array([[16], [5]])), causal_mask(np.arange(16), 16)
FUSED = Target("gpu", jnp.bfloat16, "xla", tries_kernels=True)


@pytest.fixture(autouse=True)
def _new_trials():
    yield
    kernels._passes_trial.cache_clear()
    kernels._warn_once.cache_clear()


def attended(mask, target):
    module = SelfAttention(2, 0, 0.3, target)
    return np.float32(jax.jit(lambda: module.init_with_output(jax.random.key(0), STATES, mask, True)[0])())


@pytest.mark.parametrize("mask", [PADDED, CAUSAL], ids=["padded", "causal"])
def test_the_fused_kernel_is_used_and_agrees(mask):
    fused, plain = attended(mask, FUSED), attended(mask, FUSED.plain())
    # They round the attention weights at different points, so the two cannot be equal.
    assert not np.array_equal(fused, plain)
    assert np.linalg.norm(fused - plain) < 0.02 * np.linalg.norm(plain)


def test_it_is_passed_over_where_it_does_not_apply():
    trusted = replace(FUSED, tries_kernels=False)
    cases = [(16, 8, trusted), (15, 8, trusted), (16, 12, trusted), (16, 8, replace(trusted, dtype=jnp.float32))]
    found = [kernels.can_fuse((2, 2, length, width), False, target) for length, width, target in cases]
    assert found == [True, *3 * [False]]


def test_its_dropout_gives_each_query_the_usual_mean_and_variance():
    inputs = np.random.default_rng(0).standard_normal((3, 2, 2, 16, 8)).astype(jnp.bfloat16)

    def draws(attend):
        def draw(key):
            dropout = nn.Dropout(0.3, deterministic=False).bind({}, rngs={"dropout": key})
            return attend(*inputs, PADDED, FUSED, dropout).astype(jnp.float32)

        return np.asarray(jax.jit(jax.vmap(draw))(jax.random.split(jax.random.key(0), 2000)))

    fused, plain = draws(kernels.fused_attention), draws(kernels.plain_attention)
    for statistic in (np.mean, np.std):
        ours, usual = statistic(fused, axis=0), statistic(plain, axis=0)
        assert np.linalg.norm(ours - usual) < 0.04 * np.linalg.norm(usual)
    # Rows and heads have masks of their own.
    assert np.abs(np.corrcoef(fused[..., 0, 0].reshape(-1, 4).T) - np.eye(4)).max() < 0.1


@pytest.mark.parametrize("fault", ["refuses", "wrong", "not finite"])
def test_a_kernel_that_fails_its_trial_gives_way_with_a_warning(monkeypatch, caplog, fault):
    real = kernels.fused_attention
    stand_ins = {
        "refuses": lambda *_, mask, target: 1 / 0,
        "wrong": lambda *inputs, mask, target: real(*inputs, mask.replace(visible=mask.visible | True), target),
        "not finite": lambda *inputs, mask, target: real(*inputs, mask, target).at[1].set(jnp.nan),
    }
    monkeypatch.setattr(kernels, "fused_attention", stand_ins[fault])
    found = attended(PADDED, FUSED)
    assert ("division by zero" if fault == "refuses" else "it disagrees") in caplog.text
    assert np.array_equal(found, attended(PADDED, FUSED.plain()))


def test_a_kernel_that_fails_at_some_shapes_gives_way_at_those_alone(monkeypatch, caplog):
    real = kernels.fused_attention

    def choosy(query, key, value, mask, target, dropout=None):
        if query.shape[2] == 16:
            raise RuntimeError("No valid engine configs.")
        return real(query, key, value, mask, target, dropout)

    monkeypatch.setattr(kernels, "fused_attention", choosy)
    assert np.array_equal(attended(PADDED, FUSED), attended(PADDED, FUSED.plain()))
    shapes = [(5, 2, 16, 8), (1, 2, 8, 8), (4, 3, 264, 8)]
    assert [kernels.can_fuse(shape, False, FUSED) for shape in shapes] == [False, True, True]
    assert caplog.text.count("No valid engine configs") == 1


def test_the_empty_rows_that_pad_a_batch_are_tried_too(monkeypatch):
    real = kernels.fused_attention
    monkeypatch.setattr(kernels, "fused_attention", lambda *inputs, **rest: real(*inputs, **rest).at[2].set(jnp.nan))
    assert not kernels.can_fuse((3, 2, 16, 8), False, FUSED)


def test_a_variable_switches_the_kernel_off(monkeypatch):
    def fuses(choice):
        monkeypatch.setenv("QAJAX_ATTENTION", choice)
        return kernels.can_fuse((2, 2, 16, 8), False, target_for("gpu", jnp.bfloat16, is_present=False))

    assert [fuses(choice) for choice in ("", "auto", "plain")] == [True, True, False]
    with pytest.raises(QajaxError, match="must be auto or plain"):
        fuses("off")


@pytest.mark.parametrize(("length", "reach"), [(5, 4), (6, 4), (17, 4), (20, 4), (20, None)])
def test_local_and_long_attention_equal_one_masked_matrix(length, reach, monkeypatch):
    monkeypatch.setattr(kernels, "_MOST_QUERIES", 16)
    monkeypatch.setattr(kernels, "_QUERIES_PER_PASS", 8)
    inputs, cpu = np.random.default_rng(0).standard_normal((3, 2, 2, length, 4), np.float32), Target("cpu")
    is_token = np.arange(length) < np.array([[length], [length // 2]])
    mask, distances = padding_mask(is_token), np.abs(np.arange(length)[:, None] - np.arange(length))
    whole = mask.replace(visible=mask.visible & (distances <= (reach or length)))

    def results(attend, mask):
        output, backward = jax.vjp(lambda inputs: attend(*inputs, mask, cpu) * is_token[:, None, :, None], inputs)
        return jnp.stack([output, *backward(output)[0]])

    found, expected = jax.jit(
        lambda: (results(kernels.attention, mask.replace(reach=reach)), results(kernels.plain_attention, whole))
    )()
    np.testing.assert_allclose(found, expected, atol=1e-5)

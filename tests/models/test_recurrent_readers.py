from functools import partial

import jax
import numpy as np
import pytest
import toy

import qajax
from qajax import params
from qajax.data.batching.windows import cut_windows
from qajax.data.qa.questions import Question
from qajax.kinds.recurrent_reader import RecurrentReaderKind
from qajax.layers.attention_flow import Trilinear
from qajax.layers.dropout import Dropout
from qajax.layers.recurrent import BiRNN
from qajax.models.recurrent_reader import without_null
from qajax.runtime.target import Target
from qajax.tasks.span_qa.jax_runner import apply_reader

SIZES = {"glove_width": 100, "characters": 5, "learned_words": 7}


def shapes(**section):
    return params.by_path(
        RecurrentReaderKind().param_shapes(qajax.Recipe(model={"vocabulary": SIZES, **section}).model)
    )


def rnn_paths(names, leaves):
    return {f"{name}/{way}/{leaf}" for name in names for way in ("forward", "backward") for leaf in leaves}


def linear_paths(names):
    return {
        f"{name}/{leaf}"
        for name in [*names, "embeddings/characters/filters", "start", "end"]
        for leaf in ("kernel", "bias")
    }


def test_parameter_paths_are_pinned():
    """Checkpoints and users' programs depend on these names."""
    both = {"embeddings/characters/table/embedding", "attention/similarity/kernel", "attention/bias"}
    lstm = ["kernel", "recurrent_kernel", "bias"]
    assert set(shapes(type="bidaf", no_answer=True, refine_start=True)) == {
        *both,
        *rnn_paths(["contextual", "modelling_0", "modelling_1", "end_encoder", "refined_start_encoder"], lstm),
        *linear_paths(["refined_start", *(f"embeddings/{name}_{n}" for name in ("gate", "transform") for n in (0, 1))]),
        *("embeddings/learned/embedding", "no_answer"),
    }
    encoders = [f"{name}_encoder" for name in ("self_attention", "start", "end", "refined_start")]
    assert set(shapes(type="docqa", mode="merge", no_answer=True, refine_start=True)) == {
        *both,
        *rnn_paths(["contextual", *encoders], [*lstm, "recurrent_bias"]),
        *linear_paths(["attention_output", "self_attention_output", "no_answer/hidden", "no_answer/output"]),
        *("embeddings/separator", "self_attention/similarity/kernel", "self_attention/nothing"),
        "no_answer/attention/kernel",
    }


def test_bidaf_has_the_originals_parameter_count():
    sizes = [leaf.size for path, leaf in shapes(type="bidaf").items() if not path.endswith("/embedding")]
    assert sum(sizes) == 2_570_703


@pytest.mark.parametrize("kind", ["bidaf", "docqa"])
def test_padding_and_neighbours_change_nothing_even_for_the_barest_input(word_runs, kind):
    model = qajax.load(word_runs(kind).folder)
    questions = [
        Question("plain", "What does Ada sell?", "Shop 3 is open. Ada sells eggs."),
        Question("one word", "What?", "eggs"),
        Question("unknown words", "Qwx zzyq", "Ada sells eggs."),
        Question("no words", "\u200b", "Ada sells eggs."),
    ]
    windows = cut_windows(questions, model.tokenizer, model.config.windows)
    forward = jax.jit(lambda batch: apply_reader(model.module, model.params, batch))
    crowded = forward(windows.batch(range(4), 5, 40))
    assert all(np.isfinite(leaf).all() for leaf in crowded)
    for index, length in enumerate(windows.lengths()):
        alone = forward(model.tokenizer.layout.stack([windows.row(index)], 10, 5))
        for ours, expected in zip(crowded[:2], alone[:2], strict=True):
            np.testing.assert_allclose(ours[index, :length], expected[0, :length], atol=1e-4)
        np.testing.assert_allclose(crowded.unanswerable_logit[index], alone.unanswerable_logit[0], atol=1e-4)


@pytest.mark.parametrize(("cell", "remat"), [("lstm", False), ("gru", True)])
def test_the_recurrences_own_gradient_matches_finite_differences(cell, remat):
    rng, layer = np.random.default_rng(0), BiRNN(cell, 3, Target("cpu"), remat=remat)
    inputs, is_token = rng.standard_normal((2, 5, 4), "f"), np.array([[0, 1, 1, 1, 0], [1, 1, 1, 1, 1]], bool)
    weights = jax.eval_shape(layer.init, jax.random.key(0), inputs, is_token)
    point, nudge = (
        jax.tree.map(lambda leaf: rng.standard_normal(leaf.shape, "f") / 2, (weights, inputs)) for _ in "ab"
    )
    mix = rng.standard_normal((2, 5, 6), "f")
    measure = jax.jit(jax.value_and_grad(lambda point: (layer.apply(*point, is_token) * mix).sum()))

    def moved(step):
        return float(measure(jax.tree.map(lambda at, along: at + step * along, point, nudge))[0])

    slope = sum(jax.tree.leaves(jax.tree.map(np.vdot, measure(point)[1], nudge)))
    assert slope == pytest.approx((moved(5e-3) - moved(-5e-3)) / 1e-2, rel=2e-3, abs=1e-3)


def test_attention_that_starts_as_a_dot_product_matches_like_words_at_once():
    words, layer = np.random.default_rng(0).standard_normal((1, 6, 64), "f"), Trilinear(Target("cpu"), product_init=1.0)
    similarity, _ = jax.jit(layer.init_with_output)(jax.random.key(0), words, words[:, ::-1])
    assert similarity[0].argmax(axis=1).tolist() == [5, 4, 3, 2, 1, 0]


def test_bidafs_sharp_start_tells_words_apart_better_than_the_published_one(word_recipes):
    def share_that_differs(layer_init):
        model = qajax.load(qajax.load_config(word_recipes["bidaf"], {"model.layer_init": layer_init}))
        batch = cut_windows(toy.shop_questions(4), model.tokenizer, model.config.windows).batch(range(8), 8, 16)
        apply = partial(model.module.apply, capture_intermediates=lambda part, _: part.name == "contextual")
        states = jax.jit(apply)({"params": model.params}, *batch.inputs)[1]["intermediates"]["contextual"]["__call__"]
        words = states[0][batch.context.is_word]
        return words.var(axis=0).sum() / np.square(words).mean(axis=0).sum()

    assert share_that_differs("sharp") > 2 * share_that_differs("published")


def test_a_model_without_a_no_answer_score_doubts_by_its_best_logits():
    start, end = np.float32([[9, 1, 2, 9]]), np.float32([[9, 3, -1, 9]])
    assert without_null(start, end, np.array([[False, True, True, False]])).unanswerable_logit.tolist() == [-5]


@pytest.mark.parametrize("variational", [False, True])
def test_dropout_keeps_the_mean_and_shares_its_mask_over_time_only_if_variational(variational):
    layer, ones = Dropout(0.2, variational), np.ones((51, 3, 401), "f")
    dropped = np.asarray(jax.jit(lambda: layer.apply({}, ones, True, rngs=jax.random.key(0)))())
    assert ((dropped == 0).mean(), dropped.mean()) == pytest.approx((0.2, 1), abs=0.015)
    assert (dropped[:, 0] == dropped[:, 1]).all() == variational
    assert (dropped[0] != dropped[1]).any()
    assert layer.apply({}, ones, False) is ones

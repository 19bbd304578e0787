from itertools import islice

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st

import qajax
from qajax import params
from qajax.data.sentences.transformations import SentenceBatch, joined, transform
from qajax.kinds.gpt import GPTKind
from qajax.models.gpt import GPT, DecoderConfig, FineTunedGPT, FineTunedOutput, GPTConfig
from qajax.runtime.target import Target
from qajax.tasks.language_model.generation import Generator, sample_token
from qajax.tasks.sentences.loss import fine_tuning_loss

VOCABULARY = 40
START, DELIMITER, EXTRACT = range(VOCABULARY, VOCABULARY + 3)
CPU = Target("cpu")
SIZES = DecoderConfig(**toy.DECODER | {"depth": 2, "init_std": 0.3}, vocab_size=VOCABULARY)


def built(module, *inputs):
    weights = jax.jit(module.init)(jax.random.key(0), *inputs)["params"]
    return weights, jax.jit(lambda *inputs: module.apply({"params": weights}, *inputs))


@pytest.fixture(scope="module", params=["post", "pre"])
def decoder(request):
    module = GPT(SIZES.model_copy(update={"norm": request.param}), CPU)
    return module, *built(module, np.zeros((1, 2), int))


def test_the_default_is_the_papers_model():
    shapes = GPTKind().param_shapes(qajax.Recipe(model={"type": "gpt", "decoder": {"vocab_size": 40_478}}).model)
    assert params.count(shapes) == 116_534_784
    paths = {path.rpartition("/")[0] for path in params.by_path(shapes)}
    assert sorted(path for path in paths if "block_" not in path) == [
        "decoder/embeddings/position",
        "decoder/embeddings/word",
    ]
    assert {"decoder/block_11/attention/query", "decoder/block_11/ffn_output", "decoder/block_0/ffn_norm"} < paths


@pytest.mark.parametrize(
    ("task", "platform"), [("language_model", "cpu"), ("similarity", "cpu"), ("similarity", "tpu")]
)
def test_bf16_gives_nearly_the_float32_gradient(task, platform):
    """With enough words that a CPU which has a bf16 kernel uses it for the tied output."""
    sizes = SIZES.model_copy(update={"depth": 1, "vocab_size": 301, "init_std": 0.05})
    config = GPTConfig(task=task, decoder=sizes, regression=task == "similarity")
    tokens = np.random.default_rng(0).integers(301, size=(4, 2, 16))
    inputs = (tokens[:, 0],) if task == "language_model" else (tokens, np.full((4, 2), 16))
    weights, _ = built(config.build(CPU, remat=False), *inputs)

    def gradient(dtype):
        def loss(weights):
            outputs = config.build(Target(platform, dtype), remat=False).apply({"params": weights}, *inputs)
            return sum(jnp.square(each).mean() for each in jax.tree.leaves(outputs))

        return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(jax.jit(jax.grad(loss))(weights))])

    rounded, exact = gradient(jnp.bfloat16), gradient(jnp.float32)
    assert 1e-4 < np.linalg.norm(rounded - exact) / np.linalg.norm(exact) < 3e-2


def test_a_token_changes_its_own_logits_and_none_before_it(decoder):
    *_, logits = decoder
    tokens = np.random.default_rng(0).integers(VOCABULARY, size=(1, 32))
    for place in (1, 13, 31):
        changed = tokens.copy()
        changed[0, place] = (changed[0, place] + 1) % VOCABULARY
        differs = np.any(logits(tokens) != logits(changed), axis=-1)[0]
        assert differs.tolist() == [position >= place for position in range(32)]


@pytest.mark.parametrize(("prompt_length", "temperature"), [(1, 1.5), (5, 0), (17, 1.5), (40, 1.5)])
def test_the_cache_changes_no_token_even_past_the_last_position(decoder, prompt_length, temperature):
    module, weights, logits = decoder
    prompt = np.random.default_rng(0).integers(VOCABULARY, size=prompt_length).tolist()
    context, expected, rng = prompt[-32:], [], np.random.default_rng(1)
    for _ in range(45):
        padded = np.pad(context, (0, 32 - len(context)))[None]
        expected.append(sample_token(np.asarray(logits(padded)[0, len(context) - 1]), temperature, 10, rng))
        context = [*context, expected[-1]][-16:] if len(context) == 32 else [*context, expected[-1]]
    cached = Generator(module, weights).tokens_after(prompt, temperature, 10, np.random.default_rng(1))
    assert list(islice(cached, 45)) == expected


def test_tokens_are_drawn_from_the_top_k_at_the_temperature():
    logits, rng = np.log([0.1, 0.4, 0.2, 0.3]), np.random.default_rng(0)
    shares = np.bincount([sample_token(logits, 0.5, 2, rng) for _ in range(2000)], minlength=4) / 2000
    assert shares == pytest.approx([0, 0.64, 0, 0.36], abs=0.03)
    assert sample_token(logits, 1e-320, None, rng) == sample_token(logits, 0, None, rng) == 1


def stacked(sequences, length=16):
    token_ids = np.array([[np.pad(each, (0, length - len(each))) for each in sequences]], np.int32)
    return token_ids, np.array([[len(each) for each in sequences]])


def inputs_for(family, *parts, max_length=16):
    return stacked([joined(each, VOCABULARY, max_length) for each in transform(family, [*map(np.array, parts)])])


def test_each_family_has_the_papers_sequences():
    def sequences(family, *parts):
        return [joined(each, VOCABULARY, 16).tolist() for each in transform(family, parts)]

    assert sequences("classification", [1, 2]) == [[START, 1, 2, EXTRACT]]
    assert sequences("entailment", [1], [2]) == [[START, 1, DELIMITER, 2, EXTRACT]]
    assert sequences("similarity", [1], [2]) == [[START, 1, DELIMITER, 2, EXTRACT], [START, 2, DELIMITER, 1, EXTRACT]]
    assert sequences("multiple_choice", [1], [2], [3]) == [[START, 1, DELIMITER, each, EXTRACT] for each in (2, 3)]


@given(st.lists(st.integers(0, 30), min_size=1, max_size=2), st.integers(8, 40))
def test_truncation_keeps_the_special_tokens_and_as_much_as_fits(lengths, max_length):
    parts = [np.full(length, number) for number, length in enumerate(lengths)]
    sequence = joined(parts, VOCABULARY, max_length).tolist()
    assert (sequence[0], sequence[-1], sequence.count(DELIMITER)) == (START, EXTRACT, len(parts) - 1)
    assert 0 <= min(max_length, sum(lengths) + len(parts) + 1) - len(sequence) <= 1
    assert sorted(sequence) == sorted(joined(parts[::-1], VOCABULARY, max_length))


def test_similarity_is_symmetric_and_entailment_is_not():
    first, second = range(1, 12), range(20, 29)
    for family, is_symmetric in (("similarity", True), ("entailment", False)):
        _, apply = built(FineTunedGPT(SIZES, family, 2, CPU), *inputs_for(family, first, second))
        one, other = (apply(*inputs_for(family, *parts)).logits for parts in ((first, second), (second, first)))
        assert np.allclose(one, other, atol=1e-5) == is_symmetric


def test_an_options_score_ignores_padding_and_the_other_options():
    inputs = inputs_for("multiple_choice", [1, 2], [3], [4, 5, 6])
    _, apply = built(FineTunedGPT(SIZES, "multiple_choice", 1, CPU), *inputs)
    both = apply(*inputs).logits[0]
    token_ids, lengths = stacked([joined([[1, 2], [4, 5, 6]], VOCABULARY, 16), []], length=9)
    alone = apply(token_ids, lengths).logits[0]
    assert float(alone[0]) == pytest.approx(float(both[1]), abs=1e-5)
    assert jax.nn.softmax(alone).tolist() == [1, 0]


def test_the_loss_adds_half_of_the_mean_token_loss_of_every_option():
    rng = np.random.default_rng(0)
    token_ids, lengths = stacked([[5, 0, 7], [1, 2, 3, 4, 0], []], length=6)
    output = FineTunedOutput(np.array([[0.3, 1.1, -1e9]]), rng.standard_normal((1, 3, 6, 8)))
    chances = np.asarray(jax.nn.log_softmax(output.token_logits))[0]
    means = [
        -np.mean([chances[row, t, token_ids[0, row, t + 1]] for t in range(lengths[0, row] - 1)]) for row in (0, 1)
    ]
    task_loss = np.log1p(np.exp(0.3 - 1.1))
    batch = SentenceBatch(token_ids, lengths, np.ones(1))
    for weight in (0, 0.5):
        found = fine_tuning_loss(output, batch, GPTConfig(task="multiple_choice", lm_weight=weight))
        assert float(sum(found.values())[0]) == pytest.approx(task_loss + weight * np.mean(means), rel=1e-5)

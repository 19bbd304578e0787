"""BiDAF and DocQA against plain PyTorch versions on nn.LSTM and nn.GRU, with the same weights."""

import jax
import numpy as np
import pytest

import qajax
from qajax.data.batching.sampling import Sampler
from qajax.data.qa.sources import read_questions
from qajax.params import by_path
from qajax.tasks.span_qa.jax_runner import apply_reader

pytestmark = pytest.mark.parity

VARIANTS = [
    {"type": "bidaf", "no_answer": False},
    {"type": "bidaf", "no_answer": True, "cell": "gru", "refine_start": True},
    {"type": "docqa", "no_answer": False, "mode": "merge"},
    {"type": "docqa", "mode": "no-answer", "cell": "lstm", "refine_start": True},
]


@pytest.mark.parametrize("section", VARIANTS, ids=lambda section: "-".join(map(str, section.values())))
def test_outputs_loss_and_gradients(section, glove_file):
    from benchmarks.pytorch.recurrent import as_state_dict, copy_weights, recurrent_reader
    from benchmarks.pytorch.training import to_torch

    overrides = {"data.train": "sample:train", "data.glove": glove_file, "train.precision": "float32"}
    model = qajax.load(qajax.load_config(qajax.Recipe(model=section), overrides))
    config, rng = model.config.model, np.random.default_rng(0)
    # Biases start at zero, where a misplaced one would go unseen.
    params = jax.tree.map(lambda leaf: leaf + rng.normal(0, 0.03, leaf.shape).astype("f"), model.params)
    abstains, sampling = config.abstains, config.paragraph_sampling
    sampler = Sampler(
        read_questions("sample:dev"),
        model.tokenizer,
        model.config.windows,
        sampling=sampling,
        abstains=abstains,
        seed=0,
    )
    examples = sampler.draw(0)[:30:5]
    batch = sampler.batch(examples, len(examples), sampler.lengths(examples).max() + 3)
    assert (batch.answer[:, 0] == 0).any() == abstains

    def mean_loss(params):
        output = apply_reader(model.module, params, batch)
        return sum(config.objective(output, batch).values()).mean(), output

    (loss, output), gradients = jax.jit(jax.value_and_grad(mean_loss, has_aux=True))(params)
    reference = recurrent_reader(config).eval()
    copy_weights(reference, by_path(params))
    start, end, odds = reference.logits(to_torch(batch))
    their_loss = reference(to_torch(batch))
    their_loss.backward()

    is_word = batch.context.is_word[:, 1:]
    pairs = [(output[0][:, 1:][is_word], start[is_word]), (output[1][:, 1:][is_word], end[is_word]), (loss, their_loss)]
    pairs += [(output.unanswerable_logit, odds)] if abstains else []
    worst_output = max(np.abs(ours - theirs.detach().numpy()).max() for ours, theirs in pairs)

    worst_gradient, theirs = 0.0, dict(reference.named_parameters())
    for name, ours in as_state_dict(reference, by_path(gradients)).items():
        compared = slice(2 * config.units, None) if "bias_hh" in name else ...
        expected = theirs[name].grad[compared]
        # A softmax ignores a shift, so some biases have no gradient but rounding.
        worst_gradient = max(worst_gradient, float((ours[compared] - expected).norm() / (expected.norm() + 1e-2)))
    print(f"outputs {worst_output:.1e}, worst gradient {worst_gradient:.1e}")
    assert worst_output < 1e-4
    assert worst_gradient < 1e-3

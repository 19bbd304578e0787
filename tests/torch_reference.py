"""Compares a transformer reader with the same checkpoint in PyTorch."""

import jax
import numpy as np

from qajax.data.batching.windows import cut_windows
from qajax.huggingface.configs import read_config
from qajax.huggingface.hub import fetch
from qajax.models.objectives import intensive_reader_loss
from qajax.params import by_path
from qajax.tasks.span_qa.jax_runner import apply_reader


def relative_error(ours, theirs):
    return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)


def first_windows(model, questions):
    """One padded row for each question."""
    windows = cut_windows(questions, model.tokenizer, model.config.windows)
    rows = [[window.question for window in windows.windows].index(number) for number in range(len(questions))]
    return windows.batch(rows, len(rows), min(windows.lengths().max() + 3, model.config.model.longest_input))


def compare(model, questions):
    """The worst relative error of a layer's states or attention weights, and that of a parameter's gradient."""
    import torch
    from transformers import AutoModelForQuestionAnswering

    from benchmarks.pytorch.albert import TorchReader
    from benchmarks.pytorch.training import to_torch

    name, batch = model.config.model.pretrained, first_windows(model, questions)
    family, config = read_config(fetch(name))
    is_short = batch.is_token.shape[1] <= 128  # A long row's attention weights would fill the memory.
    kernel = "eager" if is_short else None  # Only this one gives its weights.
    reference = TorchReader(AutoModelForQuestionAnswering.from_pretrained(name, attn_implementation=kernel)).eval()
    reference.copy_heads(model.params["heads"])
    with torch.no_grad():
        their_layers = reference.model.base_model(
            # RoBERTa finds a token's position by counting the ids that are not its padding.
            torch.tensor(np.where(batch.is_token, batch.token_ids, reference.model.config.pad_token_id)),
            attention_mask=torch.tensor(batch.is_token).long(),
            token_type_ids=torch.tensor(batch.segment_ids),
            output_hidden_states=True,
            output_attentions=is_short,
        )
    reference(to_torch(batch)).backward()
    their_gradients = {family.normalized_name(name): p.grad.numpy() for name, p in reference.model.named_parameters()}

    def loss(params):
        layers = model.module.encoder.apply(
            {"params": params["encoder"]}, *batch.inputs, attention=is_short, method="layers"
        )
        return sum(intensive_reader_loss(apply_reader(model.module, params, batch), batch).values()).mean(), layers

    gradients, layers = jax.jit(jax.grad(loss, has_aux=True))(model.params)
    errors, compared = {}, set()
    for path, ours in by_path(gradients).items():
        if tensor := family.tensor(path, config):
            theirs = np.split(their_gradients[tensor.name], tensor.parts)[tensor.part]
            compared.add(tensor.name)
        else:
            theirs = getattr(reference.verifier, "weight" if path.endswith("kernel") else "bias").grad.numpy()
        # A softmax ignores a shift, so some true gradients are zero, and both sides hold only rounding.
        if path.endswith("bias") and np.abs(theirs).max() < 1e-6:
            assert np.abs(ours).max() < 1e-5, path
        else:
            errors[path] = relative_error(ours, theirs.T if path.endswith("kernel") else theirs)
    assert compared == set(their_gradients)
    pairs = list(zip(layers.states, their_layers.hidden_states, strict=True))
    if is_short:
        weights = zip(layers.attention, their_layers.attentions, strict=True)
        pairs += [(ours.swapaxes(1, 2), theirs.swapaxes(1, 2)) for ours, theirs in weights]
    of_layers = [
        relative_error(np.asarray(ours)[batch.is_token], theirs.numpy()[batch.is_token]) for ours, theirs in pairs
    ]
    worst = max(of_layers), max(errors.values())
    print(f"hidden states {worst[0]:.1e}, worst gradient {worst[1]:.1e} at {max(errors, key=errors.get)}")
    return worst

"""BiDAF and DocQA in plain PyTorch: the peers in the benchmarks and the references in the parity tests.

Submodules have the names of qajax's parameter paths, so that `copy_weights` needs no table.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout

from qajax.data.batching.word_batches import RESERVED_CHARACTERS, RESERVED_WORDS, SEPARATOR
from qajax.models.bidaf import BiDAFConfig
from qajax.models.docqa import DocQAConfig
from qajax.models.recurrent_reader import RecurrentReaderConfig


def masked(logits: Tensor, keep: Tensor) -> Tensor:
    return logits.float().masked_fill(~keep, -torch.inf)


def pooled(states: Tensor, logits: Tensor, keep: Tensor) -> Tensor:
    return masked(logits, keep).softmax(-1)[:, None] @ states


def joined(*parts: Tensor) -> Tensor:
    return torch.cat(parts, -1)


class BiRNN(nn.Module):
    """A bidirectional RNN made of two one-way layers on padded rows.

    Packed sequences would halve PyTorch's speed on a CPU, or worse.
    """

    def __init__(self, config: RecurrentReaderConfig, width: int) -> None:
        super().__init__()
        cell = nn.LSTM if config.cell == "lstm" else nn.GRU
        self.forward_rnn, self.backward_rnn = (cell(width, config.units, batch_first=True) for _ in range(2))

    def forward(self, inputs: Tensor, is_token: Tensor) -> Tensor:
        rows, length = is_token.shape
        # These indices reverse each row's tokens, and leave its padding at the end.
        mirrored = (is_token.sum(1, keepdim=True) - 1 - torch.arange(length, device=inputs.device)) % length
        order = (mirrored + length * torch.arange(rows, device=inputs.device)[:, None]).flatten()

        def mirror(states: Tensor) -> Tensor:
            return states.flatten(0, 1).index_select(0, order).view_as(states)

        return joined(self.forward_rnn(inputs)[0], mirror(self.backward_rnn(mirror(inputs))[0]))


class CharacterCNN(nn.Module):
    def __init__(self, config: RecurrentReaderConfig, masks_padding: bool) -> None:
        super().__init__()
        self.table = nn.Embedding(RESERVED_CHARACTERS + config.sizes.characters, config.character_width)
        self.filters = nn.Conv1d(config.character_width, config.character_filters, 5)
        self.dropout, self.masks_padding = nn.Dropout(config.dropout), masks_padding

    def forward(self, character_ids: Tensor) -> Tensor:
        ids = character_ids.flatten(0, 1)
        embedded = self.table(ids) * (ids > 0)[..., None] if self.masks_padding else self.table(ids)
        responses = self.filters(self.dropout(embedded).transpose(1, 2)).relu()
        if self.masks_padding:
            responses = responses * (ids > 0)[:, None, : responses.shape[2]]
        return responses.max(2).values.unflatten(0, character_ids.shape[:2])


class Trilinear(nn.Linear):
    def __init__(self, width: int) -> None:
        super().__init__(3 * width, 1, bias=False)

    def forward(self, left: Tensor, right: Tensor) -> Tensor:
        first, second, third = self.weight[0].chunk(3)
        return (left @ first)[:, :, None] + (right @ second)[:, None] + (left * third) @ right.transpose(1, 2)


class AttentionFlow(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.similarity, self.bias = Trilinear(width), nn.Parameter(torch.zeros(()))

    def forward(self, context: Tensor, question: Tensor, in_context: Tensor, in_question: Tensor) -> Tensor:
        similarity = masked(self.similarity(context, question) + self.bias, in_question[:, None])
        attended = similarity.softmax(2) @ question
        summary = pooled(context, similarity.max(2).values, in_context)
        return joined(context, attended, context * attended, context * summary)


class TorchBiDAF(nn.Module):
    def __init__(self, config: BiDAFConfig) -> None:
        super().__init__()
        self.config, self.drop = config, nn.Dropout(config.dropout)
        narrow, width = config.character_filters + config.sizes.glove_width, 2 * config.units
        self.embeddings = nn.ModuleDict(
            {
                "characters": CharacterCNN(config, masks_padding=False),
                "learned": nn.Embedding(RESERVED_WORDS + config.sizes.learned_words, config.sizes.glove_width),
                **{name: nn.Linear(narrow, narrow) for name in ("gate_0", "gate_1", "transform_0", "transform_1")},
            }
        )
        self.contextual, self.attention = BiRNN(config, narrow), AttentionFlow(width)
        self.modelling_0, self.modelling_1 = BiRNN(config, 4 * width), BiRNN(config, width)
        self.start = nn.Linear(5 * width, 1)
        self.end_encoder, self.end = BiRNN(config, 7 * width), nn.Linear(5 * width, 1)
        if config.refine_start:
            self.refined_start_encoder, self.refined_start = BiRNN(config, 7 * width), nn.Linear(5 * width, 1)
        if config.no_answer:
            self.no_answer = nn.Parameter(torch.zeros(()))

    def encode(self, words: Any) -> Tensor:
        layers = self.embeddings
        learned = layers["learned"](words.learned_ids) * (words.learned_ids > 0)[..., None]
        states = joined(layers["characters"](words.character_ids), words.glove + learned)
        for layer in range(2):
            gate = layers[f"gate_{layer}"](states).sigmoid()
            states = gate * layers[f"transform_{layer}"](states).relu() + (1 - gate) * states
        return self.contextual(self.drop(states), words.is_word)

    def logits(self, batch: Any) -> tuple[Tensor, Tensor, Tensor | None]:
        """Returns the start and end logits of the context's words, and the log-odds of no answer."""
        context, drop = _without_separator(batch.context), self.drop
        keep = context.is_word
        flow = self.attention(self.encode(context), self.encode(batch.question), keep, batch.question.is_word)
        modelled = self.modelling_1(drop(self.modelling_0(drop(flow), keep)), keep)
        start = self.start(drop(joined(modelled, flow)))[..., 0]
        summary = pooled(modelled, start, keep).expand_as(modelled)
        end_states = self.end_encoder(drop(joined(flow, modelled, summary, modelled * summary)), keep)
        end = self.end(drop(joined(end_states, flow)))[..., 0]
        if self.config.refine_start:
            summary = pooled(end_states, end, keep).expand_as(end_states)
            refined = self.refined_start_encoder(drop(joined(flow, end_states, summary, end_states * summary)), keep)
            start = self.refined_start(drop(joined(refined, flow)))[..., 0]
        start, end = masked(start, keep), masked(end, keep)
        if not self.config.no_answer:
            return start, end, None
        null = self.no_answer.expand(len(start), 1)
        return start, end, torch.logit(joined(null, start).softmax(1)[:, 0] * joined(null, end).softmax(1)[:, 0])

    def forward(self, batch: Any) -> Tensor:
        start, end, _ = self.logits(batch)
        null = (self.no_answer if self.config.no_answer else start.new_tensor(-torch.inf)).expand(len(start), 1)
        targets = batch.answer.T
        return cross_entropy(joined(null, start), targets[0]) + cross_entropy(joined(null, end), targets[1])


class TorchDocQA(nn.Module):
    def __init__(self, config: DocQAConfig) -> None:
        super().__init__()
        self.config, width = config, 2 * config.units
        self.embeddings = nn.ModuleDict({"characters": CharacterCNN(config, masks_padding=True)})
        if config.mode == "merge":
            self.embeddings.separator = nn.Parameter(torch.zeros(config.sizes.glove_width))
        self.contextual = BiRNN(config, config.character_filters + config.sizes.glove_width)
        self.attention, self.attention_output = AttentionFlow(width), nn.Linear(4 * width, width)
        self.self_attention_encoder, self.self_attention_output = BiRNN(config, width), nn.Linear(3 * width, width)
        self.self_attention = nn.ModuleDict({"similarity": Trilinear(width)})
        self.self_attention.nothing = nn.Parameter(torch.tensor(-1.0))
        self.start_encoder, self.start = BiRNN(config, width), nn.Linear(width, 1)
        self.end_encoder, self.end = BiRNN(config, 2 * width), nn.Linear(width, 1)
        if config.refine_start:
            self.refined_start_encoder = BiRNN(config, 2 * width)
        self.no_answer = None
        if config.abstains and config.mode != "sigmoid":
            layers = {"hidden": nn.Linear(3 * width, 80), "output": nn.Linear(80, 1)}
            self.no_answer = nn.ModuleDict({"attention": nn.Linear(width, 1, bias=False), **layers})

    def drop(self, states: Tensor) -> Tensor:
        return states * dropout(torch.ones_like(states[:, :1]), self.config.dropout, self.training)

    def encode(self, words: Any, keep: Tensor) -> Tensor:
        meaning = words.glove
        if self.config.mode == "merge":
            meaning = meaning + (words.learned_ids == SEPARATOR)[..., None] * self.embeddings.separator
        embedded = joined(self.embeddings["characters"](words.character_ids[..., :14]), meaning)
        return self.drop(self.contextual(self.drop(embedded), keep))

    def logits(self, batch: Any) -> tuple[Tensor, Tensor, Tensor | None]:
        """Returns the start and end logits of the context's words, and the log-odds of no answer."""
        merges = self.config.mode == "merge"
        context, question = batch.context if merges else _without_separator(batch.context), batch.question
        keep = context.is_word | (context.learned_ids == SEPARATOR)
        encoded = self.encode(context, keep), self.encode(question, question.is_word)
        states = self.attention_output(self.attention(*encoded, keep, question.is_word)).relu()

        reread = self.drop(self.self_attention_encoder(self.drop(states), keep))
        is_other = keep[:, None] & ~torch.eye(keep.shape[1], dtype=torch.bool, device=keep.device)
        scores = masked(self.self_attention["similarity"](reread, reread), is_other)
        attended = joined(scores, self.self_attention.nothing.expand(*keep.shape, 1)).softmax(2)[..., :-1] @ reread
        states = self.drop(states + self.self_attention_output(joined(attended, reread, attended * reread)).relu())

        start_states = self.start_encoder(states, keep)
        end_states = self.end_encoder(joined(states, start_states), keep)
        if self.config.refine_start:
            start_states = self.refined_start_encoder(joined(states, end_states), keep)
        keep = context.is_word
        start, end = masked(self.start(start_states)[..., 0], keep), masked(self.end(end_states)[..., 0], keep)
        odds = None
        if head := self.no_answer:
            overall = pooled(states, head["attention"](states)[..., 0], keep)
            summaries = joined(pooled(start_states, start, keep), pooled(end_states, end, keep), overall)
            odds = head["output"](head["hidden"](summaries).tanh())[:, 0, 0] - start.logsumexp(1) - end.logsumexp(1)
        return start[:, int(merges) :], end[:, int(merges) :], odds

    def forward(self, batch: Any) -> Tensor:
        """Returns the training loss. It is right only for the modes that have one softmax per row."""
        start, end, odds = self.logits(batch)
        targets = batch.answer.T - 1
        spans = sum(
            cross_entropy(logits, target, ignore_index=-1, reduction="none")
            for logits, target in zip((start, end), targets, strict=True)
        )
        if odds is not None:
            spans = spans + nn.functional.binary_cross_entropy_with_logits(odds, (targets[0] < 0).float())
        return torch.mean(spans)


def _without_separator(words: Any) -> Any:
    return type(words)(*(array[:, 1:] for array in words))


def recurrent_reader(config: RecurrentReaderConfig) -> nn.Module:
    if isinstance(config, BiDAFConfig):
        return TorchBiDAF(config)
    assert isinstance(config, DocQAConfig)
    return TorchDocQA(config)


def as_state_dict(reader: nn.Module, by_path: Mapping[str, Any]) -> dict[str, Tensor]:
    """Converts qajax's parameters, or their gradients, to PyTorch's names and shapes."""
    state = {}
    for path, leaf in by_path.items():
        *owners, name = path.split("/")
        tensor = torch.tensor(np.asarray(leaf))
        if owners and owners[-1] in ("forward", "backward"):
            owners[-1] += "_rnn"
            tensor = torch.cat([torch.zeros(2 * len(tensor)), tensor]) if name == "recurrent_bias" else tensor.t()
            name = ("bias" if "bias" in name else "weight") + ("_hh_l0" if "recurrent" in name else "_ih_l0")
        elif name == "kernel":
            is_convolution = isinstance(reader.get_submodule(".".join(owners)), nn.Conv1d)
            name, tensor = "weight", tensor.unflatten(0, (5, -1)).permute(2, 1, 0) if is_convolution else tensor.T
        state[".".join([*owners, "weight" if name == "embedding" else name])] = tensor
    return state


def copy_weights(reader: nn.Module, by_path: Mapping[str, Any]) -> None:
    # PyTorch's LSTM has a second bias, which is only ever added to the first.
    spare = {name: torch.zeros_like(tensor) for name, tensor in reader.state_dict().items() if "bias_hh" in name}
    reader.load_state_dict(spare | as_state_dict(reader, by_path))

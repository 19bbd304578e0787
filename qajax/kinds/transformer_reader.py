"""The kind for readers that start from a pretrained transformer encoder, such as the ALBERT Retro-Reader."""

import logging
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from qajax.building import Start, build_module
from qajax.config import overridden
from qajax.data.qa.questions import QuestionSet
from qajax.data.splits import Splits
from qajax.data.tokenizers.subwords import TOKENIZER_FILE, SubwordTokenizer, read_subwords
from qajax.errors import QajaxError, first_few
from qajax.huggingface.cards import learned_to_abstain
from qajax.huggingface.encoders import read_encoder_config, read_encoder_weights
from qajax.huggingface.hub import Snapshot
from qajax.huggingface.tokenizer import read_tokenizer
from qajax.huggingface.writing import write_checkpoint
from qajax.kinds.kind import check_table_sizes, with_random_rest
from qajax.kinds.reader import ReaderKind
from qajax.model import Model
from qajax.models.transformer_reader import TransformerReaderConfig
from qajax.onnx.examples import example_row
from qajax.onnx.runner import OUTPUTS
from qajax.params import Params, by_path, from_paths
from qajax.runtime.target import GRAPH
from qajax.tasks.inference import apply_module
from qajax.tasks.span_qa.abstention_probe import declines_unrelated_questions
from qajax.tasks.span_qa.task import SpanTask

log = logging.getLogger(__name__)


class TransformerReaderKind(ReaderKind[TransformerReaderConfig, SubwordTokenizer]):
    config_class = TransformerReaderConfig
    tokenizer_class = SubwordTokenizer
    tokenizer_files = (TOKENIZER_FILE,)

    def read_tokenizer(self, folder: Path) -> SubwordTokenizer:
        return read_subwords(folder)

    def from_checkpoint(
        self, config: TransformerReaderConfig, seed: int, snapshot: Snapshot, tokenizer: SubwordTokenizer | None
    ) -> Start:
        encoder, depth = config.encoder or read_encoder_config(snapshot), config.requested_encoder_depth
        config = self._at_its_depth(
            overridden(config, {"revision": snapshot.revision, "encoder": encoder.model_dump()})
        )
        shapes = by_path(self.param_shapes(config))
        weights = read_encoder_weights(snapshot, config.sizes, shapes, depth) if config.has_encoder else {}
        is_whole = depth is None or depth == len(read_encoder_config(snapshot).blocks)
        return Start(
            config,
            from_paths(with_random_rest(weights, shapes, self._shallow(config), seed)),
            tokenizer or read_tokenizer(snapshot.folder, snapshot.name),
            can_answer=is_whole and any(path.startswith("heads/span/") for path in weights),
        )

    def checkpoint_threshold(self, model: Model[SubwordTokenizer], snapshot: Snapshot) -> float:
        if not model.can_answer:
            return 0.0
        # A folder often has no card, and neither has a model that transformers put in the Hub's cache.
        if (abstains := learned_to_abstain(snapshot)) is None:
            module = build_module(model.config.model)
            abstains = declines_unrelated_questions(module, model.params, model.tokenizer, model.config.windows)
        return 0.0 if abstains else math.inf

    def from_model(self, config: TransformerReaderConfig, seed: int, given: Model[Any]) -> Start:
        if self.blocks(cut := self._at_its_depth(config)) == self.blocks(config):
            return super().from_model(cut, seed, given)
        shapes, leaves = by_path(self.param_shapes(cut)), by_path(given.params)
        leaves = {path: leaf for path, leaf in leaves.items() if path in shapes or "encoder/block_" not in path}
        # A user's module may have parameters whose number or shape follows the depth, such as one for each layer.
        before = by_path(self.param_shapes(config))
        changed = {
            path
            for path in before | shapes
            if "encoder/block_" not in path and _shape(before, path) != _shape(shapes, path)
        }
        if redrawn := sorted(changed & {*shapes}):
            log.warning(f"At model.depth={len(self.blocks(cut))}, these start anew: {first_few(redrawn)}.")
        leaves = with_random_rest({path: leaves[path] for path in leaves.keys() - changed}, redrawn, cut, seed)
        # The heads were trained on another layer's states, so they are only a start for training.
        return Start(cut, from_paths(dict(sorted(leaves.items()))), given.tokenizer, can_answer=False)

    def _at_its_depth(self, config: TransformerReaderConfig) -> TransformerReaderConfig:
        """Returns `config` with as many layers in `model.encoder` as `model.depth` asks for."""
        depth = config.requested_encoder_depth
        return config if depth is None else self.with_blocks(config, config.sizes.blocks_at_depth(depth, config.name))

    def param_shapes(self, config: TransformerReaderConfig) -> Params:
        traced = by_path(super().param_shapes(self._shallow(config)))
        typical = config.sizes.first_typical_block
        shapes = {path: shape for path, shape in traced.items() if "/block_" not in path}
        for number in sorted(set(self.blocks(config))):
            like = f"/block_{min(number, typical)}/"
            shapes |= {path.replace(like, f"/block_{number}/"): traced[path] for path in traced if like in path}
        return from_paths(shapes)

    def _shallow(self, config: TransformerReaderConfig) -> TransformerReaderConfig:
        """Returns a section that is much quicker to trace, since it has only one block of each shape."""
        return self.with_blocks(config, range(config.sizes.first_typical_block + 1))

    def _check_tables(self, model: Model[SubwordTokenizer]) -> None:
        name, encoder, tokenizer = model.config.model.name, self.section(model).sizes, model.tokenizer
        lengths = {"windows.max_length": model.config.windows.max_length}
        check_table_sizes(name, lengths, encoder.longest_input, tokenizer.vocab_size, encoder.vocab_size)
        if 0 < encoder.segment_types <= tokenizer.layout.context_segment:
            raise QajaxError(f"{name}: the tokenizer marks two segments, but the model has an embedding for one.")

    def blocks(self, config: TransformerReaderConfig) -> tuple[int, ...]:
        return config.sizes.blocks if config.has_encoder else ()

    def with_blocks(self, config: TransformerReaderConfig, blocks: Iterable[int]) -> TransformerReaderConfig:
        return overridden(config, {"encoder.blocks": list(blocks)})

    def make_task(self, model: Model[SubwordTokenizer], splits: Splits[QuestionSet]) -> SpanTask:
        decoding = model.config.decoding
        if self.section(model).has_sketchy_reader and not decoding.answerability_weight and not decoding.fit_weight:
            log.warning("The sketchy reader will be trained but never heard. Set decoding.fit_weight=true.")
        return super().make_task(model, splits)

    def write_graph(self, model: Model[SubwordTokenizer], folder: Path, int8: bool) -> None:
        from qajax.onnx.convert import write_graph  # It needs the extra `onnx`.

        self.check_fits(model)
        module = model.config.model.build(GRAPH, remat=False)
        names = OUTPUTS if model.config.decoding.answerability_weight else OUTPUTS[:2]

        def forward(params: Params, *inputs: Any) -> dict[str, Any]:
            return dict(zip(names, apply_module(module, params, inputs), strict=False))

        section = self.section(model)
        has_segments = self._reads_segments(section) and model.tokenizer.layout.context_segment > 0
        example = example_row(model.tokenizer, model.config.windows) if int8 else None
        write_graph(folder, section.name, forward, model.params, has_segments, example)

    def _reads_segments(self, config: TransformerReaderConfig) -> bool:
        return config.sizes.segment_types > 1

    def why_transformers_cannot_load(self, config: TransformerReaderConfig) -> str | None:
        if config.has_sketchy_reader:
            return "has two encoders, and AutoModelForQuestionAnswering holds one"
        return None

    def write_for_transformers(self, model: Model[SubwordTokenizer], folder: Path) -> None:
        write_checkpoint(folder, self.section(model).sizes, model.params, model.tokenizer)


def _shape(leaves: Params, path: str) -> tuple[int, ...] | None:
    return leaves[path].shape if path in leaves else None

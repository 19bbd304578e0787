"""Generates text and measures perplexity with a GPT."""

import logging
from functools import cached_property
from itertools import islice, takewhile
from typing import Any, Self

import numpy as np
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt

from qajax.config import Config, validate
from qajax.data.corpus.sources import open_corpus
from qajax.data.formats.in_memory import DataSource
from qajax.data.tokenizers.bpe import BytePairTokenizer
from qajax.errors import check_counts
from qajax.files.reading import PathLike
from qajax.kinds import kind_of
from qajax.model import Model
from qajax.models.gpt import GPT
from qajax.params import by_path, from_paths
from qajax.runtime.compilation import enable_compilation_cache
from qajax.runtime.machine import Precision
from qajax.runtime.target import local_target
from qajax.storage.loading import open_model
from qajax.tasks.language_model.generation import Generator
from qajax.tasks.language_model.perplexity import CorpusScorer

log = logging.getLogger(__name__)


class _Sampling(Config):
    prompt: str
    max_tokens: PositiveInt
    temperature: NonNegativeFloat
    top_k: PositiveInt | None
    seed: NonNegativeInt


class LanguageModel:
    """Continues a text, or measures perplexity on a corpus, with a GPT.

    Make one with `LanguageModel.load(name)` or `LanguageModel(model)`.
    """

    def __init__(self, model: Model[BytePairTokenizer], *, precision: Precision = "auto") -> None:
        """Makes a language model from a GPT `Model`, leaving out any fine-tuned head and its special tokens.

        `precision` is the floating-point type that `evaluate` computes in. `generate` always uses float32.
        """
        self._sizes, self._precision = model.config.gpt.sizes, precision
        kind_of(model.config).check_fits(model)
        enable_compilation_cache()
        self.model = model
        leaves = by_path({"decoder": model.params["decoder"]})
        self._params = from_paths({path: leaf for path, leaf in leaves.items() if "/special/" not in path})

    @classmethod
    def load(cls, model: PathLike, checkpoint: str | int = "best", *, precision: Precision = "auto") -> Self:
        """Loads a language model from a run folder, an export, or a Hugging Face folder or Hub name.

        `checkpoint` chooses within a run folder: "best" on the holdout, "latest", or a step.
        """
        return cls(open_model(model, checkpoint), precision=precision)

    def generate(
        self, prompt: str, *, max_tokens: int = 50, temperature: float = 1.0, top_k: int | None = 40, seed: int = 0
    ) -> str:
        """Returns a sampled continuation of `prompt`, without the prompt itself.

        It stops after `max_tokens` tokens, or at the end-of-text token. Each token is drawn from the `top_k` likeliest,
        or from all if `top_k` is None. A temperature of 0 always takes the likeliest token.
        """
        given = {"prompt": prompt, "max_tokens": max_tokens, "temperature": temperature, "top_k": top_k, "seed": seed}
        asked, tokenizer = validate(_Sampling, given, "generate"), self.model.tokenizer
        token_ids = tokenizer.encode([prompt])[0].tolist()
        if len(token_ids) > (positions := self._sizes.max_positions):
            log.warning(f"The prompt has {len(token_ids):,} tokens, and the model reads only the last {positions:,}.")
        rng = np.random.default_rng(asked.seed)
        endless = self._generator.tokens_after(token_ids or [tokenizer.boundary], asked.temperature, asked.top_k, rng)
        new = takewhile(lambda token: token != tokenizer.end_of_text, islice(endless, asked.max_tokens))
        # The new tokens are decoded with the prompt, since a token may include the space that follows it.
        return tokenizer.decode([*token_ids, *new])[len(tokenizer.decode(token_ids)) :]

    def evaluate(self, corpus: DataSource, *, limit: int | None = None) -> dict[str, Any]:
        """Returns bits per byte and perplexity on `corpus`, which is a file, a folder or a table of texts.

        With `limit`, only that many sequences are scored.
        """
        check_counts(limit=limit)
        config, module = self.model.config, GPT(self._sizes, local_target(self._precision))
        scorer = CorpusScorer(
            module, self.model.tokenizer, config.corpus.sequence_length or self._sizes.max_positions, None
        )
        return scorer.score(self._params, open_corpus(corpus, config.corpus.column), limit).metrics

    @cached_property
    def _generator(self) -> Generator:
        # For one token at a time, rounding the weights to bf16 would cost more than the products it speeds up.
        return Generator(GPT(self._sizes, local_target("float32")), self._params)

"""Finds out whether a reader was taught to abstain, by asking it questions about sentences on other subjects."""

from functools import partial
from itertools import permutations

import flax.linen as nn
import jax
import numpy as np

from qajax.data.batching.windows import WindowConfig, cut_windows
from qajax.data.qa.questions import Question
from qajax.data.tokenizers.tokens import Tokenizer
from qajax.params import Params
from qajax.tasks.span_qa.decoding import DecodingConfig, decode
from qajax.tasks.span_qa.jax_runner import reader_logits
from qajax.tasks.span_qa.runner import unbatch

_SENTENCES = {
    "Who built the mill?": "The mill was built in 1841 by Ada Byrne.",
    "What do owls eat?": "Most owls hunt at night, and they eat mice and voles.",
    "When does the ferry leave?": "The ferry leaves the harbour at six, and a ticket costs four pounds.",
    "Why do cooks use copper?": "Copper conducts heat well, so cooks in France use it for pans.",
}


def declines_unrelated_questions(module: nn.Module, params: Params, tokenizer: Tokenizer, config: WindowConfig) -> bool:
    """Says whether the reader declines most such questions.

    Readers that were trained on SQuAD 2.0 decline all twelve, and those that were trained on SQuAD 1.1 none.
    """
    questions = [Question(asked, asked, _SENTENCES[other]) for asked, other in permutations(_SENTENCES, 2)]
    windows = cut_windows(questions, tokenizer, config)
    count = len(windows.windows)
    batch = windows.batch(range(count), count, int(windows.lengths().max()))
    logits = unbatch(range(count), partial(jax.jit(partial(reader_logits, module)), params, batch))
    return bool(np.median([each.no_answer_score for each in decode(windows, logits, DecodingConfig())]) > 0)

"""The kind for BiDAF and DocQA, which start from random weights and embed words with GloVe."""

from pathlib import Path
from typing import cast

from qajax.data.qa.questions import QuestionSet
from qajax.data.qa.splits import load_splits
from qajax.data.tokenizers.glove import read_glove
from qajax.data.tokenizers.vocabulary import VOCABULARY_FILES, Vocabulary, build_vocabulary, read_vocabulary
from qajax.errors import QajaxError
from qajax.kinds.kind import with_random_rest
from qajax.kinds.reader import ReaderKind, untuned_threshold
from qajax.model import Model
from qajax.models.recurrent_reader import RecurrentReaderConfig, VocabularySizes
from qajax.params import by_path, from_paths
from qajax.recipe import Recipe, load_config


class RecurrentReaderKind(ReaderKind[Vocabulary]):
    config_class = RecurrentReaderConfig
    tokenizer_class = Vocabulary
    tokenizer_files = VOCABULARY_FILES
    starts_from_hub = False
    # One RNN time step is too little work to split across cores, so two devices with half a batch each are faster.
    cpu_devices = 2

    def read_tokenizer(self, folder: Path) -> Vocabulary:
        return read_vocabulary(folder)

    def from_scratch(
        self, config: Recipe, train: QuestionSet | None, tokenizer: Vocabulary | None
    ) -> Model[Vocabulary]:
        train = train or load_splits(config.data).train
        vocabulary = tokenizer or build_vocabulary(train.questions, read_glove(config.data.glove))
        filled: dict[str, object] = {"vocabulary": _sizes_of(vocabulary).model_dump()}
        if _reader(config).no_answer is None:
            filled["no_answer"] = config.reader.abstains or any(not question.answers for question in train.questions)
        config = load_config(config, {"model": filled})
        params = from_paths(with_random_rest({}, by_path(self.param_shapes(config)), config))
        return Model(config, params, vocabulary, untuned_threshold(config), can_answer=False)

    def _check_tables(self, model: Model[Vocabulary]) -> None:
        reader = _reader(model.config)
        if (found := _sizes_of(model.tokenizer)) != reader.sizes:
            raise QajaxError(f"{reader.name}: model.vocabulary is {reader.sizes}, but its vocabulary has {found}.")


def _reader(config: Recipe) -> RecurrentReaderConfig:
    return cast(RecurrentReaderConfig, config.model)  # `kind_of` chose this kind by that class.


def _sizes_of(vocabulary: Vocabulary) -> VocabularySizes:
    return VocabularySizes(
        glove_width=vocabulary.glove.width,
        characters=len(vocabulary.characters),
        learned_words=len(vocabulary.learned_words),
    )

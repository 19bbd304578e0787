"""The kind for BiDAF and DocQA, which start from random weights and embed words with GloVe."""

from pathlib import Path
from typing import Any

from qajax.building import Start
from qajax.config import overridden
from qajax.data.qa.questions import QuestionSet
from qajax.data.tokenizers.glove import read_glove
from qajax.data.tokenizers.vocabulary import VOCABULARY_FILES, Vocabulary, build_vocabulary, read_vocabulary
from qajax.errors import QajaxError
from qajax.kinds.kind import DataSections, with_random_rest
from qajax.kinds.reader import ReaderKind, untuned_threshold
from qajax.model import Model
from qajax.models.recurrent_reader import RecurrentReaderConfig, VocabularySizes
from qajax.params import by_path, from_paths


class RecurrentReaderKind(ReaderKind[RecurrentReaderConfig, Vocabulary]):
    config_class = RecurrentReaderConfig
    tokenizer_class = Vocabulary
    tokenizer_files = VOCABULARY_FILES
    starts_from_hub = False
    # One RNN time step is too little work to split across cores, so two devices with half a batch each are faster.
    cpu_devices = 2

    def read_tokenizer(self, folder: Path) -> Vocabulary:
        return read_vocabulary(folder)

    def from_scratch(
        self, config: RecurrentReaderConfig, seed: int, sections: DataSections, train: QuestionSet, tokenizer: Any
    ) -> Start:
        vocabulary = tokenizer or build_vocabulary(train.questions, read_glove(sections.data.glove))
        filled: dict[str, object] = {"vocabulary": _sizes_of(vocabulary).model_dump()}
        if config.no_answer is None:
            filled["no_answer"] = config.abstains or any(not question.answers for question in train.questions)
        config = overridden(config, filled)
        params = from_paths(with_random_rest({}, by_path(self.param_shapes(config)), config, seed))
        return Start(config, params, vocabulary, untuned_threshold(config), can_answer=False)

    def _check_tables(self, model: Model[Vocabulary]) -> None:
        reader = self.section(model)
        if (found := _sizes_of(model.tokenizer)) != reader.sizes:
            raise QajaxError(f"{reader.name}: model.vocabulary is {reader.sizes}, but its vocabulary has {found}.")


def _sizes_of(vocabulary: Vocabulary) -> VocabularySizes:
    return VocabularySizes(
        glove_width=vocabulary.glove.width,
        characters=len(vocabulary.characters),
        learned_words=len(vocabulary.learned_words),
    )

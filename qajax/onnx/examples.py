"""The text, from qajax's own sample, on which an export is measured and checked if the user gives none."""

from qajax.data.batching.windows import WindowConfig, cut_windows
from qajax.data.qa.questions import Question
from qajax.data.qa.sources import read_questions
from qajax.data.tokenizers.tokens import Tokenizer
from qajax.onnx.session import Row, rows_of

_LONG_QUESTIONS, _PARAGRAPHS_JOINED = 4, 12


def sample_questions() -> list[Question]:
    """Returns the sample's dev questions. Its paragraphs are short, so a few are asked again of many joined."""
    data = read_questions("sample:dev")
    long = "\n\n".join(sorted(data.contexts())[:_PARAGRAPHS_JOINED])
    asked = [question for question in data.questions if question.context in long]
    again = asked[:: len(asked) // _LONG_QUESTIONS][:_LONG_QUESTIONS]
    return [*data.questions, *(Question(f"{each.id}-long", each.text, long) for each in again)]


def example_row(tokenizer: Tokenizer, config: WindowConfig) -> Row:
    """Returns a full window of ordinary text. It is not from the questions on which the export is checked."""
    data = read_questions("sample:train")
    question = Question("example", data.questions[0].text, " ".join(sorted(data.contexts())))
    windows = cut_windows([question], tokenizer, config)
    return rows_of(windows.batch([0], 1, int(windows.lengths()[0])))[0]

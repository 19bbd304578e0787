from types import SimpleNamespace

import pytest

from qajax import Field
from qajax.documents.document import Document
from qajax.extraction.finding.sentences import Sentences
from qajax.extraction.finding.unlearned import UNLEARNED_CURVES, Search
from qajax.tasks.span_qa.prediction import Prediction, Span

FILLER = "".join(
    f"The miller ground sack {number} of the barley, and then he went home to rest. " for number in range(99)
)
GRANT = "The work had a grant from the Tarn Trust and the Weir Fund."
TEXT = f"A report by Ada Byrne.\n\n{FILLER}\n\nFunding\n\n{GRANT} {FILLER}"


def quotes(field, answers, margin, threshold=0):
    """Returns a cell's quotes by a reader that finds `answers` wherever it is shown them, and how much it was shown."""
    shown = []

    def predict(questions, source, n_best):
        shown.extend(each.context for each in questions)
        found = [[Span(a, at, at + len(a), 0) for a in answers if (at := q.context.find(a)) >= 0] for q in questions]
        return [Prediction(tuple(spans), -margin) for spans in found]

    reader = SimpleNamespace(predictor=SimpleNamespace(predict=predict, abstains=True), threshold=threshold)
    verdict = UNLEARNED_CURVES.verdict(Search(Sentences(Document(TEXT))).find(reader, field), bool(field.several))
    assert len("".join(shown)) < len(TEXT) / 5
    return [TEXT[each.start : each.end] for each in verdict.found[: verdict.values]]


@pytest.mark.parametrize(
    ("margin", "threshold", "wanted"), [(0.1, 0, ["Ada Byrne"]), (-0.1, 0, []), (-3, 4, ["Ada Byrne"])]
)
def test_the_opening_fills_a_cell_when_the_reader_would_answer(margin, threshold, wanted):
    assert quotes(Field("Writer", "Who wrote it?"), ["Ada Byrne"], margin, threshold) == wanted


def test_the_type_or_else_the_readers_confidence_decides_what_is_quoted():
    asked, funders = ("Funding", "Who gave a grant?"), ["Tarn Trust", "Weir Fund"]
    assert quotes(Field(*asked), funders, 5) == funders[:1]
    assert quotes(Field(*asked, several=True), funders, 5) == funders
    assert quotes(Field(*asked), funders, -1) == [GRANT]
    assert quotes(Field(*asked, "value"), funders, -1) == funders[:1]
    assert quotes(Field(*asked, "clause", several=True), funders, 5) == [GRANT]

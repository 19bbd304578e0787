import numpy as np
import pytest
from invoices import declining_reader, invoice

from qajax.documents.document import Document
from qajax.extraction.finding.linear import vocabulary_of, within
from qajax.extraction.finding.sentences import Sentences
from qajax.extraction.finding.short_values import Design, Runs, length_features
from qajax.extraction.finding.sparse import Sparse


def runs_of(model, text, longest=4):
    sentences = Sentences(Document(text))
    return Runs.read(declining_reader(model).predictor, "why?", sentences, np.zeros(len(sentences)), longest)


def test_the_operator_is_the_matrix_written_out(model):
    documents, lengths = [runs_of(model, invoice(number)[0]) for number in range(2)], length_features(4)
    vocabulary, rows = vocabulary_of(Sparse.joined([*each.features, lengths]) for each in documents), []
    for runs in documents:
        as_first, as_last, inside, joined, by_length = (
            within(vocabulary, each).for_fitting().toarray() for each in (*runs.features, lengths)
        )
        for first, last in zip(runs.first, runs.last, strict=True):
            middle = inside[first : last + 1].mean(0) + joined[first + 1 : last + 1].sum(0)
            rows.append(as_first[first] + as_last[last] + middle + by_length[last - first])
    design, draw = Design.of(documents, vocabulary, 4), np.random.default_rng(0)
    operator = design.for_fitting()
    errors, weights = (draw.normal(size=each) for each in operator.shape)
    np.testing.assert_allclose(design @ weights, np.array(rows) @ weights, atol=1e-4)
    np.testing.assert_allclose(operator @ weights, design @ weights)
    np.testing.assert_allclose(operator.T @ errors, np.array(rows).T @ errors, atol=1e-4)


@pytest.mark.parametrize(
    "value", ["-$300", "(300)", "$1,250.00", "12.5%", "1 200,00 €", "Acme Co.", "Acme (Rome)", "東京"]
)
def test_a_value_can_be_quoted_with_its_sign_unit_and_brackets(model, value):
    text = f"It says {value}, or so."
    runs, log_odds = runs_of(model, text), np.full(100, -9.0)
    log_odds[runs.covering((8, 8 + len(value)))] = 3
    best = runs.best(text, log_odds[: len(runs.first)])[0]
    assert text[best.start : best.end] == value

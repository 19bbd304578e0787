"""Converts between labelled documents and question-answering data sets, such as SQuAD."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate

from qajax.data.formats.columns import RowError
from qajax.data.qa.questions import Gold, Question, QuestionSet
from qajax.documents.document import Document, Span
from qajax.documents.passages import as_printed
from qajax.errors import quoted
from qajax.extraction.fields import Field
from qajax.extraction.labelled import Labelled
from qajax.extraction.labels.collector import Collector
from qajax.extraction.labels.rows import stated_presence
from qajax.extraction.quotes import place_quote

log = logging.getLogger(__name__)

_BETWEEN_PARAGRAPHS = "\n\n"


def as_questions(labelled: Sequence[Labelled], fields: Sequence[Field], source: str = "the labels") -> QuestionSet:
    """Returns a question for each reviewed cell, whose context is the whole document and whose title is its source.

    A cell that only says "present" is left out, since it has no span to teach.
    """
    questions, articles = [], dict[str, tuple[str, ...]]()
    for number, (document, spans) in enumerate(labelled, start=1):
        title = document.source or f"document {number}"
        key = title if title not in articles else f"{title} ({number})"
        articles[key] = (text := document.text,)
        for field in fields:
            if field.name in spans and spans[field.name] != ((0, len(text)),):
                golds = tuple(Gold(text[start:end], start) for start, end in spans[field.name])
                questions.append(Question(f"{key}: {field.name}", field.question, text, golds, title, key))
    return QuestionSet(source, questions, "v2.0", articles)


def collect_questions(data: QuestionSet, labels: Collector) -> None:
    """Adds a data set's labels. A document is an article, or else a context that belongs to none."""
    by_document: dict[tuple[str, ...], list[tuple[Field, Question]]] = defaultdict(list)
    unlabelled = 0
    for question in data.questions:
        fields = labels.fields_called(question.text)
        if question.context.strip():
            paragraphs = data.articles.get(question.article) or (question.context,)
            by_document[paragraphs] += [(field, question) for field in fields]
        unlabelled += bool(fields) and question.answers is None and question.id not in data.label_faults
    if unlabelled:
        log.warning(f"{data.source}: left out {unlabelled:,} unlabelled questions.")
    for paragraphs, asked in by_document.items():
        if asked:
            _collect_article(paragraphs, asked, data, labels)


def _collect_article(
    paragraphs: Sequence[str], asked: Sequence[tuple[Field, Question]], data: QuestionSet, labels: Collector
) -> None:
    printed = {paragraph: as_printed(Document(paragraph)).text for paragraph in paragraphs}
    lengths = (len(text) + len(_BETWEEN_PARAGRAPHS) for text in printed.values())
    starts = dict(zip(printed, accumulate(lengths, initial=0), strict=False))
    document = Document(_BETWEEN_PARAGRAPHS.join(printed.values()), asked[0][1].title or None)
    lacking: dict[Field, set[str]] = defaultdict(set)
    quoted_fields = set()
    for field, question in asked:
        place, text, start = f"id {quoted(question.id)}", printed[question.context], starts[question.context]
        try:
            if question.id in data.label_faults:
                raise RowError(data.label_faults[question.id])
            spans = [(start + low, start + high) for low, high in _spans(question, text)]
            if not spans and question.is_answerable:
                if (is_present := stated_presence(field, question.golds[0])) is None:
                    raise RowError(f"the answer {quoted(question.golds[0])} is not in its context")
                spans = [(0, len(document.text))] * is_present
        except RowError as error:
            labels.spoil(document, field, place, error)
            continue
        if spans:
            labels.add(document, field, spans, place)
            quoted_fields.add(field)
        elif question.answers is not None:
            lacking[field].add(question.context)
    # That some paragraphs lack a field says nothing of the others.
    for field, contexts in lacking.items():
        if field not in quoted_fields and len(contexts) == len(paragraphs):
            labels.add(document, field, [], next(f"id {quoted(each.id)}" for of, each in asked if of == field))


def _spans(question: Question, printed: str) -> list[Span]:
    """Returns the spans of a question's answers in its context as printed, which may have other line ends."""
    spans = []
    for gold in question.answers or ():
        # A letter stands in for the answer, since a line break at the end of a text is not printed.
        before = len(as_printed(Document(question.context[: gold.start] + "x")).text) - 1
        spans.append(place_quote(printed, as_printed(Document(gold.text)).text, near=before))
    spans += [place_quote(printed, text) for text in question.other_answers if text.casefold() not in ("yes", "no")]
    return list(filter(None, spans))

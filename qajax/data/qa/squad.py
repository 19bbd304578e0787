"""Converts questions to the official SQuAD 2.0 layout: articles, their paragraphs, and each paragraph's questions."""

from typing import Any

from qajax.data.qa.questions import Question, QuestionSet


def in_squad_layout(data: QuestionSet) -> dict[str, Any]:
    """Returns `data` as SQuAD's JSON object. Articles keep their paragraphs in order, even those with no question."""
    articles: dict[tuple[str, str], tuple[str, dict[str, list[Question]]]] = {}
    for question in data.questions:
        key = (question.article, "" if question.article else question.context)
        if key not in articles:
            articles[key] = question.title, {context: [] for context in data.articles.get(question.article, ())}
        articles[key][1].setdefault(question.context, []).append(question)
    entries = [
        {"title": title, "paragraphs": [{"context": text, "qas": [*map(_entry, asked)]} for text, asked in by.items()]}
        for title, by in articles.values()
    ]
    # Version 1.1 is scored by different rules, so the file must keep that version.
    return {"version": "1.1" if data.version == "1.1" else "v2.0", "data": entries}


def _entry(question: Question) -> dict[str, Any]:
    entry: dict[str, Any] = {"id": question.id, "question": question.text}
    if question.answers is not None:
        answers = [*question.answers, *((text, -1) for text in question.other_answers)]
        entry["answers"] = [{"text": text, "answer_start": start} for text, start in answers]
        entry["is_impossible"] = not answers
    return entry

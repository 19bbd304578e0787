"""The names that people and tools give to a question's fields."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from qajax.errors import quoted

# Each field's own name comes first. Letter case, spaces and punctuation do not count.
_NAMES = {
    "id": "id qid questionid qasid uid uuid guid exampleid sampleid",
    "title": "title articletitle documenttitle doctitle filename documentid docid",
    "question": "question questiontext query",
    "context": "context contexttext passage passagetext paragraph paragraphtext documenttext document content",
    "answers": "answers answertexts answerstext goldanswers",
    "answer": "answer answertext goldanswer",
    "answer_start": "answerstart answerstarts answersanswerstart answersstart answeroffset answerstartindex "
    "start starts startchar charstart startindex startidx startoffset startposition offset",
    "is_impossible": "isimpossible impossible isunanswerable unanswerable",
    "detected_answers": "detectedanswers",
    "text": "text",
    "qas": "qas questions",
    "paragraphs": "paragraphs",
    "data": "data rows examples",
    "version": "version",
}
_ANY_WILL_DO = ("id", "title")


class RowError(Exception):
    """What is wrong with one row, in words that follow its place."""


def ambiguity(first: Any, second: Any, meaning: str) -> RowError:
    return RowError(f"both {quoted(first)} and {quoted(second)} could be the {meaning}. Rename or remove one")


def plain_name(key: Any) -> str:
    return re.sub(r"[\W_]", "", str(key)).casefold()


def named_fields(record: Mapping[Any, Any]) -> dict[str, Any]:
    """The record's known fields, under their own names."""
    return {name: record[key] for name, key in known_keys(tuple(record)).items()}


@lru_cache(maxsize=256)
def known_keys(keys: tuple[Any, ...]) -> dict[str, Any]:
    """From each field's own name to the key that holds it."""
    spelled = [(plain_name(key), key) for key in keys]
    found = {}
    for field, names in _NAMES.items():
        own, *others = names.split()
        matches = [key for plain, key in spelled if plain == own]
        if not matches:
            matches = [key for name in others for plain, key in spelled if plain == name]
        if len(matches) > 1 and field not in _ANY_WILL_DO:
            raise RowError(
                f"both {quoted(matches[0])} and {quoted(matches[1])} could be the {field}. Rename or remove one"
            )
        if matches:
            found[field] = matches[0]
    if "answers" in found and "answer" in found:
        raise RowError(
            f"both {quoted(found['answers'])} and {quoted(found['answer'])} could be the answer. Rename or remove one"
        )
    is_vague = str(found.get("context")).strip().casefold() in ("document", "paragraph", "passage")
    if is_vague and "text" in found and found.keys() & {"answer", "answers"}:
        raise RowError(
            f"both {quoted(found['context'])} and {quoted(found['text'])} could be the context. Rename or remove one"
        )
    # A flattened SQuAD calls its answer "text", and annotation tools give that name to the passage.
    if "text" in found and "context" not in found and found.keys() & {"question", "qas"}:
        found["context"] = found.pop("text")
    elif "text" in found and "answers" not in found and "answer" not in found:
        found["answer"] = found.pop("text")
    return found

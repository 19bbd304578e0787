"""Maps the names that people and tools give to a question's fields to canonical names."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from qajax.data.formats.columns import ambiguity, plain_name

# These are the accepted names of each field, and the first takes precedence. Case, spaces and punctuation are ignored.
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
    "no_answer": "noanswer isnoanswer notanswerable cannotanswer",
    "answerable": "answerable isanswerable",
    "has_answer": "hasanswer hasanswers hasans",
    "is_annotated": "isannotated annotated islabeled islabelled labeled labelled done reviewed checked",
    "annotator": "annotator annotatorid labeler labeller",
    "annotated_by": "annotatedby labeledby labelledby completedby",
    "annotation_id": "annotationid",
    "status": "status annotationstatus",
    "passages": "positivectxs positivepassages ctxs",
    "detected_answers": "detectedanswers",
    "text": "text",
    "qas": "qas questions",
    "paragraphs": "paragraphs",
    "data": "data rows examples",
    "version": "version",
}
_ANY_WILL_DO = ("id", "title", "is_annotated", "annotator", "annotated_by", "status", "passages")
_VAGUE_CONTEXTS = ("document", "paragraph", "passage")


def named_fields(record: Mapping[Any, Any]) -> dict[str, Any]:
    """Returns the record's recognized fields under their canonical names."""
    return {name: record[key] for name, key in known_keys(tuple(record)).items()}


@lru_cache(maxsize=256)
def known_keys(keys: tuple[Any, ...]) -> dict[str, Any]:
    """Returns a dict from each recognized field's canonical name to the key that holds the field."""
    spelled = [(plain_name(key), key) for key in keys]
    found = {}
    for field, names in _NAMES.items():
        own, *others = names.split()
        matches = [key for plain, key in spelled if plain == own]
        if not matches:
            matches = [key for name in others for plain, key in spelled if plain == name]
        if len(matches) > 1 and field not in _ANY_WILL_DO:
            raise ambiguity(matches[0], matches[1], field)
        if matches:
            found[field] = matches[0]
    # `query_id` is the id only if `query_text` is the question. Otherwise it may identify a search instead.
    if "question" not in found and "querytext" in (keys_by_name := dict(spelled)):
        found["question"] = keys_by_name["querytext"]
        if "queryid" in keys_by_name:
            found.setdefault("id", keys_by_name["queryid"])
    if "answers" in found and "answer" in found:
        raise ambiguity(found["answers"], found["answer"], "answer")
    if _is_vague(found.get("context")) and "text" in found and found.keys() & {"answer", "answers"}:
        raise ambiguity(found["context"], found["text"], "context")
    # A flattened SQuAD calls its answer "text", and annotation tools give that name to the passage.
    if "text" in found and "context" not in found and found.keys() & {"question", "qas"}:
        found["context"] = found.pop("text")
    elif "text" in found and "answers" not in found and "answer" not in found:
        found["answer"] = found.pop("text")
    return found


def context_may_be_a_name(record: Mapping[Any, Any]) -> bool:
    """Says whether `text` may be the context, with a field such as `document` holding only the document's name.

    The keys alone cannot settle this, so `layouts.py` decides from the values.
    """
    keys = known_keys(tuple(record))
    return _is_vague(keys.get("context")) and plain_name(keys.get("answer")) == "text" and "answer_start" not in keys


def _is_vague(key: Any) -> bool:
    return str(key).strip().casefold() in _VAGUE_CONTEXTS

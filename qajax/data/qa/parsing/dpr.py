"""Reads the layout of DPR (Dense Passage Retrieval), in which a question has a list of passages and no context."""

from collections.abc import Mapping
from typing import Any

from qajax.data.formats.cells import as_list, parsed_cell
from qajax.data.formats.columns import RowError
from qajax.data.qa.parsing.offsets import whole_occurrences


def with_passage(fields: Mapping[str, Any]) -> tuple[dict[str, Any], tuple[str, ...]]:
    """Returns the fields with one passage as their context, and a repair note if there were several passages.

    The context is the first passage that contains an answer, or else the first passage.
    """
    passages = parsed_cell(fields["passages"])
    if not isinstance(passages, list) or not all(
        isinstance(p, dict) and isinstance(p.get("text"), str) for p in passages
    ):
        raise RowError('its passages must be a list of objects with "text"')
    if not passages:
        raise RowError("it has no positive passage to be its context")
    given = parsed_cell(fields.get("answers", fields.get("answer")))
    answers = [each for each in as_list(given) if isinstance(each, str) and each.strip()]
    holding = (p for p in passages if any(whole_occurrences(answer.strip(), p["text"]) for answer in answers))
    chosen = next(holding, passages[0])
    notes = ("one of several passages taken",) if len(passages) > 1 else ()
    return {"title": chosen.get("title"), **fields, "context": chosen["text"]}, notes

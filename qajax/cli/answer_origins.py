"""Records all that a list's answers are made from, so that a resumed command never adds answers of another origin."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import qajax
from qajax.errors import first_few
from qajax.files.checksums import digest_of

if TYPE_CHECKING:
    from qajax.retrieval.collection import Collection

Origin = dict[str, Any]
"""JSON values, each under the name that a message gives it. A model and a text are there only as a hash."""

_DOCUMENTS, _NOT_GIVEN = "the documents", "not given"


def origin_of(
    questions: Sequence[tuple[str, str]], collection: "Collection", reader: "qajax.Reader", options: Mapping[str, Any]
) -> Origin:
    """Returns the origin of answers that `reader` has yet to give. `options` has the command's options by flag."""
    from qajax.inference.predictors import reading_identity

    contents: dict[str, list[Any]] = defaultdict(list)
    for document in collection.documents:
        contents[str(document.source)] += [document.text, [*document.parts]]
    for skipped in collection.skipped:
        contents[skipped.source] += [skipped.page, skipped.cause]
    calibrations = {level: each.model_dump(mode="json") for level, each in reader.model.calibrations.items()}
    ranking = reader.retriever.pinned_settings() or reader.retriever.settings
    return {
        "the questions": digest_of(questions),
        _DOCUMENTS: {source: digest_of(content) for source, content in contents.items()},
        "the model": digest_of([reading_identity(reader.model), calibrations]),
        "the ranker": digest_of(ranking and ranking.model_dump(mode="json")),
        "the version of qajax": qajax.__version__,
        **{flag: _NOT_GIVEN if value is None else str(value) for flag, value in options.items()},
    }


def changes(earlier: Origin, now: Origin) -> list[str]:
    """Returns a clause for each thing in which two origins differ."""
    clauses = []
    for name, value in now.items():
        before = earlier.get(name, _NOT_GIVEN)  # An option may be newer than the earlier answers.
        if name == _DOCUMENTS and isinstance(before, dict):
            # Their order matters too, since the earlier passage wins a tie.
            if [*before.items()] != [*value.items()]:
                sources = [source for source in before | value if before.get(source) != value.get(source)]
                clauses.append(f"{name} changed ({first_few(sources) or 'their order'})")
        elif before != value:
            clauses.append(f"{name} was {before} and is now {value}" if name.startswith("--") else f"{name} changed")
    return clauses

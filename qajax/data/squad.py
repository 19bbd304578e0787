"""The official SQuAD 1.1 and 2.0 layout: articles, their paragraphs, and each paragraph's questions."""

from collections.abc import Iterator
from typing import Any

from qajax.data.questions import QuestionSet, Row, collect
from qajax.errors import QajaxError
from qajax.files import PathLike, read_json


def read_squad(path: PathLike, name: str) -> QuestionSet:
    document = read_json(path)

    def children(parent: Any, key: str, place: str) -> Iterator[tuple[str, dict[str, Any]]]:
        items = parent.get(key) if isinstance(parent, dict) else None
        if not isinstance(items, list):
            raise QajaxError(
                f'{name}: {place or "the top level"} has no "{key}" list. '
                "Expected the SQuAD layout: data > paragraphs > qas."
            )
        for index, item in enumerate(items):
            item_place = f"{place}.{key}[{index}]".lstrip(".")
            if not isinstance(item, dict):
                raise QajaxError(f"{name}: {item_place} is not an object.")
            yield item_place, item

    rows = []
    for article_place, article in children(document, "data", ""):
        for paragraph_place, paragraph in children(article, "paragraphs", article_place):
            unasked = Row(paragraph_place, article.get("title"), paragraph.get("context"), None, article_place)
            asked = children(paragraph, "qas", paragraph_place)
            rows += [unasked._replace(place=place, fields=fields) for place, fields in asked] or [unasked]
    return collect(name, rows, version=str(document.get("version", "")))

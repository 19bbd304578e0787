"""Measures how often a decline is blamed on the language: falsely for English and code, and rightly for other texts.

It needs only a model's tokenizer, and counts as if the model declined every question.
"""

import argparse
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from qajax.data.qa.ranking import STOP_WORDS
from qajax.data.qa.sources import read_questions
from qajax.huggingface.hub import fetch_files
from qajax.huggingface.tokenizer import read_tokenizer
from qajax.inference.reader import DEFAULT_MODEL
from qajax.inference.reasons import DeclineReasons
from qajax.retrieval.collection import Collection
from qajax.retrieval.folders import read_documents
from qajax.retrieval.retriever import Excerpt

_ENGLISH_QUESTION = "What is it?"


def report(name: str, reasons: DeclineReasons, cases: Sequence[tuple[str, str]], shown: int) -> None:
    """Prints how many pairs of a question and a text get a reason, and the first `shown` of those."""
    blamed = [(question, text) for question, text in cases if reasons.reason(question, [Excerpt.whole(text)])]
    print(f"{name}: {len(blamed):,} of {len(cases):,}", flush=True)
    for question, text in blamed[:shown]:
        print(f"    {text[:200] if question == _ENGLISH_QUESTION else question!r}")


def measure_documents(path: Path, reasons: DeclineReasons, shown: int) -> None:
    collection = read_documents([path])
    whole = Counter(bool(reasons.reason(_ENGLISH_QUESTION, [], Collection([each]))) for each in collection.documents)
    print(f"{path.name}, documents: {whole[True]:,} of {whole.total():,}")
    passages = [(_ENGLISH_QUESTION, passage.tidied()[0]) for passage in collection.passages]
    report(f"{path.name}, passages", reasons, passages, shown)


def measure_questions(path: Path, reasons: DeclineReasons, shown: int) -> None:
    """Asks each question of no text, which is the hardest case, since no term of it is then seen to be shared."""
    data = read_questions(path)
    report(f"{path.name}, paragraphs", reasons, [(_ENGLISH_QUESTION, text) for text in sorted(data.contexts())], shown)
    texts = sorted({question.text for question in data.questions})
    report(f"{path.name}, questions", reasons, [(text, "") for text in texts], shown)
    keywords = [" ".join(word for word in text.split() if word.lower() not in STOP_WORDS) for text in texts]
    report(f"{path.name}, questions as keywords", reasons, [(text, "") for text in keywords], shown)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--documents", type=Path, nargs="*", default=[], help="Files or folders, each counted apart.")
    parser.add_argument("--questions", type=Path, nargs="*", default=[], help="Data files.")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--show", type=int, default=0, help="How many of the texts that are blamed to print.")
    options = parser.parse_args()
    reasons = DeclineReasons([read_tokenizer(fetch_files(options.model, None, False, None).folder, options.model)])
    for path in options.documents:
        measure_documents(path, reasons, options.show)
    for path in options.questions:
        measure_questions(path, reasons, options.show)


if __name__ == "__main__":
    main()

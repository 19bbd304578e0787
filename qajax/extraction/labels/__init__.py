"""Reads what people have said of documents' fields, from rows of quotes, data sets and corrected tables."""

from qajax.extraction.labels.data_sets import as_questions
from qajax.extraction.labels.sources import names_documents, read_labels

__all__ = ["as_questions", "names_documents", "read_labels"]

"""Reads what people have said of documents' fields, from rows of quotes, data sets and corrected tables."""

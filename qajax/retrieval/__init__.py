"""Indexes documents, and finds the passages that a reader should read for a question."""

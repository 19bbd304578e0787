"""Fills a table with quotes from many documents, and learns from the corrections that people make to it."""

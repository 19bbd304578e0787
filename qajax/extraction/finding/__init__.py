"""Finds a field's quotes in one document, from its question alone or with what was learned from labels."""

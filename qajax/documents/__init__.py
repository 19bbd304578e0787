"""Extracts text from users' documents, cuts it into passages, and ranks the passages for a question."""

"""Extracts text from users' documents, and cuts it into passages."""

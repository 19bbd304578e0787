"""Users' own documents: their text, their passages, and finding the passages that a question is about."""

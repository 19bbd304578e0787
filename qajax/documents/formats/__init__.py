"""Extracts the text that a person sees in a file. Each format has a module, and they share tables and typography."""

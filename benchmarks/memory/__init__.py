"""Measures memory, and how it and time grow with the input."""

"""Measures memory use, and how memory and time grow with the input."""

"""Compiles for a GPU on a machine without one, and counts what the compiled program would do."""

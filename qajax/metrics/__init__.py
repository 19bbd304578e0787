"""Scores and thresholds. No JAX."""

"""Reads data and turns it into questions, tokens, windows and batches. This package does not use JAX."""

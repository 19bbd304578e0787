"""Questions, tokens, windows and batches. No JAX."""

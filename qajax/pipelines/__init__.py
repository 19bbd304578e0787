"""Replaces transformers' pipeline. The name is plural, as there, since `qajax.pipeline` is the function."""

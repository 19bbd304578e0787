"""Reads and writes Hugging Face configs, weights and tokenizers."""

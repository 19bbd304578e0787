"""Hugging Face configs, weights and tokenizers."""

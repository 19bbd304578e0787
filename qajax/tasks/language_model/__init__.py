"""Predicting the next token: pre-training, perplexity and generation."""

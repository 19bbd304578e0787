"""Cuts tokenized questions into windows, and groups windows into padded batches."""

"""Extractive question answering: predict a span of the context, or abstain."""

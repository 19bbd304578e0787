"""Reads plain text for language modelling, and stores it as a stream of tokens."""

"""Transformer encoders, with one file for each architecture."""

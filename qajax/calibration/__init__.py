"""Fits a reader's confidence and its cut-off to labelled questions."""

"""Reads labelled sentences, and turns them into GPT's input sequences."""

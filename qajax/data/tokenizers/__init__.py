"""Tokenizers: subwords for transformer readers, words with GloVe for recurrent readers, and byte pairs for GPT."""

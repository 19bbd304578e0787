"""Reads, writes and verifies files, with errors that name the file."""

"""Parses the layouts that people and annotation tools save questions in, and finds their answers in the text."""

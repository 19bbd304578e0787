"""Runs a study's variants with several seeds each, compares them, and writes the report."""

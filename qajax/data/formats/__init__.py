"""Reads records from files, tables and Hub data sets, without knowing what the records mean."""

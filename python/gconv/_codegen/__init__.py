"""Generates the Python code that checks and unpacks a call. It does not need torch."""

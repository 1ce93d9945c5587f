"""Checks by code that a lesson is supported by its runs, leaks nothing, and is safe to show."""

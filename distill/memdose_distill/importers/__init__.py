"""Reads guidelines that were written elsewhere, and what a repository states, into lessons."""

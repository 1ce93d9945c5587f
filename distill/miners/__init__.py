"""Runs into lessons."""

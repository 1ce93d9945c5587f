"""Calls and error templates, found in code, shell commands and tool text."""

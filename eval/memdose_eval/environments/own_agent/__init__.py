"""A user's own agent, run as a command or as a Python function."""

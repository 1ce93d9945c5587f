"""The real AppWorld engine, run in its own virtual environment and processes."""

"""The demo, and learning in rounds."""

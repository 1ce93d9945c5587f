"""The pack, its file, and changes between two."""

"""What runs in BFCL's own virtual environment. It imports nothing of memdose."""

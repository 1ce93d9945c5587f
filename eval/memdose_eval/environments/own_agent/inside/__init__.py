"""What runs inside the Python of a user's agent. It imports nothing of memdose."""

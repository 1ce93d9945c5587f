"""What memdose asks of a teacher model, and the checks on what it answers."""

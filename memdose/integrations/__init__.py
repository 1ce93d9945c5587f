"""memdose inside other people's programs."""

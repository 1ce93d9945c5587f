"""Code's checks on a lesson."""

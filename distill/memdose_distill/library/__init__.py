"""The working store: runs, lessons, guidelines, episodes, and every past version."""

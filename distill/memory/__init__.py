"""Memory within one run, a briefing from it, and a start from a repository."""

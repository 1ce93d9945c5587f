"""memdose inside Claude Code: advice through its hooks, and learning from its transcripts."""

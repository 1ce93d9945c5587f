"""The multi-turn tasks of the Berkeley Function Calling Leaderboard. See docs/bfcl.md."""

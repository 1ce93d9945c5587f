"""The runs as the checker replays them: each call, what came of it, and what it said."""

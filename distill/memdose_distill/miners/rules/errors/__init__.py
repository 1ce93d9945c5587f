"""Rules proposed from tool errors."""

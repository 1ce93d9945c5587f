"""What a repository states about itself: its commands and its rules."""

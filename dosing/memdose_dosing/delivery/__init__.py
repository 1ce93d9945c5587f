"""What a dose holds, and where it goes in a conversation."""

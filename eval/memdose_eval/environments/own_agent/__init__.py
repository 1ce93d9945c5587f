"""What the two environments for a user's own agent, a command and a callable, are made of."""

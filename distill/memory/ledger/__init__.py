"""What was decided in one run, and what of it still holds. It runs inside users' agents."""

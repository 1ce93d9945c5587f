"""Finding the few guidelines that a query needs."""

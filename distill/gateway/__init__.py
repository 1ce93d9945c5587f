"""The one way to a model: retries, rate limits, the budget and the token bill."""

"""A pack inside a provider's request."""

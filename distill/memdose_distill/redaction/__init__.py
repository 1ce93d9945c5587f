"""Finding what must not be stored. `redact` removes it."""

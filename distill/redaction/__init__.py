"""Finding what must not be stored. `distill.redact` removes it."""

"""Token estimates for budgets. Measured counts come from the provider, never from here."""


def estimate_tokens(text: str) -> int:
    """Characters / 4, rounded up: needs no tokenizer and is the same for every model."""
    return -(-len(text) // 4)

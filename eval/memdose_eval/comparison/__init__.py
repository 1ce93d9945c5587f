"""Results that were made elsewhere, compared."""

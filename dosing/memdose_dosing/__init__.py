"""What a model is shown: guidelines, doses, packs, and the rule that picks a dose."""

"""Choosing a dose for a model, by running episodes."""

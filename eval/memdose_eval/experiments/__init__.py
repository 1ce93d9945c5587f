"""Experiments that measure guidelines: calibrate, compare, ablate and learn."""

"""Servers on loopback that follow what each provider documents. They are scripted, not models."""

"""What users tell their agent: standing rules, corrections, and why they rejected a call."""

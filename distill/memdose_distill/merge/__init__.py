"""Lessons into guidelines: merges, conflicts, and what each guideline rests on."""

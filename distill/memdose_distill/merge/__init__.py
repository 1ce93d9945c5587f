"""Turns lessons into guidelines: finds repeats and conflicts, and counts the evidence for each.

consolidate     the steps in order, and the removal of lessons
records         the library in memory: one record for each guideline
assign          gives each new lesson a guideline, and links guidelines that conflict
replays         tests the guidelines' checks against the mined runs
judge           lets an LLM merge the rewordings that code cannot be sure of
judge_program   the DSPy program of that LLM
derive          works out each guideline from its record
support         the evidence for and against a guideline, its confidence, and whether it is stale
merge_text      which lessons count for a guideline, and the one text made from them
compare         whether two texts repeat or contradict each other
parse           splits a text into the terms that `compare` needs
settings        every threshold of this package
"""

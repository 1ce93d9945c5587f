"""Choose a dose from the outcomes of episodes. This package does no I/O.

`verdict.choose_dose` is the entry point. `schedule` fixes the order of the tasks, `rounds` decides
what to run next and when to stop, `posterior` says how likely the choice is to be right, and
`comparison` gives the scores, intervals and proofs. Every threshold is in `thresholds`.
"""

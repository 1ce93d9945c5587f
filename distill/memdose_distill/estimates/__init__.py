"""Estimating the outcomes that a log lacks, from those that are known.

- `features` describes each run in numbers, and `classifier` learns from them.
- `model` asks an LLM instead.
- `accuracy` tests either one on known outcomes, and says whether it may be used.
- `settings` holds every threshold.

The operations on a library, `judge` and `label --next`, are in `library.judging`.
"""

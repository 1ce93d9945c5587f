"""Limits on input, well above real logs. docs/logs.md states them."""

MESSAGE_CHARACTERS = 16 * 2**20
"""A message, a call's arguments or its result. Four million tokens fit no model's context."""
RUN_STEPS = 200_000
"""Five times the steps of an agent that has worked for days."""
RUN_CHARACTERS = 512 * 2**20
"""The lines or spans of one run, which are in memory together. A long session has a tenth."""
RECORD_CHARACTERS = 128 * 2**20
"""One JSON value that has to be parsed whole."""
FILE_BYTES = 64 * 2**30
"""Packed or unpacked. A file is streamed, so this bounds only the time and the temporary files."""
NESTING = 200
COMPRESSION_RATIO = 500
"""Logs shrink about tenfold. Deflate's ceiling, which only filler reaches, is about 1,000."""
RATIO_FREE_BYTES = 256 * 2**20
"""Below this, any ratio is allowed."""
BAD_RECORDS_IN_A_ROW = 10_000

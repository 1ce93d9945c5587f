"""Limits on input, well above real logs."""

MESSAGE_CHARACTERS = 16 * 2**20
"""A message, a call's arguments or its result. Four million tokens fit no model's context."""
RUN_CHARACTERS = 512 * 2**20
"""The lines or spans of one run, which are in memory together. A long session has a tenth."""
RECORD_CHARACTERS = 128 * 2**20
"""One JSON value that has to be parsed whole."""
FILE_BYTES = 64 * 2**30
"""Packed or unpacked. A file is streamed, so this bounds only the time and the temporary files."""
COMPRESSION_RATIO = 500
"""Logs shrink about tenfold. Deflate's ceiling, which only filler reaches, is about 1,000."""
RATIO_FREE_BYTES = 256 * 2**20
"""Below this, any ratio is allowed."""
BAD_RECORDS_IN_A_ROW = 10_000
"""After this many, the file is taken to be no log at all."""
UNKNOWN_RECORDS_KEPT = 100
"""Records at the start of a file that are kept whole, in case a later one shows their format."""
WRAPPER_DEPTH = 4
"""How many wrappers, such as `{"runs": [...]}`, may lie around a run. Real exports have two."""
COMPANION_FILES = 2
"""Files beside the logs that stay in memory. AppWorld needs two for each task."""
MAX_NOTES = 50
"""Notes in one report. Nobody reads more."""

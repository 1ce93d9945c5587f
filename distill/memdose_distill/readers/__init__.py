"""Turn logs into runs. Start at `read.read_runs`.

files -> records -> a reader in formats/ -> RunDraft -> forks -> build_run -> outcomes -> Run
"""

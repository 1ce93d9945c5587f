"""The library: the local, versioned database of runs and guidelines, and the operations on it.

Storage: `schema`, `database`, `versions`, `runs`, `inbox`, `store` (the entry point) and `caches`.
Operations, which are functions that take a `Store`:

- bringing things in: `ingest`, `outcomes`, `judging`, `mining`, `importing`
- changing them: `decisions`, `history`, `forget`, `redact`, `upgrade`
- looking at them: `browse`, `explain`, `failures`
- taking them out: `packing`, `dump`
"""

"""The rule miner, which needs no model. Runs propose rules, and the whole log tests them.

- `miner` is the engine, `rule` the interface of a kind, and `kinds/` has one file for each kind.
- Reading runs: `notes` extracts what mining needs, with `origins`, `expected_calls`,
  `parsed_errors` and `stated_constraints`. `index` holds the result, and `relabel` corrects it.
- Shared by kinds: `evidence`; `constraints` on values; `failures`, `claims` and `contrast`, which
  explain failed calls; `examples` of right answers; and `wording`.
- `saved_work` runs the rules' checks over the log, and keeps slow results for the next mining.
- `subtasks` cuts right answers into worked examples.
- `causes` says why each failed run failed.
- `limits` has the thresholds.
"""

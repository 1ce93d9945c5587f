"""Memory within one run: the ledger, and the briefing that hands a run to another agent."""

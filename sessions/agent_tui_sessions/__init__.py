"""Sessions as append-only logs of typed events in SQLite, and the projections of those logs."""

"""The HTTP service: a thin layer over the ledger of runs, with users, limits and an operator's rules."""

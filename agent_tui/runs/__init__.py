"""Runs that no terminal holds: each is a row in a ledger, carried out by whichever host claims it."""

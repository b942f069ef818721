"""The queue of background runs.

Each run is a row in the ledger, and a host process claims and executes it.
"""

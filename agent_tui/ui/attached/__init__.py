"""The interface of a run on a service, for `agent-tui attach`."""

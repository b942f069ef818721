"""The agent. Start at `engine`, which front ends talk to, or at `loop`, which does the work."""

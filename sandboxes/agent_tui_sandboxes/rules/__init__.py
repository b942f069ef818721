"""The permission rules. `policy` decides whether a tool call runs, asks or is refused."""

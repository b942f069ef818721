"""Small helpers: time limits, child processes, decoding and parsing."""

"""Works out from its text what a shell command runs, reads and writes, for the rules to judge."""

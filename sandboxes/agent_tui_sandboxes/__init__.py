"""Everything that touches the machine: file and shell handles, sandboxes, rules and checkpoints."""

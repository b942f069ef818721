"""Takes checkpoints of the workspace (`snapshots`), plans undos (`undo_plan`) and restores (`restore`)."""

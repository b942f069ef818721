"""Going back: undo, redo, rewind, revert and fork, and the tools that debug a run."""

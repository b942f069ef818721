"""Going back in a session: undo, redo, rewind, fork, replay, bisect and why; export and import."""

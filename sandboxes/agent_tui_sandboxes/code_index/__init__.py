"""An index of the workspace's code. Nothing is imported here, so that a parsing process starts quickly."""

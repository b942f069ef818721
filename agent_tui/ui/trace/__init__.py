"""The trace: its rows, the tree that events build, and its view."""

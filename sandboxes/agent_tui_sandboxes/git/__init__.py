"""The user's git repository: its layout and state, commits, and worktrees."""

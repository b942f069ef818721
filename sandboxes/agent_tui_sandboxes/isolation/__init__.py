"""What the Docker and bubblewrap sandboxes share: what is mounted, what is hidden, and their lifecycle."""

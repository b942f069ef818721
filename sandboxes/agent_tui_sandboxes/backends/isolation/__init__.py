"""What the Docker and bubblewrap sandboxes share: mounts, hidden files and the life cycle."""

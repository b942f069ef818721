"""Where commands run: Docker, bubblewrap or the host, and what the isolated ones share."""
